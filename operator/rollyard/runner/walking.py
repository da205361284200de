"""Finds the files that have changed since a moment, by their ctime, which no process can set back."""

import ctypes
import os
import stat
import struct
import time
from collections import deque
from collections.abc import Iterator

from rollyard.runner.protocol import WALK_SECONDS, is_within

DEEP = 1 << 30
MAX_ENTRIES = 300_000

_COARSE_CLOCK = 5  # CLOCK_REALTIME_COARSE, from which files get their times
_AT_FDCWD, _STATX_BTIME, _BTIME_OFFSET = -100, 0x800, 80


def next_tick() -> int:
    """A moment after every change so far and before every later one. It waits a few milliseconds for that."""
    moment = time.time_ns()
    for _ in range(50):
        if time.clock_gettime_ns(_COARSE_CLOCK) > moment:
            break
        time.sleep(0.001)
    return moment


def overlay_birth() -> int | None:
    """When the container's overlay was made, or None if / is no such thing.

    A change copies every folder above it into the upper layer, which renews their ctime. So nothing has
    changed below an older folder, and a walk of the whole image costs only as much as was written to it.
    """
    if os.getpid() != 1 or ("/", "overlay") not in [row[:2] for row in mounts()]:
        return None
    status = ctypes.create_string_buffer(256)
    if ctypes.CDLL(None).statx(_AT_FDCWD, b"/", 0, _STATX_BTIME, status):
        return None
    seconds, nanoseconds = struct.unpack_from("qI", status, _BTIME_OFFSET)
    known = struct.unpack_from("I", status)[0] & _STATX_BTIME and seconds
    return seconds * 10**9 + nanoseconds if known else None


def mounts() -> list[tuple[str, str, bool]]:
    """Each mount's place and type, and whether it can be written."""
    with open("/proc/self/mounts", "rb") as file:
        rows = [os.fsdecode(line).split(" ") for line in file]
    return [(row[1].replace("\\040", " "), row[2], row[3].startswith("rw")) for row in rows]


class ChangeWalk:
    """The files and links that changed after `since`, below some roots, each with a depth. It is bounded."""

    def __init__(self, roots: dict[str, int], since: int, skip: list[str], birth: int | None = None) -> None:
        self._roots, self._since, self._skip, self._birth = roots, since, skip, birth
        self._overlay = os.stat("/").st_dev
        self.unseen: list[str] = []  # the folders where it could not look, or stopped

    def __iter__(self) -> Iterator[tuple[str, os.stat_result]]:
        roots = [root for root in self._roots if not any(is_within(root, each) for each in self._skip)]
        pending, entries, deadline = deque(roots), 0, time.monotonic() + WALK_SECONDS
        depths = dict(self._roots)
        while pending:
            folder = pending.popleft()
            for path, status in self._children(folder):
                entries += 1
                if entries > MAX_ENTRIES or time.monotonic() > deadline:
                    self.unseen.append(folder)
                    return
                if not stat.S_ISDIR(status.st_mode):
                    if status.st_ctime_ns > self._since:
                        yield path, status
                elif depths[folder] - 1 > depths.get(path, 0) and self._may_have_changed(path, status):
                    depths[path] = depths[folder] - 1
                    pending.append(path)

    def _may_have_changed(self, folder: str, status: os.stat_result) -> bool:
        in_image = self._birth and status.st_dev == self._overlay and status.st_ctime_ns < self._birth
        return not in_image and folder not in self._skip

    def _children(self, folder: str) -> Iterator[tuple[str, os.stat_result]]:
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    try:
                        yield entry.path, entry.stat(follow_symlinks=False)
                    except FileNotFoundError:
                        continue
        except (FileNotFoundError, NotADirectoryError):
            pass
        except OSError:
            # One that cannot be listed but can be entered may hide something.
            if os.access(folder, os.X_OK) and os.stat(folder).st_ctime_ns > self._since:
                self.unseen.append(folder)
