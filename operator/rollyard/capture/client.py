"""The HTTP client of the one model server that the proxy may talk to: a single try of a single request."""

import contextlib
import functools
from collections.abc import AsyncIterator, Callable, Iterator, Mapping

import aiohttp
import msgspec
from yarl import URL

from rollyard.capture import limits
from rollyard.capture.access import ModelSecrets, access_headers, laid_over
from rollyard.capture.engines import ENGINES
from rollyard.capture.engines.base import EngineCall
from rollyard.capture.faults import Fault, FaultKind, kind_of, retry_after
from rollyard.capture.outgoing import Completion, Outgoing
from rollyard.capture.sampler import Sampler
from rollyard.dialects import CHAT
from rollyard.dialects.base import Dialect
from rollyard.dialects.errors import ServerError, read_error
from rollyard.dialects.replies import CutReply, ReplyReader, ReplyTooLarge, read_object
from rollyard.dialects.values import count, mend, parse
from rollyard.formats.capture import ModelConfig
from rollyard.util.redaction import Redactor

_CONNECT_SECONDS = 10
_ERROR_BYTES = 256 << 10
_KEEP_ALIVES = (b":", b"event: ping", b"event: keepalive")
_KEEP_ALIVE_BYTES = 100


class ModelClient:
    """Holds the key. Nothing that it returns or raises does."""

    def __init__(
        self,
        model: ModelConfig,
        sampler: Sampler | None,
        *,
        secrets: ModelSecrets,
        redactor: Redactor,
        affinity: str,
    ) -> None:
        self._model = model
        self._sampler = sampler
        self._secrets = secrets
        self._redactor = redactor
        self._affinity = affinity
        self._session: aiohttp.ClientSession | None = None

    async def close(self) -> None:
        """Closes its connections. A later request opens new ones."""
        session, self._session = self._session, None
        if session:
            await session.close()

    async def send(self, call: Outgoing, heard: Callable[[], None]) -> Completion:
        """Raises a Fault for anything but a complete reply. Calls `heard` as each piece of one arrives."""
        with self._as_faults():
            if self._sampler:
                sample = self._sampler.probe if call.is_experiment else self._sampler.sample
                return self._redacted(await sample(self._for_engine(call)))
            dialect, reader = call.dialect, ReplyReader(call.dialect, limits.REPLY_BYTES)

            def take(chunk: bytes) -> None:
                if not _is_keep_alive(chunk):
                    heard()
                reader.feed(chunk)

            body = dialect.encode(call.request, call.overrides)
            await self._post(dialect.path, body, self._headers(dialect, call.headers), take)
            reply = reader.finish()
            return self._redacted(Completion(reply.body, b"", reply.ending, reply.stream))

    async def count_tokens(self, call: Outgoing) -> int:
        """The size of a request's prompt, as the server counts it. Raises a Fault."""
        with self._as_faults():
            if self._sampler:
                return await self._sampler.count(self._for_engine(call))
            removed = {name: None for name, value in call.overrides.items() if value is None}
            body = call.dialect.encode(call.request, removed | {"model": self._model.name})
            headers = self._headers(call.dialect, call.headers)
            answer = read_object(await self._fetch(headers, f"{call.dialect.path}/count_tokens", body))
        if tokens := count(answer, "input_tokens"):
            return tokens
        raise Fault(FaultKind.REFUSED, "the server gave no count")

    async def is_paused(self) -> bool | None:
        """Whether a trainer has paused the engine, or None if it does not tell. Raises a Fault."""
        engine = ENGINES.get(self._model.engine)
        with self._as_faults():
            return (
                await engine.is_paused(functools.partial(self._fetch, self._headers(CHAT, {})))
                if engine
                else None
            )

    async def get(self, path: str, dialect: Dialect) -> bytes:
        """What the server says of itself at a path, such as `models`. Raises a Fault."""
        with self._as_faults():
            return await self._fetch(self._headers(dialect, {}), path, None)

    def _for_engine(self, call: Outgoing) -> EngineCall:
        fetch = functools.partial(self._fetch, self._headers(call.dialect, call.headers))
        return EngineCall(fetch, call.request, call.overrides)

    @contextlib.contextmanager
    def _as_faults(self) -> Iterator[None]:
        try:
            yield
        except ServerError as error:
            raise self._fault(error) from None
        except CutReply as cut:  # an engine aborts replies while it takes new weights
            kind = FaultKind.BUSY if cut.reason == "abort" else FaultKind.BROKEN
            raise Fault(kind, self._redactor.text(str(cut))) from None
        except ReplyTooLarge:
            message = f"a reply may have {limits.REPLY_BYTES // limits.MIB} MiB"
            raise Fault(FaultKind.TOO_LARGE, message, 400) from None

    def _redacted(self, done: Completion) -> Completion:
        done.data = msgspec.json.encode(done.body)
        if self._redactor.data(done.data) == done.data:
            done.stream = done.stream and self._redactor.data(done.stream)
        else:  # the stream is dropped, since it may hold the key in pieces
            done.body, done.stream = self._redactor.value(done.body), None
            done.data = msgspec.json.encode(done.body)
        return done

    def _fault(self, error: ServerError, wait: float | None = None) -> Fault:
        clean = functools.partial(self._redactor.error, about_the_key=error.status == 401)
        body = error.body
        if body is not None and (cleaned := clean(parsed := parse(body))) != parsed:
            body = msgspec.json.encode(cleaned)
        elif body is not None:
            body = mend(body)
        return Fault(kind_of(error), clean(error.message), error.status, body, wait)

    def _headers(self, dialect: Dialect, passed: Mapping[str, str]) -> dict[str, str]:
        routing = dict.fromkeys(("X-Session-ID", "X-SMG-Routing-Key"), self._affinity)
        own = access_headers(self._model, self._secrets, dialect.key_header)
        headers = laid_over({**dialect.default_headers, **passed, **routing}, own)
        return headers | {"Content-Type": "application/json", "Accept-Encoding": "identity"}

    def _url(self, path: str) -> URL:
        base = URL(self._model.base_url)
        root = base.path.rstrip("/") or "/v1"
        whole = root.removesuffix("/v1") + path if path.startswith("/") else f"{root}/{path}"
        return base.with_path(whole, keep_query=True)

    async def _fetch(self, headers: Mapping[str, str], path: str, body: bytes | None) -> bytes:
        chunks: list[bytes] = []
        size = 0

        def take(chunk: bytes) -> None:
            nonlocal size
            chunks.append(chunk)
            if (size := size + len(chunk)) > limits.REPLY_BYTES:
                raise ReplyTooLarge

        await self._post(path, body, headers, take)
        return b"".join(chunks)

    async def _post(
        self, path: str, body: bytes | None, headers: Mapping[str, str], take: Callable[[bytes], None]
    ) -> None:
        self._session = self._session or _new_session(self._model, self._secrets)
        payload: bytes | AsyncIterator[memoryview] | None = body
        if body and len(body) > limits.MIB:
            payload, headers = _pieces(body), {**headers, "Content-Length": str(len(body))}
        try:
            async with self._session.request(
                "GET" if body is None else "POST",
                self._url(path),
                data=payload,
                headers=headers,
                allow_redirects=False,
            ) as response:
                await self._check(response)
                async for chunk in response.content.iter_any():
                    take(chunk)
        except aiohttp.ClientConnectorCertificateError as error:
            advice = "if a private authority signed it, set model.ca"
            raise Fault(FaultKind.REFUSED, f"{self._reason(error)}: {advice}") from None
        except ValueError as error:
            raise Fault(FaultKind.REFUSED, self._reason(error)) from None
        except aiohttp.ClientHttpProxyError as error:
            message = f"model.proxy answered HTTP {error.status} {self._redactor.text(error.message)}"
            if error.status < 500:
                raise Fault(FaultKind.REFUSED, f"{message}: check its rules and its authSecretRef") from None
            raise Fault(FaultKind.BUSY, message, 503) from None
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise Fault(FaultKind.BUSY, self._reason(error), 503) from None
        except (aiohttp.ClientError, OSError) as error:
            raise Fault(FaultKind.BROKEN, self._reason(error)) from None

    async def _check(self, response: aiohttp.ClientResponse) -> None:
        if 300 <= response.status < 400:
            raise Fault(FaultKind.REFUSED, f"HTTP {response.status}, and redirects are not followed")
        if response.status >= 400:
            data = b""
            while len(data) < _ERROR_BYTES and (chunk := await response.content.readany()):
                data += chunk
            error = read_error(self._redactor.data(data), response.status)
            if error.body is None:
                error.message = f"HTTP {response.status}: {error.message.strip() or response.reason}"
            raise self._fault(error, retry_after(response.headers.get("Retry-After", "")))
        if response.content_type == "text/html":
            raise Fault(FaultKind.REFUSED, "the server answered with a web page")

    def _reason(self, error: Exception) -> str:
        return self._redactor.text(str(error) or type(error).__name__)


def _new_session(model: ModelConfig, secrets: ModelSecrets) -> aiohttp.ClientSession:
    proxy = URL(model.proxy_url) if model.proxy_url else None
    if proxy and secrets.proxy_auth:
        user, _, password = secrets.proxy_auth.partition(":")
        proxy = proxy.with_user(user).with_password(password)
    return aiohttp.ClientSession(
        proxy=proxy,
        timeout=aiohttp.ClientTimeout(connect=_CONNECT_SECONDS),
        # Below uvicorn's 5 s, after which the server may close a connection just as it is reused.
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4, ssl=secrets.trust or True),
        cookie_jar=aiohttp.DummyCookieJar(),
        read_bufsize=limits.MIB,
    )


async def _pieces(body: bytes) -> AsyncIterator[memoryview]:
    """Written whole, a large body would be copied into the connection's buffer."""
    for start in range(0, len(body), limits.MIB):
        yield memoryview(body)[start : start + limits.MIB]


def _is_keep_alive(chunk: bytes) -> bool:
    """A gateway goes on sending these while the model behind it hangs."""
    return len(chunk) < _KEEP_ALIVE_BYTES and (chunk.isspace() or chunk.startswith(_KEEP_ALIVES))
