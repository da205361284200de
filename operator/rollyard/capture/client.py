"""The one model server that the proxy may talk to: a single try of a single call."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from io import BytesIO

import aiohttp
from yarl import URL

from rollyard.capture import limits
from rollyard.capture.engines import ENGINES
from rollyard.capture.faults import Fault, FaultKind, read_error
from rollyard.capture.overrides import overrides_for
from rollyard.dialects.base import Dialect, Ending
from rollyard.dialects.errors import ServerError
from rollyard.dialects.replies import CutReply, ReplyReader
from rollyard.dialects.request import Request
from rollyard.dialects.values import Json, objects
from rollyard.formats.capture import ModelConfig
from rollyard.record.writer import Sampled
from rollyard.util.redaction import Redactor

_CONNECT_SECONDS = 10
_SILENT_SECONDS = 30 * 60  # an unstreamed reply is silent until its last token
_PASSED_HEADERS = ("anthropic-version", "anthropic-beta", "openai-beta")


@dataclass
class Completion:
    body: Json
    ending: Ending
    stream: bytes | None = None  # as the server sent it
    sampled: Sampled | None = None
    weight_versions: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Outgoing:
    dialect: Dialect
    request: Request
    overrides: Json
    headers: Mapping[str, str]  # the agent's


class ModelClient:
    def __init__(self, model: ModelConfig, *, tokens: bool, key: str | None, affinity: str) -> None:
        self.model = model
        self.engine = ENGINES[model.engine] if tokens else None
        self._key = (key or "").strip()
        self._redactor = Redactor([key])
        self._error_redactor = Redactor([key], shortest=3)
        self._affinity = affinity
        self._client = aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(connect=_CONNECT_SECONDS, sock_read=_SILENT_SECONDS),
            # Below uvicorn's 5 s, after which the server may close a connection just as it is reused.
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4),
            cookie_jar=aiohttp.DummyCookieJar(),
            read_bufsize=limits.MIB,
        )

    async def close(self) -> None:
        await self._client.close()

    def prepare(self, dialect: Dialect, request: Request, headers: Mapping[str, str]) -> Outgoing:
        overrides = overrides_for(request, self.model, dialect)
        if self.engine:
            # Engines lose ids in streams, so the agent's stream is made from the whole reply.
            seed = overrides.get("seed", request.field("seed"))
            overrides |= self.engine.overrides(seed) | {"stream": False, "stream_options": None}
        elif request.field("stream") is True:
            overrides |= dialect.stream_overrides(request)
        return Outgoing(dialect, request, overrides, headers)

    async def ask(self, call: Outgoing) -> Completion:
        """Raises a Fault for anything but a complete reply."""
        dialect = call.dialect
        body = dialect.encode(call.request, call.overrides)
        post = functools.partial(self._post, headers=self._headers(call))
        reader = ReplyReader(dialect, limits.REPLY_BYTES)
        try:
            data, prompt = (
                await self.engine.complete(post, body)
                if self.engine
                else (await post(dialect.path, body), None)
            )
            reader.feed(data)
            read = reader.finish()
        except ServerError as error:
            raise read_error(error.status, self._error_redactor.data(error.body or b"")) from None
        except CutReply as cut:
            raise Fault(FaultKind.BUSY if cut.reason == "abort" else FaultKind.BROKEN, str(cut)) from None
        whole, ending = read.body, read.ending
        reply = Completion(whole, ending, read.stream and self._redactor.data(read.stream))
        if self.engine:
            choice = objects(whole["choices"])[0]
            found = self.engine.take(whole, choice)
            reply.sampled, reply.weight_versions = (
                self.engine.check(prompt, found, ending),
                found.weight_versions,
            )
            if call.request.field("logprobs") is not True:
                choice["logprobs"] = None
        if (clean := self._redactor.value(whole)) is not whole:
            reply.body, reply.stream = clean, None  # the stream may hold the key in pieces
        return reply

    def _headers(self, call: Outgoing) -> dict[str, str]:
        headers = dict(call.dialect.default_headers)
        for name in _PASSED_HEADERS:
            if (value := call.headers.get(name)) and value.isascii() and value.isprintable():
                headers[name] = value[:2048]
        if self._key and call.dialect.key_header:
            headers[call.dialect.key_header] = self._key
        if self._key and not (self.model.engine == "anthropic" and "x-api-key" in headers):
            headers["Authorization"] = f"Bearer {self._key}"
        routing = dict.fromkeys(("X-Session-ID", "X-SMG-Routing-Key"), self._affinity)
        return headers | routing | {"Content-Type": "application/json", "Accept-Encoding": "identity"}

    def _url(self, path: str) -> URL:
        base = URL(self.model.base_url)
        root = base.path.rstrip("/") or "/v1"
        whole = root.removesuffix("/v1") + path if path.startswith("/") else f"{root}/{path}"
        return base.with_path(whole, keep_query=True)

    async def _post(self, path: str, body: bytes, headers: dict[str, str]) -> bytes:
        try:
            url = self._url(path)
            payload = body if len(body) <= limits.MIB else BytesIO(body)  # which is sent in pieces
            async with self._client.post(
                url, data=payload, headers=headers, allow_redirects=False
            ) as response:
                data = await _read(response)
        except (aiohttp.ClientConnectorCertificateError, ValueError) as error:
            raise Fault(FaultKind.REFUSED, self._reason(error)) from None
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise Fault(FaultKind.BUSY, self._reason(error), 503) from None
        except (aiohttp.ClientError, OSError) as error:
            raise Fault(FaultKind.BROKEN, self._reason(error)) from None
        if 300 <= response.status < 400:
            raise Fault(FaultKind.REFUSED, f"HTTP {response.status}, and redirects are not followed")
        if response.status >= 400:
            fault = read_error(
                response.status, self._error_redactor.data(data)[: limits.MIB], response.headers
            )
            fault.message = fault.message.strip() or response.reason or "no message"
            raise fault
        if response.content_type == "text/html":
            raise Fault(FaultKind.REFUSED, "the server answered with a web page")
        return data

    def _reason(self, error: Exception) -> str:
        return self._error_redactor.text(str(error) or type(error).__name__)


async def _read(response: aiohttp.ClientResponse) -> bytes:
    chunks, size = [], 0
    async for chunk in response.content.iter_any():
        chunks.append(chunk)
        size += len(chunk)
        if size > limits.REPLY_BYTES:
            raise Fault(
                FaultKind.REQUEST, f"the reply is larger than {limits.REPLY_BYTES // limits.MIB} MiB", 400
            )
    return b"".join(chunks)
