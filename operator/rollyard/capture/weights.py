"""Which weights sampled each token of a reply.

Most engines say so in the reply. One that does not is asked for its version before and after.
"""

import asyncio
import contextlib

from rollyard.capture.engines.base import EngineTokens, Fetch, TokenEngine
from rollyard.capture.faults import Fault
from rollyard.record.calls import UNKNOWN_VERSION, WeightSpan

_PAUSE_POLL = 0.25


class WeightVersions:
    """Stops asking once the engine has named a version in a reply, or has no route for the question."""

    def __init__(self, engine: TokenEngine) -> None:
        self._engine = engine
        self._asking = True

    @property
    def untold(self) -> bool:
        """Whether asking is of no use."""
        return not self._asking

    async def before(self, fetch: Fetch) -> str | None:
        """It waits for the end of a pause, since a request sent during one gets the weights after it."""
        with contextlib.suppress(Fault):
            while (version := await self._ask(fetch)) and await self._engine.is_paused(fetch):
                await asyncio.sleep(_PAUSE_POLL)
                while await self._engine.is_paused(fetch):
                    await asyncio.sleep(_PAUSE_POLL)
        return version

    async def after(
        self, fetch: Fetch, before: str | None, found: EngineTokens, length: int
    ) -> tuple[list[WeightSpan], bool]:
        """The spans that are known, and whether the weights changed at a place that is not."""
        if found.weight_spans:
            self._asking = False
            return found.weight_spans, False
        if not (before and (now := await self._ask(fetch))):
            return [], False
        return ([WeightSpan(start=0, end=length, version=now)], False) if now == before else ([], True)

    async def _ask(self, fetch: Fetch) -> str | None:
        if not self._asking:
            return None
        try:
            version = await self._engine.weight_version(fetch)
        except Fault as fault:
            self._asking = fault.passing and fault.status != 501
            return None
        self._asking = version is not None
        return version


def whole_spans(spans: list[WeightSpan], length: int) -> list[WeightSpan]:
    """Spans that cover each of `length` tokens once, with UNKNOWN_VERSION where the engine named none."""
    whole: list[WeightSpan] = []
    reached = 0
    for span in [
        *sorted(spans, key=lambda span: span.start),
        WeightSpan(start=length, end=length, version=""),
    ]:
        for end, version in ((span.start, UNKNOWN_VERSION), (span.end, span.version[:256])):
            if (end := min(end, length)) > reached:
                whole.append(WeightSpan(start=reached, end=end, version=version))
                reached = end
    return whole
