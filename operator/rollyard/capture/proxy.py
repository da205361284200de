"""The HTTP server on loopback through which the agent reaches its model."""

import asyncio
import logging
import time
from collections.abc import Mapping
from typing import Any

import msgspec
from aiohttp import web

from rollyard.capture import limits
from rollyard.capture.body import BadRequest, read_request
from rollyard.capture.client import Completion, ModelClient
from rollyard.capture.faults import Fault, FaultKind
from rollyard.capture.reply_writer import ReplyWriter
from rollyard.capture.state import CaptureState
from rollyard.capture.upstream import Upstream
from rollyard.dialects import CHAT, DIALECTS
from rollyard.dialects.base import Dialect
from rollyard.dialects.request import Request
from rollyard.dialects.values import as_text
from rollyard.formats.outcomes import Outcome
from rollyard.record import calls
from rollyard.record.writer import Exchange

log = logging.getLogger(__name__)

# The first that is present names the session. A parent header marks a sub-agent.
_SESSION_HEADERS = ("x-claude-code-agent-id", "thread-id", "x-session-id", "session-id", "session_id")
_PARENT_HEADERS = ("x-parent-session-id", "x-codex-parent-thread-id")
_LOGGED_REFUSALS = 20
_BODY_SECONDS = 60


class Proxy:
    def __init__(self, agent: str, server: ModelClient, account: CaptureState, pace: float) -> None:
        self._agent = agent
        self._server = server
        self._account = account
        self._pace = pace
        self._upstream = Upstream(server, account)
        self._routes = {f"{root}/{d.path}": d for d in DIALECTS.values() for root in ("/v1", "")}
        self._tasks: set[asyncio.Task[Any]] = set()
        self._bytes = 0
        self._refusals = 0
        self._undelivered: tuple[int, Fault] | None = None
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
        self._listener = await asyncio.get_running_loop().create_server(self._accept, "127.0.0.1", port)
        return int(self._listener.sockets[0].getsockname()[1])

    async def stop(self) -> None:
        if self._listener:
            self._listener.close()
        for connection in self._web.connections:
            connection.force_close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._server.close()

    def _accept(self) -> asyncio.Protocol:
        return self._web() if len(self._web.connections) < limits.CONNECTIONS else _HangUp()

    async def _handle(self, http: web.BaseRequest) -> web.StreamResponse:
        if http.method == "GET" and http.path in ("/v1/models", "/models"):
            model = {"id": self._server.model.name, "object": "model", "created": 0, "owned_by": "rollyard"}
            return web.json_response({"object": "list", "data": [model]})
        dialect = self._routes.get(http.path) if http.method == "POST" else None
        task = asyncio.current_task()
        try:
            if dialect is None or task is None:
                raise BadRequest(
                    404, f"the proxy serves only POST {', '.join('/v1/' + d.path for d in DIALECTS.values())}"
                )
            if len(self._tasks) >= limits.CONCURRENT_CALLS:
                raise BadRequest(429, f"at most {limits.CONCURRENT_CALLS} calls may be in flight")
            self._tasks.add(task)
            return await self._serve(http, dialect)
        except BadRequest as refusal:
            return self._refuse(dialect or CHAT, refusal)
        except Exception:
            log.exception("the proxy failed on a call")
            raise
        finally:
            self._tasks.discard(task)

    def _refuse(self, dialect: Dialect, refusal: BadRequest) -> web.Response:
        self._refusals += 1
        if self._refusals <= _LOGGED_REFUSALS:
            log.warning("refused a request with %d: %s", refusal.status, refusal)
        headers = {"Retry-After": "1"} if refusal.status == 429 else {}
        return web.json_response(
            dialect.error(refusal.status, str(refusal)), status=refusal.status, headers=headers
        )

    async def _serve(self, http: web.BaseRequest, dialect: Dialect) -> web.StreamResponse:
        if http.headers.get("Content-Encoding", "identity") != "identity":
            raise BadRequest(415, "the proxy takes no compressed requests")
        too_large = BadRequest(413, f"a request may have {limits.BODY_BYTES // limits.MIB} MiB")
        if (http.content_length or 0) > limits.BODY_BYTES:
            raise too_large
        if http.headers.get("Expect", "").lower() == "100-continue" and http.transport:
            http.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        chunks, size = [], 0
        try:
            async with asyncio.timeout(_BODY_SECONDS):
                async for chunk in http.content.iter_any():
                    chunks.append(chunk)
                    size += len(chunk)
                    self._bytes += len(chunk)
                    if size > limits.BODY_BYTES:
                        raise too_large
                    if self._bytes > limits.BYTES_IN_FLIGHT:
                        raise BadRequest(429, "too many bytes of requests are in flight")
            body = b"".join(chunks)
            chunks.clear()
            return await self._call(http, dialect, body)
        except (TimeoutError, web.RequestPayloadError) as error:
            raise BadRequest(400, "the request's body did not arrive whole") from error
        finally:
            chunks.clear()
            self._bytes -= size

    async def _call(self, http: web.BaseRequest, dialect: Dialect, body: bytes) -> web.StreamResponse:
        account = self._account
        request = read_request(body, dialect.history_field, account.journal.knows)
        self._check(dialect, request)
        closed = account.halted.is_set() or not (self._listener and self._listener.is_serving())
        number = None if closed else account.admit()
        if number is None:
            raise BadRequest(
                403, f"this rollout takes no more calls: {account.budget_exceeded or 'it has ended'}"
            )
        facts = calls.Facts(
            number=number,
            dialect=dialect.name,
            agent=self._agent,
            model=self._server.model.name,
            session=_header(http.headers, _SESSION_HEADERS),
            parent_session=_header(http.headers, _PARENT_HEADERS),
            started_at=time.time(),
        )
        exchange = Exchange(facts, request)
        account.pins.apply(dialect, exchange)
        call = self._server.prepare(dialect, exchange.pinned or request, http.headers)
        exchange.overrides = call.overrides
        delivery = ReplyWriter(http, dialect, self._pace, streamed=request.field("stream") is True)
        reply: Completion | None = None
        recorded: bytes | None = None
        try:
            if self._undelivered and self._undelivered[0] == hash(body):
                fault, self._undelivered = self._undelivered[1], None
                raise fault
            reply = await self._upstream.ask(call, facts)
            recorded = msgspec.json.encode(reply.body)
            _note_reply(facts, reply)
            facts.seconds = time.time() - facts.started_at
            facts.delivered = await delivery.reply(dialect.render(reply.body, request, reply.stream))
        except Fault as fault:
            recorded = _note_fault(facts, dialect, fault)
            if fault.kind is FaultKind.OVERFLOW and account.capture.on_overflow == "LengthStop":
                empty = dialect.length_stop(facts.model, f"rollyard-{number}")
                facts.delivered = await delivery.reply(dialect.render(empty, request))
            else:
                facts.delivered = await delivery.error(fault)
                self._undelivered = None if facts.delivered else (hash(body), fault.with_traceback(None))
        finally:
            delivery.cancel()
            facts.seconds = facts.seconds or time.time() - facts.started_at
            exchange.reply, exchange.sampled = recorded, reply.sampled if reply else None
            account.record(exchange)
        return delivery.response

    def _check(self, dialect: Dialect, request: Request) -> None:
        if not self._server.engine:
            return
        if dialect is not CHAT:
            message = f"capture.mode Tokens needs Chat Completions, and the agent speaks {dialect.title}"
            self._account.doubt(0, 0, Outcome.CAPTURE_FAILED, f"{message}: use capture.mode Text")
            raise BadRequest(400, message)
        if request.field("n") not in (None, 1):
            raise BadRequest(400, "capture.mode Tokens records one choice a call: send n: 1")


class _HangUp(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        transport.close()


def _header(headers: Mapping[str, str], names: tuple[str, ...]) -> str | None:
    value = next((headers[name] for name in names if headers.get(name)), None)
    return value and value[:128].encode("ascii", "replace").decode()


def _note_reply(facts: calls.Facts, reply: Completion) -> None:
    ending = reply.ending
    facts.ending, facts.status, facts.stop_reason = calls.ANSWERED, 200, ending.stop_reason
    facts.input_tokens, facts.output_tokens = ending.input_tokens, ending.output_tokens
    facts.cached_tokens, facts.weight_versions = ending.cached_tokens, reply.weight_versions
    facts.served_model = as_text(reply.body.get("model"))[:256] or None


def _note_fault(facts: calls.Facts, dialect: Dialect, fault: Fault) -> bytes:
    """Returns the error as the journal keeps it."""
    facts.ending, facts.status = (
        calls.OVERFLOW if fault.kind is FaultKind.OVERFLOW else calls.ERROR,
        fault.status,
    )
    return fault.body or msgspec.json.encode(dialect.error(fault.status, fault.message))
