"""Keeps a waiting agent's connection alive, and then hands it a reply or an error that it understands."""

import asyncio
import contextlib

import msgspec
from aiohttp import web

from rollyard.capture.faults import Fault, FaultKind
from rollyard.dialects.base import Dialect
from rollyard.dialects.values import parse

_JSON = "application/json"
_EVENTS = "text/event-stream"


class ReplyWriter:
    """The first keep-alive commits status 200, so it waits `pace` seconds for a quick error."""

    def __init__(self, request: web.BaseRequest, dialect: Dialect, pace: float, *, streamed: bool) -> None:
        self.response = web.StreamResponse()
        self._request = request
        self._dialect = dialect
        self._pace = pace
        self._streamed = streamed
        self._beating: asyncio.Task[None] | None = None
        self._timer = asyncio.get_running_loop().call_later(pace, self._begin)

    def __enter__(self) -> "ReplyWriter":
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_beating()

    def _stop_beating(self) -> None:
        self._timer.cancel()
        if self._beating:
            self._beating.cancel()

    async def reply(self, body: bytes) -> bool:
        """Whether it was handed to a connection that the agent still held open."""
        return await self._finish(200, body, _EVENTS if self._streamed else _JSON)

    async def error(self, fault: Fault) -> bool:
        """False if it was too late for a status and the connection was dropped, on which clients retry."""
        dialect, overflow = self._dialect, fault.kind is FaultKind.OVERFLOW
        status = 400 if overflow else fault.status
        # Codex knows an overflow only as an event.
        if self._streamed and (self.response.prepared or (overflow and dialect.overflow_is_event)):
            return await self._finish(
                200, dialect.error_event(status, fault.message, overflow=overflow), _EVENTS
            )
        if self.response.prepared:
            self._stop_beating()
            if self._request.transport:
                self._request.transport.abort()
            return False
        body = fault.body
        if (
            body is None
            or parse(body) is None
            or (overflow and not (dialect.keeps_overflow_body and fault.status == 400))
        ):
            body = msgspec.json.encode(dialect.error(status, fault.message, overflow=overflow))
        await self._finish(status, body, _JSON)
        return True

    async def _finish(self, status: int, body: bytes, content_type: str) -> bool:
        self._stop_beating()
        transport = self._request.transport
        if transport is None or transport.is_closing():
            return False
        try:
            if not self.response.prepared:
                self.response.set_status(status)
                self.response.content_type, self.response.content_length = content_type, len(body)
                await self.response.prepare(self._request)
            await self.response.write_eof(body)
        except ConnectionError:
            return False
        return True

    def _begin(self) -> None:
        self._beating = asyncio.create_task(self._beat())

    async def _beat(self) -> None:
        self.response.content_type = _EVENTS if self._streamed else _JSON
        with contextlib.suppress(ConnectionError):
            await self.response.prepare(self._request)
            while True:
                await self.response.write(self._dialect.keep_alive if self._streamed else b" ")
                await asyncio.sleep(self._pace / 3)
