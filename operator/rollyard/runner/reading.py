"""Turns files into frames. It follows no link and opens nothing that could block."""

import contextlib
import fnmatch
import os
import stat
from collections.abc import Iterator, Sequence

from rollyard.runner import protocol
from rollyard.runner.protocol import Fields, Frame, Refusal

_MAX_NOTES = 50
_MOST_COUNTED = 1_000_000


def open_regular(path: str) -> int:
    if not stat.S_ISREG(os.lstat(path).st_mode):
        raise Refusal("it is not a regular file")
    return os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)


def behind_link(path: str) -> str:
    """The folder that a link leads to, unless it is or holds one of the kernel's. Otherwise the path."""
    real = os.path.realpath(path)
    ordinary = real != "/" and not any(protocol.is_within(real, each) for each in ("/proc", "/sys", "/dev"))
    return real if ordinary and os.path.islink(path) and os.path.isdir(real) else path


class Walk:
    """The entries at and below `source`, parents first. Whatever is left out is counted, with its reason."""

    def __init__(
        self,
        source: str,
        exclude: Sequence[str] = (),
        max_bytes: int = 1 << 62,
        max_entries: int = 1 << 62,
        links: bool = True,
        contents: bool = True,
    ) -> None:
        self._source, self._exclude, self._links = source, exclude, links
        self._contents = contents
        self.bytes_left, self.entries_left = max_bytes, max_entries
        self.notes: list[str] = []
        self.omitted = 0
        self.overflowed = False

    def __iter__(self) -> Iterator[Frame]:
        pending = [""] if os.path.lexists(self._source) else []
        while pending:
            path = pending.pop()
            place = os.path.join(self._source, path) if path else self._source
            if self.entries_left <= 0:
                self.overflowed = True
                self._omit(place, "this and all that follows is over the limit on files")
                self.omitted = self.omitted - 1 + self._count([*pending, path])
                return
            self.entries_left -= 1
            try:
                yield from self._visit(path, place, pending)
            except OSError as error:
                self._omit(place, str(error.strerror))
            except Refusal as error:
                self._omit(place, str(error))

    def _visit(self, path: str, place: str, pending: list[str]) -> Iterator[Frame]:
        status = os.lstat(place)
        entry: Fields = {
            "path": path,
            "mode": status.st_mode & 0o1777,
            "owner": [status.st_uid, status.st_gid],
            "modified": status.st_mtime_ns,
        }
        if stat.S_ISDIR(status.st_mode):
            yield protocol.ENTRY, protocol.encode(entry | {"kind": "folder"})
            children = (os.path.join(path, name) for name in sorted(os.listdir(place), reverse=True))
            pending.extend(child for child in children if not self._is_excluded(child))
        elif stat.S_ISLNK(status.st_mode):
            if not self._links:
                raise Refusal(f"it is a link to {os.readlink(place)[:200]}")
            yield protocol.ENTRY, protocol.encode(entry | {"kind": "link", "target": os.readlink(place)})
        elif (left := status.st_size) > self.bytes_left:
            self.overflowed = True
            raise Refusal(f"its {left} bytes are over the limit on size")
        elif not self._contents:
            self.bytes_left -= left
        else:
            with open(open_regular(place), "rb", buffering=0) as file:
                self.bytes_left -= left
                yield protocol.ENTRY, protocol.encode(entry | {"kind": "file", "size": left})
                while left and (chunk := file.read(min(left, protocol.CHUNK))):
                    left -= len(chunk)
                    yield protocol.DATA, chunk

    def _count(self, pending: list[str]) -> int:
        """The entries at and below these paths, up to a bound."""
        count = 0
        while pending and count < _MOST_COUNTED:
            path, count = pending.pop(), count + 1
            place = os.path.join(self._source, path) if path else self._source
            with contextlib.suppress(OSError):
                if stat.S_ISDIR(os.lstat(place).st_mode):
                    children = (os.path.join(path, name) for name in os.listdir(place))
                    pending.extend(child for child in children if not self._is_excluded(child))
        return count

    def _is_excluded(self, path: str) -> bool:
        """As `tar --exclude` matches: any trailing part of the path."""
        parts = f"./{path}".split("/")
        return any(
            fnmatch.fnmatchcase("/".join(parts[start:]), pattern.rstrip("/"))
            for pattern in self._exclude
            for start in range(len(parts))
        )

    def _omit(self, place: str, reason: str) -> None:
        self.omitted += 1
        if len(self.notes) < _MAX_NOTES:
            self.notes.append(f"{place[:300]}: {reason}")
