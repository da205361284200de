"""Waits out a failing server, and tells its failures from those that a request provokes.

A model failure leaves a rollout unscored and stops the agent's clock, so an agent could profit from
causing one. Before such a verdict the proxy therefore sends a small request of its own. If the server
answers that, the fault lay in the agent's request: it gets the error, and its clock is put right.
But a model that never answered the agent cannot have provoked anything, so that rollout is not scored.
"""

import asyncio
import logging
import random
import re
import time

from rollyard.capture.client import Completion, ModelClient, Outgoing
from rollyard.capture.clock import Hold
from rollyard.capture.faults import GATEWAY_TIMEOUTS, Fault, FaultKind, names_a_server_flag
from rollyard.capture.state import CaptureState
from rollyard.dialects.base import Dialect
from rollyard.dialects.harmless import small_request
from rollyard.dialects.request import Request
from rollyard.formats.outcomes import Outcome
from rollyard.record.calls import Facts
from rollyard.util.durations import format_duration

log = logging.getLogger(__name__)

_FIRST_WAIT, _LONGEST_WAIT = 0.2, 8.0
_TRIES_BEFORE_PROBING = 4
_PROBES_TO_BLAME = 3  # in a row, each answered between two failures of the request
_PROBE_SECONDS = 60
_HUNG_SECONDS = 60
_SILENCE_BEFORE_PROBING = 300
_IF_NEVER_ANSWERED = {
    FaultKind.BROKEN: Outcome.MODEL_UNAVAILABLE,
    FaultKind.REFUSED: Outcome.MODEL_REJECTED,
}


class Upstream:
    def __init__(self, server: ModelClient, account: CaptureState) -> None:
        self._server = server
        self._account = account
        self._working: Dialect | None = None

    async def ask(self, call: Outgoing, facts: Facts) -> Completion:
        """Raises the Fault that the agent is to see."""
        account = self._account
        answers, began = account.answers, time.monotonic()
        hold: Hold | None = None
        earned, answered_probes = False, 0
        try:
            while True:
                began = time.monotonic()
                try:
                    reply = await self._try(call, facts.number)
                except Fault as error:
                    fault = error.with_traceback(None)
                else:
                    account.answers += 1
                    self._working, earned = call.dialect, True
                    return reply
                if fault.kind not in (FaultKind.BUSY, FaultKind.BROKEN):
                    account.resolve(facts.number)
                    await self._judge(fault, call.dialect)
                    raise fault
                hold = hold or account.holds.begin(began)
                facts.retries += 1
                spent = account.holds.seconds >= self._server.model.retry_seconds
                down = fault.kind is FaultKind.BUSY
                if not down and (spent or facts.retries >= _TRIES_BEFORE_PROBING):
                    down = await self._is_down(call.dialect)
                    answered_probes = 0 if down else answered_probes + 1
                if answered_probes >= _PROBES_TO_BLAME:
                    earned = False
                    account.resolve(facts.number)
                    raise fault
                if down:
                    earned = True
                    self._unavailable(fault, facts.number, answers, spent)
                await self._wait(fault, facts, hurry=answered_probes > 0)
                began = time.monotonic()
        except Fault as final:
            if final.kind in _IF_NEVER_ANSWERED and not account.answers:
                never = f"the model server answered a probe, but none of the agent's calls: {_told(final)}"
                account.doubt(facts.number, 0, _IF_NEVER_ANSWERED[final.kind], never)
            raise
        except asyncio.CancelledError:
            if not account.answers and time.monotonic() - began > _HUNG_SECONDS and hold is None:
                hung = f"the model server answered no call, and kept one for over {_HUNG_SECONDS}s"
                account.doubt(facts.number, 0, Outcome.MODEL_UNAVAILABLE, hung)
            began = time.monotonic()
            raise
        finally:
            if hold and earned:
                hold.end = began  # the try that ended the wait is the agent's own time
                facts.held_seconds = round(hold.seconds, 3)
            elif hold:
                account.holds.take_back(hold)

    async def _try(self, call: Outgoing, number: int) -> Completion:
        watch = asyncio.create_task(self._watch(call.dialect, number))
        try:
            return await self._server.ask(call)
        finally:
            watch.cancel()

    async def _watch(self, dialect: Dialect, number: int) -> None:
        """Tells a long reply from a server that has hung, which would otherwise end as an AgentTimeout."""
        while True:
            await asyncio.sleep(_SILENCE_BEFORE_PROBING)
            answers, probed = self._account.answers, await self._probe(dialect)
            if probed and probed.kind in (FaultKind.BUSY, FaultKind.BROKEN) and probed.status != 429:
                hung = f"the model server kept a call for over {_SILENCE_BEFORE_PROBING}s: {_told(probed)}"
                self._account.doubt(number, answers, Outcome.MODEL_UNAVAILABLE, hung)
            else:
                self._account.resolve(number)

    def _unavailable(self, fault: Fault, number: int, answers: int, spent: bool) -> None:
        last = _told(fault)
        if fault.status in GATEWAY_TIMEOUTS:
            last += ". If short calls work, raise the time limit of the gateway before the server"
        if not spent:
            gave_up = f"the agent ended while the model server was failing: {last}"
            self._account.doubt(number, answers, Outcome.MODEL_UNAVAILABLE, gave_up)
            return
        budget = format_duration(self._server.model.retry_seconds)
        self._account.fail(
            Outcome.MODEL_UNAVAILABLE,
            f"the model server was still failing after model.retryFor ({budget}): {last}",
        )
        raise fault

    async def _wait(self, fault: Fault, facts: Facts, *, hurry: bool) -> None:
        backoff = min(_LONGEST_WAIT, _FIRST_WAIT * 2 ** min(0 if hurry else facts.retries - 1, 10))
        seconds = max(fault.wait or 0, backoff * random.uniform(0.75, 1.25))
        seconds = max(0, min(seconds, self._server.model.retry_seconds - self._account.holds.seconds))
        if facts.retries <= 3 or facts.retries % 10 == 0:
            log.warning("call %d: %s; trying again in %.1fs", facts.number, _told(fault), seconds)
        await asyncio.sleep(seconds)

    async def _judge(self, fault: Fault, dialect: Dialect) -> None:
        """Ends the attempt if the fault is in the configuration and not in this request."""
        first = not self._account.answers
        if (
            fault.kind is FaultKind.NO_TOKENS
        ):  # an engine may lose ids only on tool calls, which no probe shows
            self._account.fail(Outcome.CAPTURE_FAILED, fault.message)
        elif fault.kind is FaultKind.REFUSED:
            if (first and fault.status == 401) or await self._also_fails(fault, dialect):
                self._reject(fault)
        elif fault.kind is FaultKind.REQUEST and first and await self._misconfigured(fault, dialect):
            self._reject(fault)

    async def _misconfigured(self, fault: Fault, dialect: Dialect) -> bool:
        """Some servers answer 400 to a wrong key, model or parameter. Then the probe gets the same words."""
        model = self._server.model
        if names_a_server_flag(fault.message):
            return True
        ours = [model.name, *model.sampling, *model.extra_body, "api key", "credit balance", "logprobs"]
        if not any(
            re.search(rf"(?<!\w){re.escape(word)}(?!\w)", fault.message, re.IGNORECASE) for word in ours
        ):
            return False
        probed = await self._probe(dialect)
        return probed is not None and probed.message == fault.message

    def _reject(self, fault: Fault) -> None:
        self._account.fail(
            Outcome.MODEL_REJECTED,
            f"the model server refused the configuration: {_told(fault)}. Check the agent's model: its "
            "baseURL, name, key and parameters",
        )

    async def _also_fails(self, fault: Fault, dialect: Dialect) -> bool:
        probed = await self._probe(dialect)
        return probed is not None and (probed.kind is fault.kind or not self._account.answers)

    async def _is_down(self, dialect: Dialect) -> bool:
        """A probe that is refused never reached the model, so it is no evidence against the agent."""
        probed = await self._probe(dialect)
        return probed is not None and probed.kind is not FaultKind.NO_TOKENS

    async def _probe(self, dialect: Dialect) -> Fault | None:
        dialect = self._working or dialect
        call = self._server.prepare(dialect, small_request(dialect, Request({}, None)), {})
        named = [name for name in dialect.output_limits if call.overrides.get(name)]
        call.overrides[(named or dialect.output_limits)[0]] = 16
        try:
            async with asyncio.timeout(_PROBE_SECONDS):
                await self._server.ask(call)
        except Fault as fault:
            return fault
        except TimeoutError:
            return Fault(FaultKind.BUSY, "the probe was not answered")
        return None


def _told(fault: Fault) -> str:
    return f"HTTP {fault.status}: {fault.describe()}" if fault.body else fault.describe()
