"""Turns frames into files, as a Dockerfile's COPY would place them."""

import contextlib
import os
from collections.abc import Iterable, Iterator

from rollyard.runner import clearing, protocol
from rollyard.runner.protocol import Fields, Frame, Refusal

Owner = tuple[int, int]


def make_folders(path: str, owner: Owner | None) -> None:
    """Those that are missing get mode 755 and the owner."""
    if not os.path.isdir(path):
        make_folders(os.path.dirname(path), owner)
        os.mkdir(path)
        os.chmod(path, 0o755)
        if owner:
            os.chown(path, *owner)


class Copy:
    """A folder's contents merge into the destination. A file lands at it, or in it if it is a folder."""

    def __init__(self, destination: str, name: str = "", owner: Owner | None = None, mode: int | None = None):
        self._destination, self._name, self._owner, self._mode = destination, name, owner, mode
        self._root = ""
        self._folders: list[tuple[str, Fields]] = []

    def write(self, frames: Iterable[Frame]) -> None:
        for entry, content in _entries(frames):
            if not protocol.is_plain(entry["path"]):
                raise Refusal(f"{entry['path'][:200]!r} is an unsafe path")
            if not entry["path"]:
                self._root = self._begin(entry)
            place = os.path.join(self._root, entry["path"]) if entry["path"] else self._root
            if entry["kind"] == "file":
                self._file(place, entry, content)
            elif entry["kind"] == "link":
                self._link(place, entry)
            elif entry["path"]:
                self._folder(place, entry)
        self._finish()

    def _begin(self, entry: Fields) -> str:
        root = self._destination
        if entry["kind"] != "folder" and (root.endswith("/") or os.path.isdir(root)):
            root = os.path.join(root, self._name)
        root = os.path.realpath(root)
        make_folders(root if entry["kind"] == "folder" else os.path.dirname(root), self._owner)
        return root

    def _finish(self) -> None:
        """Folders get their modes last, since one may be read-only."""
        for place, entry in reversed(self._folders):
            self._describe(place, entry)

    def _folder(self, place: str, entry: Fields) -> None:
        if not os.path.isdir(place):
            clearing.remove(place)
            os.mkdir(place, 0o700)
        self._folders.append((place, entry))

    def _file(self, place: str, entry: Fields, content: Iterator[bytes]) -> None:
        clearing.remove(place, tolerant=True)  # a mounted file, or one in a closed folder, is overwritten
        flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW | os.O_NONBLOCK
        with open(os.open(place, flags, 0o600), "wb") as file:
            file.writelines(content)
            file.flush()
            self._describe(file.fileno(), entry)

    def _link(self, place: str, entry: Fields) -> None:
        clearing.remove(place)
        os.symlink(entry["target"], place)
        if owner := self._owner_of(entry):
            os.lchown(place, *owner)

    def _owner_of(self, entry: Fields) -> Owner | None:
        return self._owner

    def _describe(self, place: str | int, entry: Fields) -> None:
        if owner := self._owner_of(entry):
            os.chown(place, *owner)
        with contextlib.suppress(PermissionError):  # not root, and it was there before
            os.chmod(place, entry["mode"] & 0o1777 if self._mode is None else self._mode)
            os.utime(place, ns=(entry["modified"], entry["modified"]))


class Restore(Copy):
    """A copy whose files keep their own owners."""

    def _owner_of(self, entry: Fields) -> Owner | None:
        return (entry["owner"][0], entry["owner"][1]) if os.geteuid() == 0 else None


def _entries(frames: Iterable[Frame]) -> Iterator[tuple[Fields, Iterator[bytes]]]:
    """Each entry with its content, which can be read until the next is asked for."""
    stream = iter(frames)
    ahead = [next(stream, None)]

    def content() -> Iterator[bytes]:
        while (frame := ahead[0]) and frame[0] == protocol.DATA:
            ahead[0] = next(stream, None)
            yield frame[1]

    while frame := ahead[0]:
        ahead[0] = next(stream, None)
        if frame[0] == protocol.ENTRY:
            yield protocol.decode(frame[1]), content()
