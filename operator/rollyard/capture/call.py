"""One model call from top to bottom: admit it, rewrite it, ask the server, answer the agent, record it."""

import dataclasses
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import Protocol

import msgspec

from rollyard.capture.blame import Blame, Owner
from rollyard.capture.body import BadRequest
from rollyard.capture.faults import Fault, FaultKind
from rollyard.capture.incidents import Incident
from rollyard.capture.outgoing import Completion, Outgoing
from rollyard.capture.state import CaptureState
from rollyard.capture.upstream import Unanswered, Upstream, identity
from rollyard.dialects import CHAT, MESSAGES
from rollyard.dialects.base import Dialect
from rollyard.dialects.offline import offline
from rollyard.dialects.request import Request
from rollyard.dialects.translation.bridge import Untranslatable
from rollyard.dialects.translation.translator import Translation, Translator
from rollyard.dialects.values import as_text
from rollyard.formats.outcomes import DoubtReason, Outcome
from rollyard.record import calls
from rollyard.record.writer import Exchange

# The first that is present names the session. A parent header marks a sub-agent.
_SESSION_HEADERS = ("x-claude-code-agent-id", "thread-id", "x-session-id", "session-id", "session_id")
_PARENT_HEADERS = ("x-parent-session-id", "x-codex-parent-thread-id")
# Clients know an overflow by one phrase or the other.
_OVERFLOW = "the input exceeds the context window, and this model's maximum context length is too short"

CountTokens = Callable[[Outgoing], Awaitable[int]]


class AgentConnection(Protocol):
    """Where a call's answer goes. Each method says whether the agent was still there to take it."""

    async def reply(self, body: bytes) -> bool: ...

    async def error(self, fault: Fault) -> bool: ...


class CallHandler:
    """Serves the calls of one agent."""

    def __init__(self, agent: str, upstream: Upstream, state: CaptureState, count: CountTokens) -> None:
        self._agent = agent
        self._upstream = upstream
        self._state = state
        self._count = count
        self._translator = Translator()
        # An error that came too late for a status. The client's retry of that request gets it at once.
        self._late_error: dict[int, Unanswered] = {}

    async def serve(
        self, dialect: Dialect, request: Request, headers: Mapping[str, str], agent: AgentConnection
    ) -> None:
        """Raises BadRequest for a request that is no call."""
        state = self._state
        facts = calls.Facts(
            number=0,
            dialect=dialect.name,
            agent=self._agent,
            model=self._upstream.model.name,
            step=state.step,
            session=_header(headers, _SESSION_HEADERS),
            parent_session=_header(headers, _PARENT_HEADERS),
            started_at=time.time(),
        )
        exchange = Exchange(facts, request)
        state.pins.apply(dialect, exchange)
        if not state.capture.network:
            exchange.pinned, facts.removed = offline(dialect, exchange.pinned or request)
        call, translation = self._outgoing(dialect, exchange.pinned or request, headers)
        facts.number, exchange.translated = state.admit(), translation.request if translation else None
        exchange.overrides = call.overrides
        blame: Blame | None = None
        try:
            late = self._late_error.pop(identity(request), None) if self._late_error else None
            result = late or await self._upstream.ask(call, facts)
            facts.seconds = time.time() - facts.started_at
            if isinstance(result, Completion):
                result = _translated(result, translation, exchange) if translation else result
                facts.delivered = await agent.reply(self._take_reply(dialect, exchange, result))
            else:
                blame = result.blame
                facts.delivered = await self._pass_on(dialect, exchange, result, agent)
        finally:
            facts.seconds = facts.seconds or time.time() - facts.started_at
            state.record(dialect, exchange, blame)

    async def count_tokens(self, request: Request, headers: Mapping[str, str]) -> int:
        """The size of a prompt in Messages, which is no call. Raises BadRequest if the server cannot tell."""
        request = request if self._state.capture.network else offline(MESSAGES, request)[0]
        try:
            return await self._count(self._outgoing(MESSAGES, request, headers)[0])
        except (BadRequest, Fault) as error:  # on which clients estimate
            raise BadRequest(404, f"tokens cannot be counted: {error}") from None

    async def conclude(self, *, timed_out: bool) -> None:
        """Judges what could not be judged while the agent ran: calls left open, and time that it lost."""
        incidents = self._state.incidents
        unresolved = [each.call for each in incidents.standing if each.call]
        for number, blame in (await self._upstream.judge_hang_ups(unresolved, timed_out=timed_out)).items():
            incidents.revise(number, blame)
        if timed_out and (lost := self._upstream.lost_seconds) >= 1:
            message = (
                f"the agent ran out of time after the model server had cost it {lost:.0f}s that were not "
                "given back. Look in the server's log, and raise model.retryFor"
            )
            incidents.add(
                Incident(None, None, Blame(Owner.NOBODY, message, reason=DoubtReason.MODEL_STALLED), 0)
            )

    def _outgoing(
        self, dialect: Dialect, request: Request, headers: Mapping[str, str]
    ) -> tuple[Outgoing, Translation | None]:
        """Engines give token ids only for Chat Completions, so Tokens mode translates the other dialects."""
        if self._upstream.engine and dialect is not CHAT:
            try:
                translation = self._translator.translate(dialect, request)
            except Untranslatable as error:
                raise _refusal(
                    f"translates {dialect.title} to {CHAT.title}, which cannot carry {error}"
                ) from None
            return self._upstream.prepare(CHAT, translation.request, {}), translation
        if self._upstream.engine and request.field("n") not in (None, 1):
            raise _refusal("records one choice a call, and the agent sent another n than 1")
        return self._upstream.prepare(dialect, request, headers), None

    def _take_reply(self, dialect: Dialect, exchange: Exchange, reply: Completion) -> bytes:
        """Notes the reply, and returns it in the form that the agent asked for."""
        facts, ending, request = exchange.facts, reply.ending, exchange.request
        exchange.reply, exchange.sampled = reply.data, reply.sampled
        facts.ending, facts.status, facts.stop_reason = calls.ANSWERED, 200, ending.stop_reason
        facts.input_tokens, facts.output_tokens = ending.input_tokens, ending.output_tokens
        facts.cached_tokens, facts.weight_versions = ending.cached_tokens, list(reply.weight_versions)
        facts.served_model = as_text(reply.body.get("model"))[:256] or None
        self._state.warn(reply.warnings)
        self._state.budget.charge(ending, request, reply.body)
        return dialect.render(reply.body, request, reply.stream) if request.streamed else reply.data

    async def _pass_on(
        self, dialect: Dialect, exchange: Exchange, result: Unanswered, agent: AgentConnection
    ) -> bool:
        """Notes the error, and hands it to the agent. An overflow goes in words that the agent knows."""
        facts, fault, overflow = exchange.facts, result.fault, result.blame.owner is Owner.CONTEXT
        if exchange.translated:  # the agent gets the message in its own dialect's error
            exchange.untranslated_reply = fault.body
            fault = Fault(fault.kind, fault.message, fault.status)
        facts.ending, facts.status = calls.OVERFLOW if overflow else calls.ERROR, fault.status
        exchange.reply = fault.body or msgspec.json.encode(dialect.error(fault.status, fault.message))
        if overflow and self._state.capture.on_overflow == "LengthStop":
            empty = dialect.length_stop(facts.model, f"rollyard-{facts.number}")
            return await agent.reply(dialect.render(empty, exchange.request))
        if overflow and fault.kind is not FaultKind.OVERFLOW:
            fault = Fault(FaultKind.OVERFLOW, f"{_OVERFLOW}: {fault.message}", 400)
        elif not overflow and fault.kind is FaultKind.OVERFLOW:  # no summary would help
            fault = Fault(FaultKind.REFUSED, fault.message, fault.status, fault.body)
        if not (delivered := await agent.error(fault)):
            self._late_error = {identity(exchange.request): result}
        return delivered


def _refusal(why: str) -> BadRequest:
    message = f"capture.mode Tokens {why}"
    advice = "set the agent up without that, or use capture.mode Text"
    return BadRequest(
        400, message, Blame(Owner.SERVER_OR_PROVOKED, f"{message}: {advice}", Outcome.CAPTURE_FAILED)
    )


def _translated(reply: Completion, translation: Translation, exchange: Exchange) -> Completion:
    """The reply in the agent's dialect. The exchange keeps the engine's own."""
    exchange.untranslated_reply, body = reply.data, translation.reply(reply.body, reply.ending)
    return dataclasses.replace(reply, body=body, data=msgspec.json.encode(body), stream=None)


def _header(headers: Mapping[str, str], names: tuple[str, ...]) -> str | None:
    value = next((headers[name] for name in names if headers.get(name)), None)
    return value and value[:128].encode("ascii", "replace").decode()
