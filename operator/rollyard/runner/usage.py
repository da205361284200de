"""How much memory and disk the container has used: the evidence for whose doing a kill or an eviction is."""

import contextlib
import os
import resource
import time

from rollyard.runner import processes
from rollyard.runner.protocol import Fields

_NO_LIMIT = 1 << 60
_FASTEST_GROWTH = 4 << 30  # bytes a second
_UNSEEN = 32 << 20  # what a process can take on a busy node before the runner is next scheduled
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.005, 0.5


class Memory:
    """The container's memory cgroup, of version 1 or 2. What the kernel does not say is None."""

    def __init__(self, cgroup: str = "/sys/fs/cgroup") -> None:
        self._v2 = os.path.exists(f"{cgroup}/memory.events")
        self._folder = cgroup if self._v2 else f"{cgroup}/memory"
        limit = self._number("max" if self._v2 else "limit_in_bytes")
        self._limit = limit if 0 < limit < _NO_LIMIT else 0
        self._percent = 0
        self._due = 0.0

    def kills(self) -> Fields:
        """How many processes were killed for memory, and whether this container's own limit was reached.

        The count alone proves nothing, since it includes the victims of a node that ran out.
        """
        events = self._table("events" if self._v2 else "oom_control")
        if self._v2:
            reached = events.get(b"oom", 0) > 0
        else:
            peak = max(self._number("max_usage_in_bytes"), self._number("memsw.max_usage_in_bytes"))
            reached = bool(self._limit) and peak >= 0.98 * self._limit
        return {"oom_kills": events.get(b"oom_kill", 0), "reached_limit": reached}

    def pause(self) -> float | None:
        """The seconds until the next `sample` is due, or None if there is no limit to come near."""
        return max(self._due - time.monotonic(), 0) if self._limit else None

    def sample(self) -> int | None:
        """The percentage of the limit that may be beyond reclaiming, if a sample was due and it has moved.

        A kill of the whole container leaves nobody to read the counters, so the sidecar is told beforehand.
        Samples come faster as room runs out.
        """
        if not self._limit or time.monotonic() < self._due:
            return None
        stat = self._table("stat")
        cache = stat.get(b"file" if self._v2 else b"cache", 0) - stat.get(b"shmem", 0)
        used = self._number("current" if self._v2 else "usage_in_bytes") - cache
        pause = (self._limit - used) / _FASTEST_GROWTH
        self._due = time.monotonic() + min(max(pause, _SHORTEST_PAUSE), _LONGEST_PAUSE)
        earlier, self._percent = self._percent, min(5 * (20 * (used + _UNSEEN) // self._limit), 100)
        return None if self._percent == earlier else self._percent

    def _number(self, name: str) -> int:
        text = _read(f"{self._folder}/memory.{name}").strip()
        return int(text) if text.isdigit() else 0

    def _table(self, name: str) -> dict[bytes, int]:
        return _counters(_read(f"{self._folder}/memory.{name}"))


def bytes_written() -> int:
    """What the container's processes have written to disk, whether or not it is still there."""
    ended = (resource.getrusage(whose) for whose in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    living = (_counters(_read(f"/proc/{process.pid}/io")) for process in processes.descendants())
    return sum(512 * each.ru_oublock for each in ended) + sum(each.get(b"write_bytes:", 0) for each in living)


def _counters(text: bytes) -> dict[bytes, int]:
    rows = (line.split() for line in text.splitlines())
    return {row[0]: int(row[1]) for row in rows if len(row) == 2 and row[1].isdigit()}


def _read(path: str) -> bytes:
    with contextlib.suppress(OSError), open(path, "rb", buffering=0) as file:
        return file.read()
    return b""
