"""Turns what has changed in a container since a moment into frames, deletions included."""

import contextlib
import os
import stat
from collections.abc import Iterator

from rollyard.runner import protocol, reading, walking
from rollyard.runner.protocol import Fields, Frame, Refusal

MAX_BYTES = 4 << 30
MAX_ENTRIES = 500_000

_KINDS = {stat.S_IFDIR: "folder", stat.S_IFREG: "file", stat.S_IFLNK: "link", stat.S_IFIFO: "pipe"}


class Baseline:
    """The names in every folder below `roots` at one moment. Times show every other change."""

    def __init__(self, roots: list[str], skip: list[str]) -> None:
        self._roots, self._skip = roots, set(skip)
        self._folders: dict[str, tuple[int, str]] = {}  # an inode, and the names joined to save memory
        self._first_names: dict[tuple[int, int], str] = {}  # of files that have several
        self._bytes = self._entries = self._birth = 0
        pending = list(roots)
        while pending:
            folder = pending.pop()
            with contextlib.suppress(OSError):
                entries = self._list(folder)
                self._folders[folder] = os.lstat(folder).st_ino, "/".join(each.name for each in entries)
                pending += [each.path for each in entries if each.is_dir(follow_symlinks=False)]
        self._since = walking.next_tick()

    def changes(self) -> Iterator[Frame]:
        """Parents come first. Raises Refusal or OSError at a change that cannot be kept."""
        self._birth = walking.overlay_birth() or 0
        # A volume's changes do not show in the times of the image's folders above it.
        volumes = [place for place, _, _ in walking.mounts() if self._birth and place in self._folders]
        pending, seen = [*volumes, *self._roots], set()
        while pending:
            if (folder := pending.pop()) not in seen and os.path.isdir(folder):
                seen.add(folder)
                yield from self._visit(folder, pending)

    def _list(self, folder: str) -> list[os.DirEntry[str]]:
        with os.scandir(folder) as entries:
            return [each for each in entries if each.path not in self._skip]

    def _visit(self, folder: str, pending: list[str]) -> Iterator[Frame]:
        status = os.lstat(folder)
        inode, joined = self._folders.get(folder, (None, ""))
        changed = status.st_ctime_ns > self._since
        if not (changed or os.access(folder, os.R_OK | os.X_OK)):
            return  # closed to the agent too
        entries, names = self._list(folder), set(filter(None, joined.split("/")))
        if changed or status.st_ino != inode:
            yield from self._entry(folder, status, removed=sorted(names - {each.name for each in entries}))
        # A folder that was moved here brings files whose own times are old.
        since = self._since if status.st_ino == inode else self._birth
        for each in entries:
            with contextlib.suppress(FileNotFoundError):
                child = each.stat(follow_symlinks=False)
                if not stat.S_ISDIR(child.st_mode):
                    if child.st_ctime_ns > since or each.name not in names:
                        yield from self._entry(each.path, child)
                elif not (each.path in self._folders and self._is_the_images(child)):
                    pending.append(each.path)

    def _is_the_images(self, folder: os.stat_result) -> bool:
        return folder.st_ctime_ns < self._birth and folder.st_dev == os.stat("/").st_dev

    def _entry(self, path: str, status: os.stat_result, **more: object) -> Iterator[Frame]:
        if stat.S_ISSOCK(status.st_mode):
            return  # it is nothing without its process
        if not (kind := _KINDS.get(stat.S_IFMT(status.st_mode))):
            raise Refusal(f"{path[:300]} is a device")
        entry: Fields = {
            "path": path,
            "kind": kind,
            "mode": stat.S_IMODE(status.st_mode),
            "owner": [status.st_uid, status.st_gid],
            "modified": status.st_mtime_ns,
            "attributes": _attributes(path),
            **more,
        }
        if kind == "link":
            entry["target"] = os.readlink(path)
        elif kind == "file" and status.st_nlink > 1:
            first = self._first_names.setdefault((status.st_dev, status.st_ino), path)
            entry |= {"kind": "hardLink", "target": first} if first != path else {}
        left = status.st_size if entry["kind"] == "file" else 0
        self._bytes, self._entries = self._bytes + left, self._entries + 1
        payload = protocol.encode(entry)
        if self._bytes > MAX_BYTES or self._entries > MAX_ENTRIES or len(payload) > protocol.MAX_PAYLOAD:
            raise Refusal(f"the changes are over the limit of {MAX_BYTES >> 30} GiB in {MAX_ENTRIES:,} files")
        with open(reading.open_regular(path) if left else os.devnull, "rb", buffering=0) as file:
            yield protocol.ENTRY, payload
            while left and (chunk := file.read(min(left, protocol.CHUNK))):
                left -= len(chunk)
                yield protocol.DATA, chunk


def _attributes(path: str) -> dict[str, str]:
    """Extended attributes, which hold access lists and capabilities. A security label is the node's."""
    try:
        names = [name for name in os.listxattr(path, follow_symlinks=False) if name != "security.selinux"]
        return {name: os.getxattr(path, name, follow_symlinks=False).hex() for name in names}
    except OSError:
        return {}
