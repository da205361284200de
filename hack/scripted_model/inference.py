"""Answers a model call: checks it, injects the script's faults, and replays the next step."""

import asyncio
import logging
import time
from types import ModuleType

import msgspec
from aiohttp import web

from . import engines, errors, tokens
from .conversation import Json, Reply
from .replies import reply_to
from .script import Fault, Script
from .session import Exchange, Session

log = logging.getLogger("scripted-model")


class Call:
    def __init__(self, request: web.Request, session: Session, dialect: ModuleType, data: bytes) -> None:
        self.request, self.session, self.dialect = request, session, dialect
        self.body: Json = msgspec.json.decode(data, type=dict)
        self.conversation = dialect.read(self.body)
        given = engines.given_ids(session.script, self.body)
        self.prompt_ids = given or tokens.encode(tokens.prompt_text(self.conversation))
        session.requests += 1
        self.entry = Exchange(
            number=session.requests,
            time=time.time(),
            path=request.path_qs,
            headers={name.lower(): value for name, value in request.headers.items()},
            body=msgspec.Raw(data),
        )

    @property
    def script(self) -> Script:
        return self.session.script

    async def answer(self) -> web.StreamResponse:
        entry = self.entry
        self.session.log.append(entry)
        self.session.in_flight += 1
        try:
            response = self._refusal()
            if response is None:
                response = await self._perform()
            entry.status = None if entry.fault in ("drop", "cut") else response.status
            return response
        finally:
            self.session.in_flight -= 1
            facts = (entry.path, entry.number, entry.lane, entry.step, entry.fault, entry.status)
            log.info("%s #%d lane=%s step=%s fault=%s status=%s", *facts)

    def _refusal(self) -> web.Response | None:
        headers, script = self.entry.headers, self.script
        key = headers.get("x-api-key") or headers.get("authorization", "").removeprefix("Bearer ")
        if script.key is not None and key != script.key:
            return self._error(Fault(status=401, message=f"Incorrect API key provided: {key}"))
        if script.model is not None and (model := self.body.get("model")) != script.model:
            return self._error(Fault(status=404, message=f"The model `{model}` does not exist."))
        if reason := engines.refusal(script, self.body):
            return self._error(Fault(status=400, message=reason))
        return None

    async def _perform(self) -> web.StreamResponse:
        entry, window = self.entry, self.script.context_window
        fault = self.session.fault_for(entry.number, self.conversation, len(self.prompt_ids))
        if fault is None and window is not None and len(self.prompt_ids) > window:
            fault = Fault(kind="overflow")
        step = self.script.steps[0]  # only the faults that spoil a reply use it
        if fault is None:
            entry.lane, entry.step, step = self.session.next_step(self.conversation)
            if step.hold:
                await self.session.released.wait()
            await asyncio.sleep(step.delay)
            await self.session.running.wait()
            fault = step.fault
        reply = reply_to(self.conversation, step, self.prompt_ids, entry.number)
        if fault is not None:
            entry.fault = fault.kind
            return await self._fail(fault, reply)
        entry.reply = reply
        return await self._send(self._pieces(reply))

    async def _fail(self, fault: Fault, reply: Reply) -> web.StreamResponse:
        if fault.kind == "status":
            return self._error(fault)
        if fault.kind in ("overflow", "stream_overflow"):
            return await self._overflow(fault)
        if fault.kind == "abort":
            reply.finish = fault.finish
            return await self._send(self._pieces(reply))
        if fault.kind == "hang":
            await asyncio.Future()
        if fault.kind == "cut":
            data = b"".join(self._pieces(reply))
            response = await self._open()
            await response.write(data[: len(data) // 2])
        if self.request.transport:
            self.request.transport.close()
        return web.Response()

    async def _overflow(self, fault: Fault) -> web.StreamResponse:
        prompt = len(self.prompt_ids)
        window = self.script.context_window or prompt - 1
        body = errors.overflow_body(fault.shape or self.script.engine, prompt, window)
        if fault.kind == "stream_overflow" and self.body.get("stream"):
            return await self._send([_event(self.dialect.stream_error(body))])
        return web.json_response(body, status=400)

    def _error(self, fault: Fault) -> web.Response:
        body = errors.error_body(fault.shape or self.script.engine, fault.status, fault.message)
        headers = {} if fault.retry_after is None else {"Retry-After": str(fault.retry_after)}
        return web.json_response(body, status=fault.status, headers=headers)

    def _pieces(self, reply: Reply) -> list[bytes]:
        if self.body.get("stream"):
            return [_event(event) for event in self.dialect.stream(self.script, self.body, reply)]
        return [msgspec.json.encode(self.dialect.whole(self.script, self.body, reply))]

    async def _open(self) -> web.StreamResponse:
        kind = "text/event-stream" if self.body.get("stream") else "application/json"
        response = web.StreamResponse(headers={"Content-Type": kind})
        await response.prepare(self.request)
        return response

    async def _send(self, pieces: list[bytes]) -> web.StreamResponse:
        response = await self._open()
        for piece in pieces:
            await response.write(piece)
        return response


def _event(event: Json | str) -> bytes:
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n".encode() if "type" in event else b""
    return name + b"data: " + msgspec.json.encode(event) + b"\n\n"
