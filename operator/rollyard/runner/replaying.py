"""Makes the changes that `changes.Baseline` found in one container again in a fresh one."""

import contextlib
import io
import os
from collections.abc import Iterable

from rollyard.runner import clearing, protocol
from rollyard.runner.protocol import Fields, Frame


class Replay:
    """Takes the frames in any number of parts, and then must be finished."""

    def __init__(self) -> None:
        self._file: tuple[io.BufferedWriter, Fields] | None = None
        self._folders: list[Fields] = []

    def write(self, frames: Iterable[Frame]) -> None:
        for kind, payload in frames:
            if kind == protocol.ENTRY:
                self._close()
                self._add(protocol.decode(payload))
            elif self._file:
                self._file[0].write(payload)

    def finish(self) -> None:
        """Folders are described last, since writing in one needs its mode open, and changes its time."""
        self._close()
        while self._folders:
            _describe(self._folders.pop())

    def _add(self, entry: Fields) -> None:
        path, kind = entry["path"], entry["kind"]
        if kind == "folder":
            if not clearing.is_folder(path):
                clearing.remove(path)
                os.mkdir(path, 0o700)
            elif not os.access(path, os.W_OK):
                with contextlib.suppress(OSError):
                    os.chmod(path, 0o700)
            for name in entry["removed"]:
                clearing.remove(os.path.join(path, name))
            self._folders.append(entry)
            return
        clearing.remove(
            path, tolerant=kind == "file"
        )  # a mounted file, or one in a closed folder, is overwritten
        if kind == "file":
            flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW | os.O_NONBLOCK
            self._file = open(os.open(path, flags, 0o600), "wb"), entry  # noqa: SIM115
            return
        if kind == "pipe":
            os.mkfifo(path)
        else:
            (os.symlink if kind == "link" else os.link)(entry["target"], path)
        _describe(entry)

    def _close(self) -> None:
        if self._file:
            (file, entry), self._file = self._file, None
            file.close()
            _describe(entry)


def _describe(entry: Fields) -> None:
    """The owner comes first, since changing it clears setuid bits and capabilities."""
    path = entry["path"]
    if os.geteuid() == 0:
        os.lchown(path, *entry["owner"])
    elif os.lstat(path).st_uid != os.geteuid():
        return  # another user's, which the agent could not describe either
    for name, value in entry["attributes"].items():
        os.setxattr(path, name, bytes.fromhex(value), follow_symlinks=False)
    if entry["kind"] != "link":
        os.chmod(path, entry["mode"])
    os.utime(path, ns=(entry["modified"], entry["modified"]), follow_symlinks=False)
