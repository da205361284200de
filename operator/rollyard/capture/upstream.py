"""Gets a reply from the model server or a verdict on why there is none, by doing as `blame.next_step` says.

The agent's clock stops while the server fails. It is put right again if the fault proves to be the request's.
"""

import asyncio
import dataclasses
import logging
import random
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from rollyard.capture.blame import (
    Backoff,
    Blame,
    Evidence,
    Finding,
    Owner,
    Probe,
    after_hang_up,
    in_pause,
    next_step,
)
from rollyard.capture.clock import Hold, Holds, now
from rollyard.capture.engines.base import TokenEngine
from rollyard.capture.experiments import Experiments, has_image
from rollyard.capture.faults import Fault, FaultKind
from rollyard.capture.outgoing import Completion, Outgoing, offline_config, prepare
from rollyard.capture.pauses import PauseWatch
from rollyard.dialects.base import Dialect
from rollyard.dialects.request import Request
from rollyard.formats.capture import CaptureConfig, ModelConfig
from rollyard.record.calls import Experiment, Facts

log = logging.getLogger(__name__)

# One try of a request. It calls its second argument whenever a piece of the reply arrives.
Send = Callable[[Outgoing, Callable[[], None]], Awaitable[Completion]]

_SILENCE_TIMEOUT = 30 * 60  # an unstreamed reply is silent until its last token
_EXPERIMENT_TIMEOUT = 120
_LAST_EXPERIMENT_TIMEOUT = 20
_WATCH_AFTER, _WATCH_LATEST = 120, 300  # seconds of silence before a call's server is checked
_STALL_FACTOR, _SHORTEST_STALL = 3, 2  # a stall is this many times the longest silence before any reply
_RATE_WINDOW = 90  # seconds for which an answered call may still count against a rate limit
_MOST_HANG_UPS = 64
_MOST_REDRAWS = 2  # of a reply whose tokens have no known weight version, since an update fell inside it


@dataclass
class Inquiry:
    """One call of the agent's, and what has come of it so far."""

    call: Outgoing
    facts: Facts
    evidence: Evidence = field(default_factory=Evidence)
    hold: Hold | None = None  # since its first try that failed
    hang: Hold | None = None  # while the server answers nothing at all
    began: float = 0  # the latest try
    heard: float = 0  # when that try began or last brought part of a reply
    longest_silence: float = 0
    paused: bool = False  # the engine, when it was last asked

    def end_hang(self) -> None:
        if self.hang:
            self.hang.end, self.hang = now(), None


class Unanswered(NamedTuple):
    """The error for the agent, and whose doing it is."""

    fault: Fault
    blame: Blame


class _HangUp(NamedTuple):
    evidence: Evidence
    silence: float
    paused: bool


class Upstream:
    """The model server over one attempt."""

    def __init__(
        self,
        model: ModelConfig,
        capture: CaptureConfig,
        engine: TokenEngine | None,
        send: Send,
        holds: Holds,
        pauses: PauseWatch,
    ) -> None:
        self.model, self.engine = model, engine
        self._capture = capture
        self._send = send
        self._holds = holds
        self._pauses = pauses
        self._experiments = Experiments(model.context_window)
        self._started = self._answered_at = now()
        self._usual_silence = 0.0
        self._sending = 0
        self._flapping = False
        self._bad_requests: dict[tuple[int, str], int] = {}  # by a refusal's wording, the last to deserve it
        self._hang_ups: dict[int, _HangUp] = {}
        self._bare: Outgoing | None = None

    def prepare(self, dialect: Dialect, request: Request, headers: Mapping[str, str]) -> Outgoing:
        model = self.model if self._capture.network else offline_config(self.model, dialect)
        self._bare = self._bare or prepare(dialect, Request({}, None), {}, model, self.engine)
        return prepare(dialect, request, headers, model, self.engine)

    async def ask(self, call: Outgoing, facts: Facts) -> Completion | Unanswered:
        """Tries, waits and experiments until there is a reply or a verdict. It notes each in `facts`."""
        inquiry = Inquiry(call, facts)
        result: Completion | Unanswered | None = None
        try:
            while result is None:
                tried = await self._try(inquiry)
                if isinstance(tried, Fault):
                    result = await self._follow_up(inquiry, tried)
                elif tried.spans_update and facts.redraws < _MOST_REDRAWS:
                    facts.redraws += 1
                    self._holds.begin(inquiry.began, paused=True).end = now()
                else:
                    result = tried
            return result
        finally:
            self._learn(inquiry, result)
            self._release_clock(inquiry, result)

    async def _try(self, inquiry: Inquiry) -> Completion | Fault:
        inquiry.began = inquiry.heard = now()
        deadline = asyncio.timeout(_SILENCE_TIMEOUT)

        def heard() -> None:
            inquiry.longest_silence = max(inquiry.longest_silence, now() - inquiry.heard)
            inquiry.heard = now()
            inquiry.end_hang()
            if not deadline.expired():
                deadline.reschedule(inquiry.heard + _SILENCE_TIMEOUT)

        def paused(still: bool) -> None:
            inquiry.paused = still
            if still:
                heard()

        watches = list(map(asyncio.create_task, (self._watch(inquiry), self._pauses.follow(paused))))
        self._sending += 1
        try:
            async with deadline:
                return await self._send(inquiry.call, heard)
        except Fault as fault:
            return fault.with_traceback(None)
        except TimeoutError:
            return Fault(FaultKind.BUSY, f"it was silent for {_SILENCE_TIMEOUT // 60} minutes", 504)
        finally:
            self._sending -= 1
            for watch in watches:
                watch.cancel()
            inquiry.end_hang()

    async def _follow_up(self, inquiry: Inquiry, fault: Fault) -> Unanswered | None:
        """Runs the experiments that a failed try calls for. None says that it is time for the next try."""
        inquiry.hold = inquiry.hold or self._holds.begin(inquiry.began)
        findings, facts = inquiry.evidence.findings, inquiry.facts
        findings.append(Finding(None, fault))
        while isinstance(step := next_step(fault, self._evidence(inquiry, fault)), Probe):
            met = await self._experiment(step, inquiry.call, facts.experiments, fault.status)
            if met and not (met.refused or met.passing or met.kind is fault.kind):
                met = None  # the server did answer
            findings.append(Finding(step, met))
        if isinstance(step, Blame):
            return Unanswered(fault, step)
        facts.retries += 1
        seconds = self._pause(step)
        if facts.retries <= 3 or facts.retries % 10 == 0:
            log.warning("call %d: %s; trying again in %.1fs", facts.number, fault, seconds)
        await asyncio.sleep(seconds)
        inquiry.began = inquiry.heard = now()
        return None

    def _evidence(self, inquiry: Inquiry, fault: Fault) -> Evidence:
        evidence, call, experiments = inquiry.evidence, inquiry.call, self._experiments
        if len(evidence.findings) == 1:
            evidence.has_image = has_image(call.request)
        evidence.spent = self._holds.seconds >= self.model.retry_seconds
        evidence.may_experiment = experiments.share_left > 0
        evidence.may_look_ahead = experiments.share_left > 0.5
        evidence.has_accepted = experiments.has_accepted
        evidence.leaves_room = experiments.leaves_room(call)
        evidence.fits = experiments.fits(call) if fault.kind is FaultKind.FULL else None
        evidence.flapping = self._flapping
        # A gateway may use the same words for every refusal, so words alone are a last resort.
        bad = self._bad_requests.get(fault.wording)
        evidence.proven = bad is not None and (bad == identity(call.request) or not evidence.may_experiment)
        evidence.agent_is_idle = not self._sending and self._is_quiet()
        return evidence

    def _is_quiet(self) -> bool:
        """Whether the agent's answered calls have left the rate limit. In training, no less will do."""
        window = _RATE_WINDOW if self._capture.count_doubt else min(_RATE_WINDOW, self.model.retry_seconds)
        return now() - self._answered_at >= window

    def _pause(self, backoff: Backoff) -> float:
        left = self.model.retry_seconds - self._holds.seconds
        return max(0, min(backoff.seconds * random.uniform(1, 1.25), left + 0.001))

    async def _experiment(
        self,
        probe: Probe,
        call: Outgoing,
        record: list[Experiment],
        status: int | None = None,
        timeout: float = _EXPERIMENT_TIMEOUT,
    ) -> Fault | None:
        """How the experiment failed, if it did."""
        fault = None
        for request in self._experiments.requests(probe, call, self._bare or call, status):
            began, reply, fault = now(), None, None
            try:
                async with asyncio.timeout(timeout):
                    reply = await self._send(dataclasses.replace(request, is_experiment=True), lambda: None)
                self._answered_at = now()
            except Fault as error:
                fault = error.with_traceback(None)
            except TimeoutError:
                fault = Fault(FaultKind.BUSY, f"it did not answer a test request within {timeout:.0f}s", 504)
            finally:
                unread = fault is not None and (fault.refused or fault.status in (429, 503))
                self._experiments.charge(request, reply, refused=unread)
            record.append(_recorded(probe, request, reply, fault, now() - began))
            log.info("experiment %s: %s", probe, fault or "passed")
            if not (fault and fault.refused):
                break
        return fault

    async def _watch(self, inquiry: Inquiry) -> None:
        """Stops the clock while a try is silent and the baseline is not answered either: the server hangs."""
        wait = min(_WATCH_LATEST, max(_WATCH_AFTER, _STALL_FACTOR * self._usual_silence))
        since = inquiry.heard
        while self._experiments.share_left > 0.5:
            await asyncio.sleep(since + wait - now())
            if inquiry.heard <= since:
                met = await self._experiment(Probe.BASELINE, inquiry.call, inquiry.facts.experiments)
                if met and met.passing and met.status != 429 and inquiry.heard <= since:
                    inquiry.hang = inquiry.hang or self._holds.begin(since)
                else:
                    inquiry.end_hang()
                since = now()
            since = max(since, inquiry.heard)

    def _learn(self, inquiry: Inquiry, result: Completion | Unanswered | None) -> None:
        findings, silence = inquiry.evidence.findings, now() - inquiry.heard
        tries = [each for each in findings if each.probe is None]
        if isinstance(result, Completion):
            self._experiments.accepted(inquiry.call, result)
            self._answered_at = now()
            self._usual_silence = max(self._usual_silence, inquiry.longest_silence, silence)
            self._flapping |= any(fault and fault.refused for _, fault in tries)
        elif result is None:
            self._hang_ups[inquiry.facts.number] = _HangUp(Evidence(tries[-1:]), silence, inquiry.paused)
            if len(self._hang_ups) > _MOST_HANG_UPS:
                del self._hang_ups[next(iter(self._hang_ups))]
        elif result.blame.owner is Owner.AGENT:
            self._bad_requests[result.fault.wording] = identity(inquiry.call.request)

    def _release_clock(self, inquiry: Inquiry, result: Completion | Unanswered | None) -> None:
        """Where doubt is counted, a wait that is not shown to be the server's doing is the agent's time."""
        if not (hold := inquiry.hold):
            return
        if isinstance(result, Completion):
            hold.end = inquiry.began  # the try that ended the wait is the agent's own time
        else:
            owner = result.blame.owner if result else Owner.NOBODY
            down = not result and any(probe and fault for probe, fault in inquiry.evidence.findings)
            if owner in (Owner.AGENT, Owner.CONTEXT) or (
                self._capture.count_doubt and owner is not Owner.SERVER and not down
            ):
                self._holds.take_back(hold)
            else:
                hold.end = now()
        inquiry.facts.held_seconds = round(hold.seconds, 3)

    async def judge_hang_ups(self, calls: Sequence[int], *, timed_out: bool) -> dict[int, Blame]:
        """The verdict on each of these calls that was left open, once the agent has ended."""
        left_open = {number: self._hang_ups.pop(number) for number in calls if number in self._hang_ups}
        stall, baseline = self._stall_seconds(), None
        if timed_out:  # most agents that run out of time do so in the middle of an ordinary call
            stall = max(stall, min(_WATCH_LATEST, (now() - self._started) / 4))
        if self._bare and any(
            each.evidence.findings or each.silence >= _SHORTEST_STALL for each in left_open.values()
        ):
            baseline = await self._experiment(
                Probe.BASELINE, self._bare, [], timeout=_LAST_EXPERIMENT_TIMEOUT
            )
        verdicts = {}
        for number, (evidence, silence, paused) in left_open.items():
            evidence.agent_is_idle = self._is_quiet()
            stalled_for = silence if silence >= stall else None
            verdicts[number] = (
                in_pause(timed_out=timed_out) if paused else after_hang_up(evidence, stalled_for, baseline)
            )
        return verdicts

    @property
    def lost_seconds(self) -> float:
        """The agent's time that the server took and that stopping the clock did not give back."""
        stalls = [each.silence for each in self._hang_ups.values() if each.silence >= self._stall_seconds()]
        return max(0, self._holds.seconds - self.model.retry_seconds) + sum(stalls)

    def _stall_seconds(self) -> float:
        return min(_WATCH_LATEST, max(_SHORTEST_STALL, _STALL_FACTOR * self._usual_silence))


def identity(request: Request) -> int:
    """A number that is the same when the very same request is sent again."""
    return hash(tuple(part.digest for part in (*request.fields.values(), *(request.history or ()))))


def _recorded(
    probe: Probe, call: Outgoing, reply: Completion | None, fault: Fault | None, seconds: float
) -> Experiment:
    return Experiment(
        kind=probe,
        request_bytes=call.request.size,
        passed=reply is not None,
        status=fault.status if fault else 200,
        message=fault.message[:500] if fault else "",
        seconds=round(seconds, 3),
        input_tokens=reply.ending.input_tokens if reply else None,
        output_tokens=reply.ending.output_tokens if reply else None,
    )
