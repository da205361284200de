"""Asks a model's server what a rollout will ask of it, through the proxy's own client."""

import asyncio
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import msgspec

from rollyard.capture.access import ModelSecrets
from rollyard.capture.body import read_request
from rollyard.capture.client import ModelClient
from rollyard.capture.engines import ENGINES
from rollyard.capture.engines.base import TokenEngine
from rollyard.capture.faults import Fault, FaultKind
from rollyard.capture.outgoing import Completion, prepare
from rollyard.capture.sampler import Sampler
from rollyard.dialects import CHAT, DIALECTS
from rollyard.dialects.base import Dialect
from rollyard.dialects.values import Json, as_dict, objects
from rollyard.formats.capture import CaptureConfig, ModelConfig
from rollyard.formats.diagnosis import Diagnosis
from rollyard.record.items import merged, read_reply
from rollyard.util.redaction import Redactor

_SECONDS = 60
_REPLY_TOKENS = 1024
_GREETING = "Answer with one word: ready?"
_ORDER = "Use the bash tool to run `true`. Say nothing else."
_SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]}
_TOOL = {"name": "bash", "description": "Runs a shell command."}
_TOOLS: dict[str, Json] = {
    "chat": {"type": "function", "function": _TOOL | {"parameters": _SCHEMA}},
    "responses": {"type": "function", **_TOOL, "parameters": _SCHEMA},
    "messages": _TOOL | {"input_schema": _SCHEMA},
}
_TOOL_FLAGS = {
    "vllm": "start vLLM with --enable-auto-tool-choice and the model's --tool-call-parser",
    "sglang": "start SGLang with the model's --tool-call-parser",
    "llamacpp": "start llama-server with --jinja",
}
_WINDOW_KEYS = ("max_model_len", "context_length", "context_window", "max_input_tokens")
_UNREACHABLE = (
    "check model.baseURL and that the server is up; label its pods rollyard.dev/model-server=true, or list a "
    "private address in the chart's networkPolicy.extraEgress"
)


class ModelChecks:
    """`dialect` is the one that the agent speaks. In Tokens mode the server gets Chat Completions anyway."""

    def __init__(
        self,
        model: ModelConfig,
        capture: CaptureConfig,
        dialect: str,
        secrets: ModelSecrets,
        redactor: Redactor,
    ) -> None:
        self._model, self._secrets, self._redactor = model, secrets, redactor
        self._needs_ids = capture.mode == "Tokens"
        self._dialect = CHAT if self._needs_ids else DIALECTS.get(dialect, CHAT)
        for secret in secrets.hidden():
            redactor.add(secret)

    async def run(self) -> list[Diagnosis]:
        """Nothing more is asked of a server that fails the first call."""
        try:
            await self._ask(self._dialect, self._secrets)
        except Fault as fault:
            return [self._refusal(fault)]
        others = await asyncio.gather(self._tools(), self._window(), self._token_ids(), self._without_key())
        return [Diagnosis("model", "ok", f"{self._model.name} answers from a rollout's pod"), *others]

    def _refusal(self, fault: Fault) -> Diagnosis:
        if fault.status in (401, 403):
            fix = "put a valid key in a Secret, and name it with --key-secret or model.apiKeySecretRef"
            return Diagnosis("key", "failed", str(fault), fix)
        if fault.status == 404:
            fix = (
                f"check model.name, and that {self._model.base_url} is an API root with /{self._dialect.path}"
            )
        elif fault.refused:
            fix = "correct the agent's model: its baseURL, name, sampling or extraBody"
        else:
            fix = "see the server's own log" if fault.body else _UNREACHABLE
        return Diagnosis("model", "failed", str(fault), fix)

    async def _tools(self) -> Diagnosis:
        fix = _TOOL_FLAGS.get(
            self._model.engine, "turn on the server's tool parser, or use a model that has tools"
        )
        try:
            done = await self._ask(self._dialect, self._secrets, tools=True)
        except Fault as fault:
            return Diagnosis("tool calls", "failed", str(fault), fix)
        if not merged(read_reply(self._dialect, done.body)).calls:
            return Diagnosis("tool calls", "failed", "told to call a tool, it answered with text alone", fix)
        return Diagnosis("tool calls", "ok", "it called the tool that it was given")

    async def _token_ids(self) -> Diagnosis:
        if not (engine := ENGINES.get(self._model.engine)):
            return Diagnosis("token ids", "skipped", f"the engine {self._model.engine} has none")
        try:
            await self._ask(CHAT, self._secrets, engine=engine)
        except Fault as fault:
            said = str(fault).removesuffix(f": {engine.remedy}")
            return Diagnosis("token ids", "failed" if self._needs_ids else "warning", said, engine.remedy)
        return Diagnosis("token ids", "ok", f"{engine.title} returns them")

    async def _without_key(self) -> Diagnosis:
        try:
            await self._ask(self._dialect, replace(self._secrets, key="", headers={}))
        except Fault as fault:
            if fault.refused:
                return Diagnosis("key", "ok", "the server answers only with it")
            return Diagnosis("key", "skipped", f"a call without it failed in another way: {fault}")
        return Diagnosis(
            "key",
            "warning",
            "the server answers without a key, so an agent can call it past the proxy, unrecorded",
            "start the server with --api-key, and name that with --key-secret or model.apiKeySecretRef",
        )

    async def _window(self) -> Diagnosis:
        served, given = await self._served_window(), self._model.context_window
        if served is None:
            return Diagnosis("window", "skipped", "the server does not say how long its context is")
        fix = f"set --context-window or model.contextWindow to {served}"
        if given is None:
            return Diagnosis("window", "warning", f"it is {served:,} tokens, and the agent is not told", fix)
        if given > served:
            return Diagnosis(
                "window", "failed", f"it is {served:,} tokens, and the agent is told {given:,}", fix
            )
        return Diagnosis("window", "ok", f"it is {served:,} tokens")

    async def _served_window(self) -> int | None:
        client = self._client(self._secrets)
        try:
            async with asyncio.timeout(_SECONDS):
                data = await client.get(
                    "/props" if self._model.engine == "llamacpp" else "models", self._dialect
                )
            said = as_dict(msgspec.json.decode(data))
        except (Fault, TimeoutError, msgspec.DecodeError):
            return None
        finally:
            await client.close()
        return next((each for each in self._windows(said) if type(each) is int and each > 0), None)

    def _windows(self, said: Json) -> Iterator[Any]:
        yield as_dict(said.get("default_generation_settings")).get("n_ctx")
        for model in objects(said.get("data")):
            if model.get("id") == self._model.name:
                yield from map(model.get, _WINDOW_KEYS)

    def _client(self, secrets: ModelSecrets, engine: TokenEngine | None = None) -> ModelClient:
        sampler = Sampler(engine, "Rerender") if engine else None
        return ModelClient(self._model, sampler, secrets=secrets, redactor=self._redactor, affinity="doctor")

    async def _ask(
        self,
        dialect: Dialect,
        secrets: ModelSecrets,
        *,
        tools: bool = False,
        engine: TokenEngine | None = None,
    ) -> Completion:
        body: Json = {dialect.history_field: [{"role": "user", "content": _ORDER if tools else _GREETING}]}
        body |= {"tools": [_TOOLS[dialect.name]]} if tools else {}
        if dialect.name == "messages" or self._model.engine in ENGINES:  # hosted reasoning models refuse one
            body["max_output_tokens" if dialect.name == "responses" else "max_tokens"] = _REPLY_TOKENS
        request = read_request(msgspec.json.encode(body), dialect.history_field, lambda _: False)
        client = self._client(secrets, engine)
        try:
            async with asyncio.timeout(_SECONDS):
                return await client.send(prepare(dialect, request, {}, self._model, engine), lambda: None)
        except TimeoutError:
            raise Fault(FaultKind.BUSY, f"no answer in {_SECONDS}s") from None
        finally:
            await client.close()
