"""Stops the agent's clock while a call waits on an engine that a trainer has paused."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

from rollyard.capture.clock import Hold, Holds, now
from rollyard.capture.faults import Fault

_POLL = 1.0
_ANSWER_TIMEOUT = 10


class PauseWatch:
    """Asks the engine about once a second while calls are open, however many there are.

    `is_paused` gives None, or is refused, if the engine does not tell. It is then not asked again.
    """

    def __init__(self, is_paused: Callable[[], Awaitable[bool | None]], holds: Holds, limit: float) -> None:
        self._is_paused = is_paused
        self._holds = holds
        self._limit = limit
        self._asking = asyncio.Lock()
        self._asked_at = float("-inf")
        self._paused: bool | None = False if limit else None

    async def follow(self, report: Callable[[bool], None]) -> None:
        """Runs beside one try of a call until it is cancelled, and reports each answer.

        A pause counts from the last moment at which there was none, so it costs the agent nothing.
        """
        hold: Hold | None = None
        since = now()
        try:
            while self._paused is not None:
                await asyncio.sleep(_POLL)
                paused = await self._ask()
                if paused and self._holds.paused_seconds < self._limit:
                    hold = hold or self._holds.begin(since, paused=True)
                else:
                    if hold:
                        hold.end = now()
                    hold, since = None, max(since, self._asked_at)
                report(paused)
        finally:
            if hold:
                hold.end = now()

    async def _ask(self) -> bool:
        """No answer changes nothing, since an engine that is loading weights may be slow to give one."""
        async with self._asking:
            if self._paused is not None and now() - self._asked_at >= _POLL:
                asked_at = now()
                with contextlib.suppress(TimeoutError):
                    try:
                        async with asyncio.timeout(_ANSWER_TIMEOUT):
                            self._paused = await self._is_paused()
                    except Fault as fault:
                        self._paused = False if fault.passing and fault.status != 501 else None
                self._asked_at = asked_at
        return bool(self._paused)
