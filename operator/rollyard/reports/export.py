"""Streams rollouts into rows, a few rollouts in memory at a time, and counts whatever it does not write."""

import contextlib
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rollyard.formats.codec import FormatError, Message
from rollyard.formats.result import AttemptSummary, Result
from rollyard.ledger.slots import UNREADABLE, Ledger, StoredResult, read_stored
from rollyard.record.samples import Sample
from rollyard.record.stored import load_samples, read_trajectory
from rollyard.reports import rows
from rollyard.reports.columns import plain_value
from rollyard.reports.conversations import conversations
from rollyard.reports.rows import Row, RowKind
from rollyard.storage import layout
from rollyard.storage.store import Store
from rollyard.util.concurrency import prefetched

_READS_AT_ONCE = 8
_MAX_QUOTED = 10

REASONS = {
    "notEnded": "no result yet",
    "neverStarted": "ended before an attempt began",
    "replaced": "another attempt or round counts instead; --all-attempts keeps them",
    "textMode": "captured in Text mode, so no tokens; --rows conversations exports them",
    "noReply": "no model reply was captured",
    "damaged": "a file could not be read",
}


class ExportSummary(Message, kw_only=True):
    """`masked` and `leftOut` count attempts, by a condition or by a key of REASONS."""

    format_version: int = 1
    kind: RowKind
    rows: int = 0
    attempts: int = 0  # those that gave rows
    tokens: int = 0
    trainable_tokens: int = 0
    tokens_without_logprob: int = 0  # masked at capture
    unscored: int = 0  # attempts written unmasked though they have no score
    doubtful: int = 0  # attempts written, masked or not; `explanation` in their rows says why
    tampered: int = 0
    explanations: list[str] = []  # of the first few of both kinds
    rebuilt: int = 0  # attempts read from the journal, because their sidecar never wrote its files
    masked: dict[str, int] = {}
    left_out: dict[str, int] = {}
    errors: list[str] = []  # the first few


@dataclass(frozen=True)
class ExportOptions:
    """Which rows are written, and which of those are masked."""

    kind: RowKind | None = None  # None picks samples if any source was captured in Tokens mode
    mask: Sequence[str] = ()
    drop: Sequence[str] = ()
    all_attempts: bool = False


class _Ended(NamedTuple):
    store: Store
    result: Result
    origin: str
    counts: bool = True


@dataclass(frozen=True)
class ExportSource:
    """A Benchmark or one rollout."""

    store: Store
    uri: str
    ledger: Ledger | None = None
    stored: StoredResult | None = None

    @property
    def has_tokens(self) -> bool:
        if self.ledger:
            captures = [agent.spec.get("capture") or {} for agent in self.ledger.plan.agents]
            return any(capture.get("mode") == "Tokens" for capture in captures)
        return self.stored is not None and self.stored.result.provenance.capture_mode == "Tokens"


async def open_source(store: Store, uri: str, *, benchmark: bool) -> ExportSource:
    """Reads a Benchmark's plan, or a rollout's result."""
    if benchmark:
        return ExportSource(store, uri, ledger=await Ledger.salvage(store, uri))
    return ExportSource(store, uri, stored=await read_stored(store, layout.Artifacts(uri)))


class Export:
    """One export. `summary` is complete once `write_to` has returned."""

    def __init__(self, sources: Sequence[ExportSource], options: ExportOptions) -> None:
        """A source that is named twice, or lies inside another, is exported once."""
        by_uri = {source.uri: source for source in sources}
        self._sources = [each for uri, each in by_uri.items() if uri.rsplit("/", 2)[0] not in by_uri]
        self._options = options
        tokens = any(source.has_tokens for source in sources)
        self.summary = ExportSummary(
            kind=options.kind or (RowKind.SAMPLES if tokens else RowKind.CONVERSATIONS)
        )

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
            if source.stored:
                yield _Ended(source.store, *source.stored)
            elif ledger := source.ledger:
                if ledger.damage:
                    self._note_error(ledger.damage)
                waiting = ledger.plan.total
                async with contextlib.aclosing(ledger.histories()) as histories:
                    async for history in histories:
                        waiting -= 1
                        for each in history.rounds:
                            yield _Ended(source.store, each.result, each.origin, each is history.counted)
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
            shared = rows.shared_columns(result, ended.origin, attempt, counted=counted)
            if not (counted or self._options.all_attempts):
                self._leave_out("replaced")
            elif condition := rows.first_met(self._options.drop, shared):
                self._leave_out(condition)
            else:
                found += self._join(shared, await self._captured(ended, attempt.number))
        return found

    async def _captured(self, ended: _Ended, number: int) -> list[Row]:
        store, attempt = ended.store, layout.Artifacts(ended.result.artifacts).attempt(number)
        samples = self.summary.kind is RowKind.SAMPLES
        if samples and ended.result.provenance.capture_mode == "Text":
            self._leave_out("textMode")
            return []
        try:
            if samples:
                expected = ended.result.samples if number == ended.result.attempt else 0
                found = _sample_columns(await load_samples(store, attempt), expected, attempt)
            else:
                trajectory = await read_trajectory(store, attempt)
                found = list(conversations(trajectory)) if trajectory else []
        except FormatError as error:
            self._damaged(str(error))
            return []
        if not found:
            self._leave_out("noReply")
        elif not await store.exists(layout.join(attempt, layout.SAMPLES if samples else layout.TRAJECTORY)):
            self.summary.rebuilt += 1
        return found

    def _join(self, shared: Row, captured: list[Row]) -> list[Row]:
        summary, masked_by = self.summary, rows.first_met(self._options.mask, shared)
        joined = [rows.join(shared, index, each, masked_by) for index, each in enumerate(captured)]
        if joined:
            summary.attempts += 1
            summary.unscored += shared["score"] is None and not masked_by
            summary.doubtful += shared["doubt"] is not None
            summary.tampered += shared["tampering"] is not None
            if shared["explanation"] and len(summary.explanations) < _MAX_QUOTED:
                summary.explanations.append(f"{shared['rollout']}: {shared['explanation']}")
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
        self._note_error(error)

    def _note_error(self, error: str) -> None:
        self.summary.errors = [*self.summary.errors, error][:_MAX_QUOTED]

    def _leave_out(self, reason: str, attempts: int = 1) -> None:
        if attempts:
            self.summary.left_out[reason] = self.summary.left_out.get(reason, 0) + attempts


def _attempts(result: Result) -> Iterator[AttemptSummary]:
    known = {attempt.number: attempt for attempt in result.attempts}
    for number in range(1, result.attempt + 1):
        yield known.get(number) or AttemptSummary(number=number, pod_name="")


def _sample_columns(samples: list[Sample], expected: int, attempt: str) -> list[Row]:
    """Raises for a file that parses and is damaged all the same, as one that was cut at a line's end."""
    uri = layout.join(attempt, layout.SAMPLES)
    if len(samples) < expected:
        raise FormatError(f"{uri} has {len(samples):,} of the {expected:,} samples that its result counts")
    for each in samples:
        even = len(each.input_ids) == len(each.loss_mask) == len(each.logprobs)
        if not (even and {*each.loss_mask} <= {0, 1} and max(map(abs, each.input_ids), default=0) < 1 << 31):
            raise FormatError(f"{uri} has a sample whose ids, mask and logprobs do not fit together")
    return [
        {key: value for key, value in plain_value(each).items() if key != "format_version"}
        for each in samples
    ]
