"""The running account of an attempt's calls: what was used, and whether the agent must be stopped."""

import asyncio
import logging

from rollyard.capture import limits
from rollyard.capture.clock import Holds
from rollyard.capture.overflow import OverflowLoop
from rollyard.capture.pins import Pins
from rollyard.dialects.request import Request
from rollyard.formats.capture import CaptureConfig, Usage
from rollyard.formats.outcomes import Failure, Outcome
from rollyard.record.calls import ANSWERED, OVERFLOW, Facts
from rollyard.record.graph import CallGraph
from rollyard.record.writer import Exchange, JournalWriter

log = logging.getLogger(__name__)


class CaptureState:
    def __init__(self, capture: CaptureConfig, journal: JournalWriter, graph: CallGraph) -> None:
        self._graph = graph
        self.capture = capture
        self.journal = journal
        self.pins = Pins(capture.pins)
        self.holds = Holds()
        self.halted = asyncio.Event()
        self.usage = Usage()
        self.answers = 0
        self.failure: Failure | None = None
        self.budget_exceeded: str | None = None
        self.looped = False
        self.served_model: str | None = None
        self.weight_versions: dict[str, None] = {}
        self._loop = OverflowLoop()
        self._doubts: dict[int, tuple[int, Failure]] = {}

    def admit(self) -> int | None:
        """The new call's number, or None if it is over a budget."""
        if exceeded := self._exceeded():
            self.budget_exceeded = exceeded
            self._halt(exceeded)
            return None
        self.usage.calls += 1
        return self.usage.calls

    def fail(self, outcome: Outcome, message: str) -> None:
        if not self.halted.is_set():
            self.failure = Failure(outcome=outcome, message=message)
        self._halt(message)

    def doubt(self, call: int, answers: int, outcome: Outcome, message: str) -> None:
        """A failure that stands unless the model ends with more than `answers` answers."""
        self._doubts[call] = answers, Failure(outcome=outcome, message=message)

    def resolve(self, call: int) -> None:
        """The server has dealt with a call that it was failing, if only by refusing it."""
        self._doubts.pop(call, None)

    def final_failure(self) -> Failure | None:
        if self.failure:
            return self.failure
        standing = [failure for answers, failure in self._doubts.values() if answers == self.answers]
        if standing and not (self.answers and self.halted.is_set()):
            return standing[-1]
        if self.answers and (pins := self.pins.unmatched):
            return Failure(
                outcome=Outcome.CAPTURE_FAILED,
                message=f"the required pin {pins[0].name!r} never matched the system prompt. The agent has "
                f"probably changed its wording: give capture.pins a pin of that name with a new pattern, or "
                f"set capture.presetPins to false. The pattern is {pins[0].pattern}",
            )
        return None

    def record(self, exchange: Exchange) -> None:
        facts, request = exchange.facts, exchange.pinned or exchange.request
        self.usage.input_tokens = (self.usage.input_tokens or 0) + (facts.input_tokens or 0)
        self.usage.output_tokens = (self.usage.output_tokens or 0) + (facts.output_tokens or 0)
        self.served_model = facts.served_model or self.served_model
        self.weight_versions |= dict.fromkeys(facts.weight_versions)
        self._watch_for_loop(facts, request)
        log.info("%s", _line(facts, exchange))
        try:
            self._graph.add(self.journal.append(exchange))
        except OSError as error:
            self.fail(Outcome.CAPTURE_FAILED, f"the journal could not be written: {error}")

    def _watch_for_loop(self, facts: Facts, request: Request) -> None:
        history = request.history or []
        opening = [request.fields.get(name) for name in ("system", "instructions")] + [*history[:1]]
        setup = next((part.digest for part in opening if part), None)
        if facts.ending == ANSWERED:
            tools = request.fields.get("tools")
            self._loop.answered(setup, with_tools=tools is not None and len(tools.data) > len("null"))
        elif facts.ending == OVERFLOW and self._loop.overflowed(sum(len(p.data) for p in history), setup):
            self.looped = True
            self._halt("the agent keeps sending requests that do not fit the context")

    def _exceeded(self) -> str | None:
        capture, journal = self.capture, self.journal
        for used, limit, name in (
            (self.usage.calls, capture.max_calls, "limits.maxCalls"),
            (self.usage.output_tokens or 0, capture.max_total_output_tokens, "limits.maxTotalOutputTokens"),
            (self.usage.calls, limits.CALLS, "the proxy's limit on calls"),
            (journal.size, limits.JOURNAL_BYTES, "the proxy's limit on bytes in the journal"),
            (journal.parts, limits.DISTINCT_MESSAGES, "the proxy's limit on distinct messages"),
            (journal.messages, limits.MESSAGES_SENT, "the proxy's limit on messages sent"),
        ):
            if limit is not None and used >= limit:
                return f"the agent reached {name} ({limit:,}) and asked for more"
        return None

    def _halt(self, why: str) -> None:
        if not self.halted.is_set():
            log.warning("stopping the agent: %s", why)
        self.halted.set()


def _line(facts: Facts, exchange: Exchange) -> str:
    said = f"{facts.ending}, status {facts.status}" if facts.status else facts.ending
    if facts.ending == ANSWERED:
        said = f"{facts.input_tokens} tokens in, {facts.output_tokens} out, {facts.stop_reason}"
        said += "" if facts.delivered else ", not delivered"
    held = f", held for {facts.held_seconds:.1f}s" if facts.retries else ""
    pinned = "".join(f", pinned {name}" for name in {rewrite.pin: None for rewrite in exchange.rewrites})
    return f"call {facts.number}: {said} ({facts.seconds:.1f}s{held}{pinned})"
