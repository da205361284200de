"""Asks an OpenAI-compatible server for a solution. It is handed an instruction, and so can send no more."""

import asyncio
import contextlib
import email.utils
import itertools
import math
import time
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import httpx
import msgspec

from rollyard.curate.solve.script import SYSTEM_PROMPT, NoScript
from rollyard.util.errors import RollyardError
from rollyard.util.redaction import Redactor
from rollyard.util.retry import retry

MAX_REPLY_BYTES = 8 << 20
MAX_WAIT_SECONDS = 900  # a longer Retry-After is a spent quota, which a later run gets past
_PASSING = (408, 409, 429)  # and every 5xx
_REFUSALS = (401, 403, 404)


class ServerUnusable(RollyardError):
    """The server would fail every task alike, so the run stops."""


class _PassingFault(NoScript):
    """The same request may work in a while."""


class _Unreachable(_PassingFault):
    """No connection could be made."""


@dataclass(frozen=True)
class SolverSettings:
    """Which model to ask, and how."""

    name: str
    base_url: str
    api_key: str = field(default="", repr=False)
    max_completion_tokens: int = 32_768  # reasoning counts against it
    temperature: float | None = None
    extra_body: Mapping[str, Any] = field(default_factory=dict)
    concurrency: int = 8
    retries: int = 6
    timeout_seconds: float = 1800


class _ReplyPart(msgspec.Struct):
    text: str = ""


class _ReplyMessage(msgspec.Struct):
    content: str | list[_ReplyPart] | None = None
    refusal: str | None = None


class _ReplyChoice(msgspec.Struct):
    message: _ReplyMessage
    finish_reason: str | None = None


class _ReplyUsage(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Completion(msgspec.Struct):
    choices: list[_ReplyChoice]
    usage: _ReplyUsage | None = None


def retry_after(headers: Mapping[str, str], now: float) -> float | None:
    """Retry-After in seconds, whether it was given as those or as a date."""
    text = headers.get("retry-after", "")
    with contextlib.suppress(ValueError):
        return max(float(text), 0) if math.isfinite(float(text)) else None
    with contextlib.suppress(ValueError, OverflowError):
        if date := email.utils.parsedate_tz(text):
            return max(email.utils.mktime_tz(date) - now, 0)
    return None


class SolverModel:
    """Asks for solutions a few at a time, and counts their tokens."""

    def __init__(self, settings: SolverSettings, client: httpx.AsyncClient, url: httpx.URL) -> None:
        self.input_tokens = self.output_tokens = 0
        self._settings, self._client, self._url = settings, client, url
        self._slots = asyncio.Semaphore(settings.concurrency)
        self._paused_until = 0.0  # one Retry-After holds back every request, since they share the quota
        self._has_answered = False
        self._redactor = Redactor([settings.api_key])

    async def ask(self, instruction: str) -> str:
        settings = self._settings
        body = {
            "model": settings.name,
            "max_completion_tokens": settings.max_completion_tokens,
            **({} if settings.temperature is None else {"temperature": settings.temperature}),
            **settings.extra_body,
            "messages": [
                {"role": "system", "content": SYSTEM_PROMPT},
                {"role": "user", "content": instruction},
            ],
        }
        async with self._slots:
            return self._content(await self._post_with_retries(body))

    async def _post_with_retries(self, body: Mapping[str, Any]) -> bytes:
        tries = itertools.count()
        try:
            return await retry(
                lambda: self._try(body, next(tries)),
                when=lambda error: isinstance(error, _PassingFault),
                seconds=math.inf,
                tries=self._settings.retries + 1,
                first_pause=1,
                longest_pause=60,
            )
        except _Unreachable as error:
            raise ServerUnusable(f"{error}; check --base-url") from error

    async def _try(self, body: Mapping[str, Any], tried: int) -> bytes:
        while (pause := self._paused_until - time.monotonic()) > 0:
            await asyncio.sleep(pause)
        try:
            response, data = await self._post(body)
        except (httpx.RequestError, TimeoutError) as error:
            problem = (
                f"no answer from {self._url.netloc.decode()}: {self._quote(str(error) or 'it timed out')}"
            )
            if not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
                raise _PassingFault(problem) from error
            if tried and not self._has_answered:  # more likely a wrong address than an outage
                raise ServerUnusable(f"{problem}; check --base-url") from error
            raise _Unreachable(problem) from error
        if response.is_success:
            self._has_answered = True
            return data
        status = response.status_code
        problem = f"the server answered {status}: {self._quote(data)}"
        if (status in _REFUSALS or response.is_redirect) and not self._has_answered:
            raise ServerUnusable(
                f"{problem}; check the key, --model and --base-url, which usually ends in /v1"
            )
        if status < 500 and status not in _PASSING:
            raise NoScript(problem)
        wait = retry_after(response.headers, time.time()) or 0
        if wait > MAX_WAIT_SECONDS:
            raise ServerUnusable(f"{problem}; it asks for a wait of {wait:,.0f}s, so run this again then")
        self._paused_until = max(self._paused_until, time.monotonic() + wait)
        raise _PassingFault(problem)

    async def _post(self, body: Mapping[str, Any]) -> tuple[httpx.Response, bytes]:
        data = bytearray()
        async with (
            asyncio.timeout(self._settings.timeout_seconds),
            self._client.stream("POST", self._url, json=body) as response,
        ):
            async for chunk in response.aiter_bytes():
                data += chunk
                if len(data) > MAX_REPLY_BYTES:
                    raise NoScript(f"the reply is larger than {MAX_REPLY_BYTES >> 20} MiB")
        return response, bytes(data)

    def _content(self, data: bytes) -> str:
        try:
            completion = msgspec.json.decode(data, type=_Completion)
            choice = completion.choices[0]
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError, IndexError) as error:
            raise NoScript(f"the reply is not a chat completion: {self._quote(data)}") from error
        if usage := completion.usage:
            self.input_tokens += usage.prompt_tokens or 0
            self.output_tokens += usage.completion_tokens or 0
        if choice.finish_reason == "length":
            raise NoScript("the reply stopped on length: raise --max-completion-tokens")
        if choice.finish_reason in ("content_filter", "abort", "error") or choice.message.refusal:
            reason = choice.message.refusal or choice.finish_reason or ""
            raise NoScript(f"the model did not finish its reply: {self._quote(reason)}")
        content = choice.message.content or ""
        return content if isinstance(content, str) else "".join(part.text for part in content)

    def _quote(self, said: bytes | str) -> str:
        """The start of the server's words, without the key, which servers echo when they reject it."""
        text = said.decode(errors="replace") if isinstance(said, bytes) else said
        return " ".join(self._redactor.error(text, about_the_key=False)[:600].split())


@contextlib.asynccontextmanager
async def open_model(settings: SolverSettings) -> AsyncIterator[SolverModel]:
    """Checks the key and the URL. Nothing is dialled until the model is asked."""
    key = settings.api_key
    if not (key.isascii() and key.isprintable()):
        raise RollyardError("the API key holds a line break or a character that is not ASCII: copy it again")
    url = _endpoint(settings.base_url)
    async with httpx.AsyncClient(
        headers={"Authorization": f"Bearer {key}"} if key else {},
        timeout=httpx.Timeout(None, connect=30),
        limits=httpx.Limits(max_connections=settings.concurrency),
    ) as client:
        yield SolverModel(settings, client, url)


def _endpoint(base_url: str) -> httpx.URL:
    with contextlib.suppress(httpx.InvalidURL):
        url = httpx.URL(base_url)
        if url.scheme in ("http", "https") and url.host and (url.port or 0) < 1 << 16:
            return url.copy_with(
                path=url.path.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
            )
    raise RollyardError(f"--base-url {base_url!r} is not a URL: write one such as http://localhost:8000/v1")
