"""Unpacks a shard of tasks. A member that is unsafe is refused, and spoils only the task that holds it."""

import gzip
import lzma
import os
import shutil
import stat
import tarfile
from collections.abc import Callable
from pathlib import Path
from typing import IO

from rollyard.tasks import archives, bundles
from rollyard.tasks import tree as trees
from rollyard.tasks.errors import TaskError

MAX_RATIO = 200  # generated tasks shrink about 30 times, and a bomb 1,000 times or more
MIN_ALLOWANCE = 256 << 20
_MEMBER_COST = 512
_MAX_REFUSED = 10_000
_ADVICE = "download it again; it must be a .tar, .tar.gz, .tar.bz2 or .tar.xz"


def extract(archive: Path, into: Path, *, max_bytes: int | None, tick: Callable[[], None]) -> dict[str, str]:
    """Returns the reason for each refused member, by the last safe place on its path."""
    limit = max_bytes or max(MIN_ALLOWANCE, MAX_RATIO * archive.stat().st_size)
    writer = _Unpacker(into)
    refused: dict[str, str] = {}
    size = 0
    damage = (gzip.BadGzipFile, lzma.LZMAError)
    with archives.reading(archive.name, _ADVICE, *damage):
        for member, content in archives.members(archive):
            size += member.size + _MEMBER_COST
            if size + writer.linked_bytes > limit:
                raise TaskError(
                    f"it unpacks to more than {limit >> 20:,} MiB, the limit: if it is not an archive bomb, "
                    "raise --max-unpacked-mb"
                )
            try:
                writer.add(member, content)
            except TaskError as error:
                refused.setdefault(_safe_part(member.name), str(error))
            if len(refused) > _MAX_REFUSED:
                raise TaskError(f"more than {_MAX_REFUSED:,} of its members are unsafe")
            tick()
    writer.finish()
    return refused


def _safe_part(name: str) -> str:
    parts = [part for part in name.split("/") if part not in ("", ".")]
    safe = parts[: parts.index("..")] if ".." in parts else parts
    return name[:200] if name.startswith("/") or not safe else "/".join(safe)[: archives.MAX_PATH_BYTES]


class _Unpacker:
    """Never writes through a link: every folder on a member's way is checked to be a real one."""

    def __init__(self, root: Path) -> None:
        root.mkdir(parents=True)
        self.linked_bytes = 0
        self._root = root
        self._checked = ""
        self._read_only: dict[Path, int] = {}

    def add(self, member: tarfile.TarInfo, content: IO[bytes] | None) -> None:
        path = archives.safe_path(member.name)
        if member.issparse() or not (member.isreg() or member.isdir() or member.issym() or member.islnk()):
            raise TaskError(f"{path!r} is a device, a pipe or a sparse file")
        if member.issym() and not archives.link_stays_inside(path, member.linkname):
            raise TaskError(f"{path!r} is an unsafe link, to {member.linkname[:200]!r}")
        if member.isdir():
            self._add_folder(path, bundles.safe_mode("folder", member.mode))
            return
        original = self._original(member.linkname) if member.islnk() else None
        place = self._vacate(path)
        if original:
            self.linked_bytes += original.stat().st_size
            place.hardlink_to(original)
        elif content:
            with place.open("xb") as sink:
                shutil.copyfileobj(content, sink)
                os.fchmod(sink.fileno(), bundles.safe_mode("file", member.mode))
        else:
            place.symlink_to(member.linkname)

    def finish(self) -> None:
        for folder, mode in self._read_only.items():
            folder.chmod(mode)

    def _add_folder(self, path: str, mode: int) -> None:
        self._enter(path)
        if path:
            (self._root / path).chmod(mode | stat.S_IWUSR)
            if not mode & stat.S_IWUSR:
                self._read_only[self._root / path] = mode

    def _enter(self, folder: str) -> None:
        """A folder is never replaced, so one that was checked stays safe."""
        for each in (*trees.parents(folder), folder):
            if each and not f"{self._checked}/".startswith(f"{each}/"):
                try:
                    (self._root / each).mkdir(0o755)
                except FileExistsError:
                    if not stat.S_ISDIR((self._root / each).lstat().st_mode):
                        raise TaskError(
                            f"{folder!r} is an unsafe path: {each!r} is a link or a file"
                        ) from None
        self._checked = folder

    def _vacate(self, path: str) -> Path:
        """As with tar, a later member replaces an earlier one."""
        self._enter(path.rpartition("/")[0])
        place = self._root / path
        if os.path.lexists(place):
            if stat.S_ISDIR(place.lstat().st_mode):
                raise TaskError(f"{path!r} is both a folder and a file")
            place.unlink()
        return place

    def _original(self, name: str) -> Path:
        path = archives.safe_path(name)
        self._enter(path.rpartition("/")[0])
        original = self._root / path
        if original.is_symlink() or not original.is_file():
            raise TaskError(f"a hard link leads to {path!r}, which is not a file of the archive")
        return original
