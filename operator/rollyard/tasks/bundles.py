"""A bundle is the tar.gz that a sidecar fetches: instruction.md, tests/, solution/, setup_files/ and so on.

Its digest covers the entries and not the archive's bytes, so it is the same with every zlib and Python.
The sidecar imports this module once per rollout: it needs the standard library alone.
"""

import gzip
import hashlib
import os
import tarfile
import time
from pathlib import Path
from typing import IO

from rollyard.tasks import archives
from rollyard.tasks.errors import TaskError
from rollyard.tasks.tree import Tree, record

MAX_BYTES = 1 << 30
MAX_ENTRIES = 50_000
MODIFIED = 1_577_836_800  # 2020: one time for all in the archive, so that its bytes never vary

_TYPES = {"file": tarfile.REGTYPE, "folder": tarfile.DIRTYPE, "link": tarfile.SYMTYPE}
_KINDS = {code: kind for kind, code in _TYPES.items()}


def safe_mode(kind: str, mode: int) -> int:
    """Without setuid, setgid and sticky bits, and readable by the sidecar, which is not root."""
    return mode & 0o777 | (0o400 if kind == "file" else 0o500)


def check(tree: Tree) -> None:
    """Refuses at the push what `unpack` would refuse in the pod."""
    _check_size(len(tree), sum(entry.size for entry in tree.values()))
    for path, entry in tree.items():
        _check_entry(path, entry.kind, entry.target)


def pack(tree: Tree, sink: IO[bytes]) -> None:
    """Writes the same bytes for the same tree."""
    with (
        gzip.GzipFile("", "wb", compresslevel=6, fileobj=sink, mtime=0) as stream,
        tarfile.TarFile(fileobj=stream, mode="w", encoding="utf-8") as archive,
    ):
        for path, entry in sorted(tree.items()):
            header = tarfile.TarInfo(path)
            header.type, header.mode, header.size = _TYPES[entry.kind], entry.mode, entry.size
            header.linkname, header.mtime = entry.target, MODIFIED
            with entry.open() as content:
                archive.addfile(header, content)


def unpack(bundle: Path, into: Path, digest: str) -> None:
    """Writes only below `into`, which is new or empty. After a TaskError, what it holds is not to be used.

    Every file gets the present time, as in a fresh checkout, so that it is newer than an image's.
    """
    into.mkdir(parents=True, exist_ok=True)
    kinds = {"": "folder"}
    folders: list[tuple[Path, int]] = []
    total, size, now = hashlib.sha256(), 0, time.time()
    with archives.reading("the bundle", "push the task again", gzip.BadGzipFile):
        for member, content in archives.members(bundle):
            size += member.size
            _check_size(len(kinds), size)
            kind = "special" if member.issparse() else _KINDS.get(member.type, "special")
            path = _check_entry(member.name, kind, member.linkname)
            if path in kinds or kinds.get(path.rpartition("/")[0]) != "folder":
                raise TaskError(f"{member.name!r} is in the bundle twice, or is not in one of its folders")
            kinds[path] = kind
            mode, checksum = safe_mode(kind, member.mode), ""
            if content:
                checksum = _write(content, into / path, mode, now)
            elif kind == "link":
                checksum = member.linkname
                (into / path).symlink_to(member.linkname)
            else:
                (into / path).mkdir()
                folders.append((into / path, mode))
            total.update(record(path, kind, member.mode, checksum))
    if f"sha256:{total.hexdigest()}" != digest:
        raise TaskError(f"the bundle's content does not match its digest {digest}: push the task again")
    for folder, mode in reversed(folders):
        os.utime(folder, (now, now))
        folder.chmod(mode)


def _write(content: IO[bytes], place: Path, mode: int, modified: float) -> str:
    checksum = hashlib.sha256()
    with place.open("xb") as sink:
        while chunk := content.read(1 << 18):
            checksum.update(chunk)
            sink.write(chunk)
    place.chmod(mode)
    os.utime(place, (modified, modified))
    return checksum.hexdigest()


def _check_size(entries: int, size: int) -> None:
    if size > MAX_BYTES:
        raise TaskError(f"the bundle is over the limit of {MAX_BYTES >> 30} GiB: put large data in the image")
    if entries > MAX_ENTRIES:
        raise TaskError(f"the bundle is over the limit of {MAX_ENTRIES:,} files: put them in the image")


def _check_entry(name: str, kind: str, target: str) -> str:
    """Each top folder is staged on its own and at its own time, so a link must stay within its own."""
    path = archives.safe_path(name)
    top, _, rest = path.partition("/")
    if kind == "special":
        raise TaskError(f"{path!r} is not a regular file, a folder or a symbolic link: remove it")
    if kind == "link" and not (rest and archives.link_stays_inside(rest, target)):
        raise TaskError(f"{path!r} is a link to {target[:200]!r}, outside {top}/: replace it with a copy")
    return path
