"""Streams rollouts into rows, a few rollouts in memory at a time, and counts whatever it does not write."""

import contextlib
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from rollyard.formats.codec import FormatError, Message
from rollyard.formats.result import AttemptSummary, Result
from rollyard.ledger.slots import UNREADABLE, Ledger, read_result
from rollyard.record.stored import load_samples, load_trajectory
from rollyard.reports import rows
from rollyard.reports.conversations import conversations
from rollyard.reports.rows import Kind, Row
from rollyard.storage import layout
from rollyard.storage.store import Store
from rollyard.util.concurrency import prefetched

_READS_AT_ONCE = 8
_MAX_ERRORS = 10

REASONS = {
    "notEnded": "no result yet",
    "neverStarted": "ended before an attempt began",
    "replaced": "a later attempt or round counts instead; --all-attempts keeps them",
    "textMode": "captured in Text mode, so no tokens; --rows conversations exports them",
    "noReply": "no model reply was captured",
    "damaged": "a file could not be read",
}


class ExportSummary(Message, kw_only=True):
    """`masked` and `leftOut` count attempts, by a condition or by a key of REASONS."""

    format_version: int = 1
    kind: Kind
    rows: int = 0
    attempts: int = 0  # those that gave rows
    tokens: int = 0
    trainable_tokens: int = 0
    tokens_without_logprob: int = 0  # masked at capture
    unscored: int = 0  # attempts written unmasked though they have no score
    rebuilt: int = 0  # attempts read from the journal, because their sidecar never wrote its files
    masked: dict[str, int] = {}
    left_out: dict[str, int] = {}
    errors: list[str] = []  # the first few


@dataclass(frozen=True)
class Selection:
    kind: Kind | None = None  # None picks samples if any source was captured in Tokens mode
    mask: Sequence[str] = ()
    drop: Sequence[str] = ()
    all_attempts: bool = False


class _Ended(NamedTuple):
    store: Store
    result: Result
    counts: bool = True


@dataclass(frozen=True)
class Source:
    """A Benchmark or one rollout."""

    store: Store
    uri: str
    ledger: Ledger | None = None
    result: Result | None = None

    @property
    def has_tokens(self) -> bool:
        if self.ledger:
            captures = [agent.spec.get("capture") or {} for agent in self.ledger.plan.agents]
            return any(capture.get("mode") == "Tokens" for capture in captures)
        return self.result is not None and self.result.provenance.capture_mode == "Tokens"


async def open_source(store: Store, uri: str, *, benchmark: bool) -> Source:
    if benchmark:
        return Source(store, uri, ledger=await Ledger.open(store, uri))
    return Source(store, uri, result=await read_result(store, layout.Artifacts(uri)))


class Export:
    def __init__(self, sources: Sequence[Source], selection: Selection) -> None:
        """A source that is named twice, or lies inside another, is exported once."""
        by_uri = {source.uri: source for source in sources}
        self._sources = [each for uri, each in by_uri.items() if uri.rsplit("/", 2)[0] not in by_uri]
        self._selection = selection
        tokens = any(source.has_tokens for source in sources)
        self.summary = ExportSummary(kind=selection.kind or (Kind.SAMPLES if tokens else Kind.CONVERSATIONS))

    async def write_to(self, write: Callable[[list[Row]], None]) -> None:
        """Calls `write` with each rollout's rows, in the plan's order, so a group's rows are adjacent."""
        async with (
            contextlib.aclosing(self._ended()) as ended,
            contextlib.aclosing(prefetched(self._rows, ended, _READS_AT_ONCE)) as batches,
        ):
            async for batch in batches:
                if batch:
                    write(batch)

    async def _ended(self) -> AsyncGenerator[_Ended, None]:
        for source in self._sources:
            if source.result:
                yield _Ended(source.store, source.result)
            elif ledger := source.ledger:
                waiting = ledger.plan.total
                async with contextlib.aclosing(ledger.histories()) as histories:
                    async for history in histories:
                        waiting -= 1
                        for each in history.rounds:
                            yield _Ended(source.store, each.result, each is history.counted)
                self._leave_out("notEnded", waiting)
            else:
                self._leave_out("notEnded")

    async def _rows(self, ended: _Ended) -> list[Row]:
        result, found = ended.result, []
        if result.outcome == UNREADABLE:
            self._damaged(result.message)
        elif not result.attempt:
            self._leave_out("neverStarted")
        for attempt in _attempts(result):
            counted = ended.counts and attempt.number == result.attempt
            shared = rows.verdict(result, ended.result.artifacts, attempt, counted=counted)
            if not (counted or self._selection.all_attempts):
                self._leave_out("replaced")
            elif condition := rows.first_met(self._selection.drop, shared):
                self._leave_out(condition)
            else:
                found += self._join(shared, await self._captured(ended, attempt.number))
        return found

    async def _captured(self, ended: _Ended, number: int) -> list[Row]:
        store, attempt = ended.store, layout.Artifacts(ended.result.artifacts).attempt(number)
        samples = self.summary.kind is Kind.SAMPLES
        if samples and ended.result.provenance.capture_mode == "Text":
            self._leave_out("textMode")
            return []
        try:
            if samples:
                found = [_columns(sample) for sample in await load_samples(store, attempt)]
            else:
                found = list(conversations(await load_trajectory(store, attempt) or {}))
        except FormatError as error:
            self._damaged(str(error))
            return []
        if not found:
            self._leave_out("noReply")
        elif not await store.exists(layout.join(attempt, layout.SAMPLES if samples else layout.TRAJECTORY)):
            self.summary.rebuilt += 1
        return found

    def _join(self, shared: Row, captured: list[Row]) -> list[Row]:
        summary, masked_by = self.summary, rows.first_met(self._selection.mask, shared)
        joined = [rows.join(shared, index, each, masked_by) for index, each in enumerate(captured)]
        if joined:
            summary.attempts += 1
            summary.unscored += shared["score"] is None and not masked_by
            if masked_by:
                summary.masked[masked_by] = summary.masked.get(masked_by, 0) + 1
        for row in joined:
            summary.rows += 1
            summary.tokens += len(row.get("input_ids", ()))
            summary.trainable_tokens += sum(row.get("loss_mask", ()))
            summary.tokens_without_logprob += row.get("masked_tokens", 0)
        return joined

    def _damaged(self, error: str) -> None:
        self._leave_out("damaged")
        self.summary.errors = [*self.summary.errors, error][:_MAX_ERRORS]

    def _leave_out(self, reason: str, attempts: int = 1) -> None:
        if attempts:
            self.summary.left_out[reason] = self.summary.left_out.get(reason, 0) + attempts


def _attempts(result: Result) -> Iterator[AttemptSummary]:
    known = {attempt.number: attempt for attempt in result.attempts}
    for number in range(1, result.attempt + 1):
        yield known.get(number) or AttemptSummary(number=number, pod_name="")


def _columns(sample: msgspec.Struct) -> dict[str, Any]:
    return {name: value for name, value in msgspec.structs.asdict(sample).items() if name != "format_version"}
