"""A coalescing work queue.

However many events arrive for a key, it waits in line once and is worked on by one worker at a time. An
event that arrives during the work puts the key back in line, so no change is missed.
"""

import asyncio
import random
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)

_FIRST_BACKOFF = 0.25
_MAX_BACKOFF = 15.0
_SHORTEST_DELAY = 0.001  # a timer can fire a hair early, and its key would then spin until it is due


def loop_time() -> float:
    """The clock for pauses and intervals. It never steps back, and tests make it virtual."""
    return asyncio.get_running_loop().time()


class Again(Exception):
    """The work failed and has been reported: try it again after a backoff."""


class WorkQueue(Generic[K]):
    """Keys that wait for a worker, with a timer and a backoff for each."""

    def __init__(self) -> None:
        self._line: asyncio.Queue[K] = asyncio.Queue()
        self._wanted: set[K] = set()
        self._active: set[K] = set()
        self._timers: dict[K, asyncio.TimerHandle] = {}
        self._failures: dict[K, int] = {}
        self._turns = 0  # that have begun

    def __len__(self) -> int:
        return len(self._wanted)

    def add(self, key: K) -> None:
        if key not in self._wanted:
            self._wanted.add(key)
            if key not in self._active:
                self._line.put_nowait(key)

    async def work(self, handle: Callable[[K], Awaitable[float | None]]) -> None:
        """One worker. `handle` returns the seconds after which it wants its key again, if it does."""
        while True:
            key = await self._line.get()
            self._turns += 1
            self._wanted.remove(key)
            self._active.add(key)
            if timer := self._timers.pop(key, None):
                timer.cancel()
            try:
                delay = await handle(key)
                self._failures.pop(key, None)
            except Again:
                delay = self._backoff(key)
            self._active.remove(key)
            if key in self._wanted:
                self._line.put_nowait(key)
            elif delay is not None:
                delay = max(delay, _SHORTEST_DELAY)
                self._timers[key] = asyncio.get_running_loop().call_later(delay, self.add, key)
            await asyncio.sleep(0)  # a long line of keys that need no I/O must not starve the lease

    async def until_stuck(self, seconds: float) -> None:
        """Returns once keys have stood in line for `seconds` and no worker has taken one."""
        while True:
            turns, waiting = self._turns, not self._line.empty()
            await asyncio.sleep(seconds)
            if waiting and turns == self._turns:
                return

    def _backoff(self, key: K) -> float:
        failures = self._failures.get(key, 0)
        self._failures[key] = failures + 1
        return min(_FIRST_BACKOFF * 2.0 ** min(failures, 16), _MAX_BACKOFF) * random.uniform(0.8, 1.0)
