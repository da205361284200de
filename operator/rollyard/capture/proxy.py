"""The HTTP server on loopback through which the agent reaches its model. `call` serves what it reads."""

import asyncio
import logging
from typing import Any

from aiohttp import web

from rollyard.capture import limits
from rollyard.capture.blame import Blame, Owner
from rollyard.capture.body import BadRequest, over_limit, read_request
from rollyard.capture.call import CallHandler
from rollyard.capture.reply_writer import ReplyWriter
from rollyard.capture.state import CaptureState
from rollyard.dialects import CHAT, DIALECTS, MESSAGES
from rollyard.dialects.base import Dialect
from rollyard.formats.outcomes import Outcome
from rollyard.formats.pod import PROXY_HOST

log = logging.getLogger(__name__)

_BODY_TIMEOUT = 60
_ROUTES = {f"{root}/{dialect.path}": dialect for dialect in DIALECTS.values() for root in ("/v1", "")}
_COUNTING = {f"{root}/{MESSAGES.path}/count_tokens": MESSAGES for root in ("/v1", "")}


class Proxy:
    """`pace` is the seconds before a waiting agent gets its first keep-alive."""

    def __init__(self, model: str, handler: CallHandler, state: CaptureState, pace: float) -> None:
        self._model = model
        self._handler = handler
        self._state = state
        self._pace = pace
        self._tasks: set[asyncio.Task[Any]] = set()
        self._bytes = 0
        self._listener: asyncio.Server | None = None
        # The agent controls what aiohttp would log about malformed HTTP, and how often.
        quiet = logging.Logger("rollyard.capture.http", logging.CRITICAL)
        self._web = web.Server(
            self._handle,
            handler_cancellation=True,
            access_log=None,
            logger=quiet,
            auto_decompress=False,
            max_headers=64,
            read_bufsize=1 << 16,
        )

    async def start(self, port: int) -> int:
        loop = asyncio.get_running_loop()
        self._listener = await loop.create_server(self._accept, PROXY_HOST, port, backlog=limits.CONNECTIONS)
        return int(self._listener.sockets[0].getsockname()[1])

    async def stop(self) -> None:
        if self._listener:
            self._listener.close()
        for connection in self._web.connections:
            connection.force_close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _accept(self) -> asyncio.Protocol:
        if len(self._web.connections) < limits.CONNECTIONS:
            return self._web()
        self._state.refused(over_limit(429, f"at most {limits.CONNECTIONS} connections may be open"))
        return _Closing()

    async def _handle(self, http: web.BaseRequest) -> web.StreamResponse:
        if http.method == "GET" and http.path in ("/v1/models", "/models"):
            model = {"id": self._model, "object": "model", "created": 0, "owned_by": "rollyard"}
            return web.json_response({"object": "list", "data": [model]})
        dialect = (_ROUTES | _COUNTING).get(http.path) if http.method == "POST" else None
        task = asyncio.current_task()
        try:
            if dialect is None or task is None:
                served = ", ".join(f"/v1/{each.path}" for each in DIALECTS.values())
                asked = f"{http.method[:10]} {http.raw_path.partition('?')[0][:100]!a}"
                raise BadRequest(404, f"there is no {asked}, only POST {served}")
            if not (self._listener and self._listener.is_serving()):
                raise BadRequest(403, "this rollout takes no more calls: it has ended")
            if len(self._tasks) >= limits.CONCURRENT_CALLS:
                raise over_limit(429, f"at most {limits.CONCURRENT_CALLS} calls may be in flight")
            self._tasks.add(task)
            return await self._serve(http, dialect)
        except BadRequest as refusal:
            self._state.refused(refusal)
            error = (dialect or CHAT).error(refusal.status, str(refusal))
            headers = {"Retry-After": "1"} if refusal.status == 429 else {}
            return web.json_response(error, status=refusal.status, headers=headers)
        except Exception as error:
            log.exception("the proxy failed on a call")
            message = f"the proxy failed on a call with {type(error).__name__}: report it, with the pod's log"
            self._state.end_with(Blame(Owner.SERVER_OR_PROVOKED, message, Outcome.CAPTURE_FAILED))
            raise
        finally:
            self._tasks.discard(task)

    async def _serve(self, http: web.BaseRequest, dialect: Dialect) -> web.StreamResponse:
        body = await self._read(http)
        try:
            request = read_request(body, dialect.history_field, self._state.journal.knows)
            if http.path in _COUNTING:
                return web.json_response(
                    {"input_tokens": await self._handler.count_tokens(request, http.headers)}
                )
            with ReplyWriter(http, dialect, self._pace, streamed=request.streamed) as writer:
                await self._handler.serve(dialect, request, http.headers, writer)
            return writer.response
        finally:
            self._bytes -= len(body)

    async def _read(self, http: web.BaseRequest) -> bytes:
        """The request's body, which counts as in flight from here on."""
        if http.headers.get("Content-Encoding", "identity") != "identity":
            raise over_limit(415, "a request may not be compressed")
        too_large = f"a request may have {limits.BODY_BYTES // limits.MIB} MiB"
        if (http.content_length or 0) > limits.BODY_BYTES:
            raise over_limit(413, too_large)
        if http.headers.get("Expect", "").lower() == "100-continue" and http.transport:
            http.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        chunks, size = [], 0
        try:
            async with asyncio.timeout(_BODY_TIMEOUT):
                async for chunk in http.content.iter_any():
                    chunks.append(chunk)
                    size += len(chunk)
                    self._bytes += len(chunk)
                    if size > limits.BODY_BYTES:
                        raise over_limit(413, too_large)
                    if self._bytes > limits.BYTES_IN_FLIGHT:
                        raise over_limit(
                            429, f"{limits.BYTES_IN_FLIGHT // limits.MIB} MiB of requests may be in flight"
                        )
            size = 0
            return b"".join(chunks)
        except (TimeoutError, web.RequestPayloadError) as error:
            raise BadRequest(400, "the request's body did not arrive whole") from error
        finally:
            chunks.clear()
            self._bytes -= size


class _Closing(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        transport.close()
