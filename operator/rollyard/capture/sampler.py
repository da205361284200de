"""One try of a call in Tokens mode: splice its prompt, have the engine sample, and check what it says."""

import asyncio
import contextlib
import dataclasses
import functools
import logging
from collections.abc import Iterator

from msgspec.structs import replace

from rollyard.capture import limits
from rollyard.capture.echoes import Echoes, PastCall, said, spelling
from rollyard.capture.engines.base import EngineCall, EngineTokens, TokenEngine
from rollyard.capture.engines.ids import IdCounter, as_ids
from rollyard.capture.faults import Fault, FaultKind
from rollyard.capture.outgoing import Completion
from rollyard.capture.splice import Splice, SpliceCause, SpliceDoubt, Splicer
from rollyard.capture.weights import WeightVersions, whole_spans
from rollyard.dialects import CHAT
from rollyard.dialects.errors import ServerError
from rollyard.dialects.replies import CutReply, ReplyReader
from rollyard.dialects.values import objects
from rollyard.formats.capture import Continuation
from rollyard.record.calls import UNKNOWN_VERSION
from rollyard.record.writer import Sampled

log = logging.getLogger(__name__)

_NO_SUCH_ROUTE = (404, 405, 501)
_PROBE_TIMEOUT = 60
_LOGGED_DOUBTS = 20
_ENOUGH_FAILURES = 3


class Sampler:
    """The engine over one attempt."""

    def __init__(self, engine: TokenEngine, continuation: Continuation) -> None:
        self._engine = engine
        self._echoes = None if continuation == "Rerender" else Echoes()
        self._splicer = Splicer(keep_reasoning=continuation == "SpliceAll")
        self._counter = IdCounter()
        self._versions = WeightVersions(engine)
        self._lasting: SpliceCause | None = None  # why this server can splice nothing
        self._follows: dict[bool, bool] = {}  # whether logprobs allow for the sampling, by `constrained`
        self._doubts = 0

    async def probe(self, call: EngineCall) -> Completion:
        """For an experiment, which no later call goes on from."""
        return (await self._complete(call, None))[0]

    async def sample(self, call: EngineCall) -> Completion:
        """Raises as a reply's reader does, or a Fault."""
        past, splice, cause = await self._plan(call)
        call = dataclasses.replace(call, known_ids=splice.rendered) if splice else call
        before = await self._versions.before(call.fetch)
        spliced = splice is not None and splice.prompt != splice.rendered
        ids = splice.prompt if splice and spliced else await self._plain_ids(call, splice)
        try:
            done, found, sampled = await self._complete(call, ids)
        except Fault as fault:
            if not (ids and _may_be_the_ids(fault, past)):
                raise
            splice, cause = None, SpliceCause.IDS_REFUSED if splice else cause
            done, found, sampled = await self._complete(call, None)
        if splice and sampled.prompt != splice.prompt:
            splice, cause = None, SpliceCause.IDS_IGNORED if ids else SpliceCause.RENDERINGS_DIFFER
            self._lasting = cause if ids else self._lasting
        if cause and (doubts := self._doubts + 1) <= _LOGGED_DOUBTS:
            self._doubts = doubts
            log.info("a prompt was not spliced: %s", cause)
        spans, done.spans_update = await self._versions.after(call.fetch, before, found, len(sampled.output))
        done.sampled = replace(
            sampled,
            weight_spans=whole_spans(spans, len(sampled.output)),
            sampling={
                name: value for name in self._engine.neutral if (value := call.field(name)) is not None
            },
            exact_logprobs=not found.forced and await self._exact_logprobs(call),
            spliced=spliced and splice is not None,
            not_spliced=cause,
        )
        done.warnings = list(self._warnings(call, done.sampled))
        self._remember(call, done, sampled, found, past, splice)
        return done

    async def count(self, call: EngineCall) -> int:
        """The tokens of a request's prompt, by the engine's own template."""
        return (await self._engine.render(call, call.messages)).count(b",")

    async def _plan(self, call: EngineCall) -> tuple[PastCall | None, Splice | None, SpliceCause | None]:
        """A failure to render costs only the splice. If the server is down, the next try starts afresh."""
        if not (self._echoes and (found := self._echoes.find(call))):
            return None, None, None
        past, echo = found
        if self._lasting or self._echoes.has_media(call):
            return past, None, self._lasting or SpliceCause.MEDIA
        if not self._engine.takes_ids(call):
            return past, None, SpliceCause.CONSTRAINED
        render = functools.partial(self._engine.render, dataclasses.replace(call, known_ids=past.rendered))
        try:
            return past, await self._splicer.splice(past, echo, call.request.history or [], render), None
        except SpliceDoubt as doubt:
            return past, None, doubt.cause
        except (Fault, ServerError, CutReply) as error:
            if isinstance(error, Fault) and error.status in _NO_SUCH_ROUTE:
                self._lasting = SpliceCause.RENDER_FAILED
            return past, None, SpliceCause.RENDER_FAILED

    async def _plain_ids(self, call: EngineCall, splice: Splice | None) -> bytes | None:
        """The template's own ids, for an engine that does better with them than with the messages."""
        engine = self._engine
        if not (self._echoes and engine.needs_ids(call) and engine.takes_ids(call)) or self._echoes.has_media(
            call
        ):
            return None
        return splice.prompt if splice else await engine.render(call, call.messages)

    async def _complete(
        self, call: EngineCall, ids: bytes | None
    ) -> tuple[Completion, EngineTokens, Sampled]:
        data, prompt = await self._engine.complete(call, ids)
        reader = ReplyReader(CHAT, limits.REPLY_BYTES)
        reader.feed(data)
        reply = reader.finish()
        choice = objects(reply.body["choices"])[0]
        found = self._engine.take(reply.body, choice)
        sampled = self._engine.check(prompt, self._counter.count(prompt or b""), found, reply.ending)
        if call.request.field("logprobs") is not True:
            choice["logprobs"] = None
        return Completion(reply.body, b"", reply.ending), found, sampled

    async def _exact_logprobs(self, call: EngineCall) -> bool:
        constrained = call.constrained
        if not (constrained or self._engine.shaping(call.field)):
            return True
        if constrained not in self._follows:
            with contextlib.suppress(TimeoutError):
                try:
                    async with asyncio.timeout(_PROBE_TIMEOUT):
                        self._follows[constrained] = await self._engine.logprobs_follow(call)
                except Fault as fault:
                    self._follows |= {} if fault.passing else {constrained: False}
        return self._follows.get(constrained, False)

    def _warnings(self, call: EngineCall, sampled: Sampled) -> Iterator[str]:
        engine = self._engine
        if engine.version_remedy and any(span.version == UNKNOWN_VERSION for span in sampled.weight_spans):
            fix = engine.version_remedy if self._versions.untold else "update the weights less often"
            yield f"the weight version of some sampled tokens is {UNKNOWN_VERSION}: {fix}"
        if self._follows.get(False) is False and (shaping := engine.shaping(call.field)):
            names = ", ".join(sorted(shaping))
            yield f"{engine.title}'s logprobs do not allow for {names}: {engine.logprobs_remedy}"
        if sampled.not_spliced and self._lasting:
            yield (
                f"{engine.title} took no spliced prompt ({self._lasting}), so a session may be several "
                "samples: upgrade it, and let any gateway pass /tokenize and the ids in a request"
            )

    def _remember(
        self,
        call: EngineCall,
        done: Completion,
        sampled: Sampled,
        found: EngineTokens,
        parent: PastCall | None,
        splice: Splice | None,
    ) -> None:
        if not (self._echoes and sampled.output):
            return
        history = call.request.history or []
        closed = done.ending.stop_reason in ("stop", "tool_calls") and not found.met_stop_string
        past = PastCall(
            size=len(history),
            spelling=spelling(history),
            reply=said(done.body),
            rendered=splice.rendered if splice else sampled.prompt,
            prompt=splice.prompt if splice else sampled.prompt,
            output=as_ids(sampled.output),
            closed=closed,
            first_size=parent.first_size if parent and splice else len(history),
            checked=splice is not None,
            parent=parent,
        )
        self._echoes.add(call, past)


def _may_be_the_ids(fault: Fault, past: PastCall | None) -> bool:
    """Whether to try without them. A passing error is waited out, so that it splits no sample."""
    if past:
        past.failures += fault.kind in (FaultKind.BROKEN, FaultKind.FULL)
    return (
        fault.refused
        or fault.kind is FaultKind.NO_TOKENS
        or (fault.kind is not FaultKind.BUSY and past is not None and past.failures >= _ENOUGH_FAILURES)
    )
