"""A folder as plain data, so that reading and patching a task are pure and no link is ever followed out."""

import hashlib
import io
import os
import shutil
import stat
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Literal

from rollyard.tasks.errors import TaskError

MAX_ENTRIES = 100_000
MAX_DEPTH = 64
_MAX_LINKS = 40

EntryKind = Literal["file", "folder", "link", "special"]


@dataclass(frozen=True, slots=True)
class TreeEntry:
    kind: EntryKind
    mode: int
    size: int = 0
    content: str | bytes = b""  # a file's bytes, or the path on disk that holds them
    target: str = ""

    def open(self) -> BinaryIO:
        return io.BytesIO(self.content) if isinstance(self.content, bytes) else Path(self.content).open("rb")

    def checksum(self) -> str:
        if self.kind != "file":
            return self.target
        digest = hashlib.sha256()
        with self.open() as source:
            while chunk := source.read(min(self.size + 1, 1 << 20)):
                digest.update(chunk)
        return digest.hexdigest()


Tree = dict[str, TreeEntry]  # by relative path, with an entry for every parent
FOLDER = TreeEntry("folder", 0o755)


def file(data: bytes, mode: int = 0o644) -> TreeEntry:
    return TreeEntry("file", mode, len(data), data)


def scan(root: Path, skip: Callable[[str, bool], bool] = lambda path, is_folder: False) -> Tree:
    """Everything below `root`. A folder that is skipped is not entered."""
    tree: Tree = {}
    pending = [""]
    while pending:
        prefix = pending.pop()
        with os.scandir(root / prefix) as listing:
            for item in listing:
                if skip(prefix + item.name, item.is_dir(follow_symlinks=False)):
                    continue
                entry = tree[prefix + item.name] = _entry(item)
                if entry.kind == "folder":
                    pending.append(f"{prefix}{item.name}/")
        if len(tree) > MAX_ENTRIES:
            raise TaskError(f"holds more than {MAX_ENTRIES:,} files, the limit: put its data in an archive")
        if prefix.count("/") > MAX_DEPTH:
            raise TaskError(f"has folders nested more than {MAX_DEPTH} deep, the limit")
    return tree


def _entry(item: os.DirEntry[str]) -> TreeEntry:
    status = item.stat(follow_symlinks=False)
    mode = stat.S_IMODE(status.st_mode)
    if item.is_symlink():
        return TreeEntry("link", 0o777, target=os.readlink(item.path))  # noqa: PTH115 (Path would tidy the target)
    if item.is_dir():
        return TreeEntry("folder", mode & ~stat.S_ISGID)  # inherited in shared folders, not chosen
    return (
        TreeEntry("file", mode, status.st_size, item.path) if item.is_file() else TreeEntry("special", mode)
    )


def follow(tree: Tree, path: str) -> str:
    """Where a path leads once every link on the way is followed. It may not exist."""
    done: list[str] = []
    pending = path.split("/")[::-1]
    links = 0
    while pending:
        part = pending.pop()
        if part in ("", "."):
            continue
        entry = tree.get("/".join([*done, part]))
        target = entry.target if entry else ""
        links += bool(target)
        if (part == ".." and not done) or target.startswith("/"):
            raise TaskError(f"{path} is a link that leaves the task's folder: replace it with a copy")
        if links > _MAX_LINKS:
            raise TaskError(f"{path} is a loop of links: remove it")
        if target:
            pending += target.split("/")[::-1]
        elif part == "..":
            done.pop()
        else:
            done.append(part)
    return "/".join(done)


def find(tree: Tree, path: str) -> TreeEntry | None:
    return tree.get(follow(tree, path))


def read(tree: Tree, path: str, limit: int) -> bytes | None:
    entry = find(tree, path)
    if entry is None:
        return None
    if entry.kind != "file":
        raise TaskError(f"{path} must be a regular file")
    if entry.size > limit:
        raise TaskError(f"{path} has {entry.size:,} bytes and the limit is {limit >> 10:,} KiB")
    with entry.open() as source:
        return source.read(entry.size)


def rewritten(tree: Tree, path: str, data: bytes) -> Tree:
    """With new content for one file, which keeps its mode."""
    return {**tree, path: file(data, tree[follow(tree, path)].mode)}


def below(tree: Tree, folder: str) -> Tree:
    """What a folder holds, by paths relative to it."""
    prefix = f"{folder}/" if folder else ""
    return {path[len(prefix) :]: entry for path, entry in tree.items() if path.startswith(prefix)}


def under(folder: str, tree: Tree) -> Tree:
    return {f"{folder}/{path}": entry for path, entry in tree.items()}


def parents(path: str) -> list[str]:
    """Outermost first."""
    parts = path.split("/")
    return ["/".join(parts[:count]) for count in range(1, len(parts))]


def pick(tree: Tree, paths: Iterable[str]) -> Tree:
    """Some entries and their parents."""
    return {each: tree[each] for path in paths for each in (*parents(path), path)}


def record(path: str, kind: str, mode: int, checksum: str) -> bytes:
    """What one entry adds to a digest. Stored digests depend on it, so it must never change."""
    return f"{path}\0{kind}\0{mode:o}\0{checksum}\0".encode(errors="surrogateescape")


def digest(tree: Tree) -> str:
    """Covers paths, kinds, modes and contents, and neither times, owners nor any archive format."""
    total = hashlib.sha256()
    for path, entry in sorted(tree.items()):
        total.update(record(path, entry.kind, entry.mode, entry.checksum()))
    return f"sha256:{total.hexdigest()}"


def write(tree: Tree, into: Path) -> None:
    """Makes the new folder `into`."""
    into.mkdir(parents=True)
    ordered = sorted(tree.items())
    for path, entry in ordered:
        place = into / path
        if entry.kind == "folder":
            place.mkdir()
        elif entry.kind == "link":
            place.symlink_to(entry.target)
        elif entry.kind == "file":
            with entry.open() as source, place.open("xb") as sink:
                shutil.copyfileobj(source, sink)
                sink.flush()
                os.fchmod(sink.fileno(), entry.mode)
        else:
            raise TaskError(f"{path} is a device, a pipe or a socket: remove it")
    for path, entry in reversed(ordered):  # last, because a folder may be read-only
        if entry.kind == "folder":
            (into / path).chmod(entry.mode)
