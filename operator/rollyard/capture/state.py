"""What an attempt's calls add up to, and whether the agent must be stopped."""

import asyncio
import logging
from collections.abc import Iterable

from msgspec.structs import replace

from rollyard.capture.blame import Blame, Owner, at_limit
from rollyard.capture.body import BadRequest
from rollyard.capture.budget import Budget
from rollyard.capture.clock import Holds
from rollyard.capture.incidents import Incident, Incidents, Work, settle
from rollyard.capture.overflow import OverflowLoop
from rollyard.capture.pins import Pins
from rollyard.dialects.base import Dialect
from rollyard.formats.capture import CaptureConfig, CaptureSummary
from rollyard.formats.outcomes import Doubt, DoubtReason, Failure, Outcome
from rollyard.record.calls import ANSWERED, OVERFLOW, Facts
from rollyard.record.graph import CallGraph, Chain
from rollyard.record.writer import Exchange, JournalWriter

log = logging.getLogger(__name__)

_FUTILE_CALLS = 10  # in a row that the server failed, after which an agent that keeps asking is stopped
_LOGGED_REFUSALS = 20


class CaptureState:
    """Every call passes through `admit` and `record`, and every request that is no call through `refused`."""

    def __init__(self, capture: CaptureConfig, journal: JournalWriter) -> None:
        self.capture = capture
        self.journal = journal
        self.graph = CallGraph(journal)
        self.pins = Pins(capture.pins)
        self.holds = Holds()
        self.budget = Budget(capture, journal)
        self.incidents = Incidents()
        self.halted = asyncio.Event()
        self.step: str | None = None
        self.budget_exceeded: str | None = None
        self._looped = False
        self._served_model: str | None = None
        self._weight_versions: dict[str, None] = {}
        self._warnings: dict[str, None] = {}
        self._loop = OverflowLoop()
        self._lasting: list[Blame] = []  # verdicts that no later answer undoes
        self._answered = False
        self._opened_with_prompt = False  # a system prompt was sent before the model could have a say in it
        self._futile = 0
        self._main: list[Facts] = []
        self._chains: list[Chain] = []
        self._refusals: list[BadRequest] = []

    def begin_step(self, name: str | None) -> None:
        """The agent starts afresh, with a new context. Its limits, and any lasting verdict, stay."""
        self.step, self._looped, self._loop, self._main = name, False, OverflowLoop(), []
        self.pins.thaw()
        if not (self.budget_exceeded or self._lasting):
            self.halted.clear()

    def admit(self) -> int:
        """The new call's number. Raises BadRequest if the attempt takes no more."""
        if not self.halted.is_set() and (exceeded := self.budget.exceeded()):
            self.budget_exceeded = exceeded
            self._halt(exceeded)
        elif not self.halted.is_set() and (reached := self.budget.proxy_limit()):
            self.end_with(
                at_limit(reached, "Look for a loop in the trajectory, and set `limits` to stop one")
            )
        if self.halted.is_set():
            raise BadRequest(
                403, f"this rollout takes no more calls: {self.budget_exceeded or 'it has ended'}"
            )
        self.budget.usage.calls += 1
        return self.budget.usage.calls

    def record(self, dialect: Dialect, exchange: Exchange, blame: Blame | None) -> None:
        """Takes a call that has ended. `blame` is None if it was answered, or the agent hung up."""
        facts, request = exchange.facts, exchange.pinned or exchange.request
        self._served_model = facts.served_model or self._served_model
        self._weight_versions |= dict.fromkeys(facts.weight_versions)
        log.info("%s", _line(exchange))
        try:
            setup = self.graph.add(self.journal.append(exchange))
        except OSError as error:
            message = f"the journal could not be written: {error}. Check the disk of the pod's node"
            self.end_with(Blame(Owner.SERVER_OR_PROVOKED, message, Outcome.CAPTURE_FAILED))
            return
        work = Work.of(setup, len(request.history or ()) - dialect.system_messages(request))
        opening = setup.system or [part.digest for part in (request.history or [])[:1]]
        self._opened_with_prompt |= not self._answered and bool(setup.system)
        if facts.ending == ANSWERED:
            self._answered, self._futile = True, 0
            self._loop.answered(opening, with_tools=setup.tools is not None)
            if facts.delivered:
                self.incidents.answered(facts.number, work, final=facts.stop_reason == "stop")
        elif facts.ending == OVERFLOW:
            if self._loop.overflowed(sum(len(part.data) for part in request.history or ()), opening):
                self._looped = True
                self._halt("the agent keeps sending requests that do not fit the context")
        elif blame is None:  # judged once the agent has ended, if it has not gone on by then
            self.budget.calls_lost += facts.retries > 0
            self.incidents.add(Incident(facts.number, work, Blame(Owner.AGENT), self.budget.usage.calls))
        elif blame.owner is not Owner.AGENT:
            self._failed(Incident(facts.number, work, blame, self.budget.usage.calls))

    def warn(self, messages: Iterable[str]) -> None:
        """Each goes into the result once."""
        self._warnings |= dict.fromkeys(messages)

    def refused(self, refusal: BadRequest) -> None:
        """Takes a request that the proxy itself refused."""
        if len(self._refusals) < _LOGGED_REFUSALS:
            log.warning("refused a request with %d: %s", refusal.status, refusal)
            self._refusals.append(BadRequest(refusal.status, str(refusal)))
        if refusal.blame and not (self._answered and refusal.blame.owner is Owner.SERVER_OR_PROVOKED):
            self.incidents.add(Incident(None, None, refusal.blame, self.budget.usage.calls))

    def end_with(self, blame: Blame) -> None:
        """Stops the agent, with a verdict that stands whatever else happens."""
        self._lasting = [*self._lasting, blame][:_FUTILE_CALLS]
        self._halt(blame.message)

    def link(self) -> None:
        """Sorts the calls into sessions and samples, for `summary`. It reads from disk, and may be slow."""
        mains = (each for each in self.graph.sessions() if each.kind == "main" and each.step == self.step)
        self._main = [turn.facts for session in mains for turn in session.turns]
        self._chains = self.graph.chains()

    def summary(self, held_seconds: float) -> CaptureSummary:
        verdict, last = self._verdict(), self._main[-1] if self._main else Facts(number=0, dialect="")
        finished = last.delivered and last.stop_reason == "stop"
        return CaptureSummary(
            usage=replace(self.budget.usage, throttled_seconds=round(held_seconds, 1)),
            failure=verdict if isinstance(verdict, Failure) else None,
            doubt=verdict if isinstance(verdict, Doubt) else None,
            budget_exceeded=self.budget_exceeded,
            context_limited=self._looped or last.ending == OVERFLOW or last.stop_reason == "length",
            recovered_from_overflow=finished and any(call.ending == OVERFLOW for call in self._main),
            served_model=self._served_model,
            weight_versions=list(self._weight_versions),
            warnings=list(self._warnings),
            samples=len(self._chains),
            masked_tokens=sum(chain.masked_tokens for chain in self._chains),
        )

    def _verdict(self) -> Failure | Doubt | None:
        """What keeps the agent's ending from being simply its own, if anything does."""
        blames = [each.blame for each in self.incidents.standing] + self._lasting[::-1]
        if self._answered and (pins := self.pins.unmatched):
            message = (
                f"the required pin {pins[0].name!r} never matched the system prompt. The agent has probably "
                "changed its wording: give capture.pins a pin of that name with a new pattern, or set "
                f"capture.presetPins to false. The pattern is {pins[0].pattern}"
            )
            owner = Owner.SERVER if self._opened_with_prompt else Owner.SERVER_OR_PROVOKED
            blames.insert(0, Blame(owner, message, Outcome.CAPTURE_FAILED))
        if not self.budget.usage.calls and self._refusals:
            # Agents try routes that they can do without, so any other refusal says more than a 404.
            refusal = max(reversed(self._refusals), key=lambda each: each.status != 404)
            message = (
                f"the agent never reached its model, since the proxy refused its request: {refusal}. "
                "Check the agent's base URL and the API that it speaks"
            )
            blames.insert(0, Blame(Owner.NOBODY, message, reason=DoubtReason.NEVER_CALLED_MODEL))
        return settle(blames, answered=self._answered, count_doubt=self.capture.count_doubt)

    def _failed(self, incident: Incident) -> None:
        self.budget.calls_lost += 1
        self._futile += 1
        self.incidents.add(incident)
        if incident.blame.owner is Owner.SERVER or self._futile >= _FUTILE_CALLS:
            self.end_with(incident.blame)

    def _halt(self, why: str) -> None:
        if not self.halted.is_set():
            log.warning("stopping the agent: %s", why)
        self.halted.set()


def _line(exchange: Exchange) -> str:
    facts = exchange.facts
    said = f"{facts.ending}, status {facts.status}" if facts.status else facts.ending
    if facts.ending == ANSWERED:
        used = f"{facts.input_tokens} tokens in, {facts.output_tokens} out"
        said = f"{'no usage' if facts.output_tokens is None else used}, {facts.stop_reason}"
        said += "" if facts.delivered else ", not delivered"
    notes = [f"{facts.seconds:.1f}s"] + [f"held for {facts.held_seconds:.1f}s"] * bool(facts.retries)
    notes += [f"pinned {name}" for name in {rewrite.pin: None for rewrite in exchange.rewrites}]
    notes += [f"removed {name}" for name in facts.removed[:5]]
    return f"call {facts.number}: {said} ({', '.join(notes)})"
