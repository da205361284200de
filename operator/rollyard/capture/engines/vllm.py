"""vLLM, as run at 0.32.0 and read from the source of 0.35.0.

Its chat route takes ids in `kv_transfer_params`, which is meant for a decode worker, and still parses tool
calls. The routes that are meant for ids are off unless the server is started for them.
"""

from collections.abc import Callable, Sequence
from types import MappingProxyType
from typing import Any

import msgspec

from rollyard.capture.engines.base import (
    EngineCall,
    EngineTokens,
    Fetch,
    TokenEngine,
    scored,
    weight_spans,
)
from rollyard.capture.engines.ids import as_array, take_ids
from rollyard.dialects import CHAT
from rollyard.dialects.values import Json, as_dict, as_text, objects, parse

_UNSCORED = -9999.0  # what it reports in place of a logprob that it does not have
_FOR_THE_TEMPLATE = ("tools", "chat_template", "add_special_tokens")


class VLLM(TokenEngine):
    """vLLM's server."""

    title = "vLLM"
    remedy = (
        "it needs version 0.10.2 or later, and any gateway in front of it must pass return_token_ids on "
        "and leave prompt_token_ids and token_ids in the reply"
    )
    neutral = MappingProxyType(
        {"temperature": 1.0, "top_p": 1.0, "top_k": -1, "min_p": 0.0}
        | {"repetition_penalty": 1.0, "presence_penalty": 0.0, "frequency_penalty": 0.0}
        | dict.fromkeys(("logit_bias", "bad_words", "allowed_token_ids", "min_tokens", "ignore_eos"))
        | dict.fromkeys(("thinking_token_budget", "logits_processors", "vllm_xargs", "watermarking"))
    )
    logprobs_remedy = "start vLLM with --logprobs-mode processed_logprobs"
    version_remedy = "start vLLM with VLLM_SERVER_DEV_MODE=1, and let any gateway pass GET /weight_info"

    def overrides(self, field: Callable[[str], Any]) -> Json:
        return {
            "return_token_ids": True,
            "return_weight_versions": True,
            "logprobs": True,
            "top_logprobs": 0,
            "include_reasoning": True,  # false withholds the ids
        } | dict.fromkeys(("use_beam_search", "echo", "prompt_logprobs", "logprob_token_ids"))

    async def render(self, call: EngineCall, messages: Sequence[Any], *, reply: bool = True) -> bytes:
        """Does for /tokenize what the chat route does to a request before the template sees it."""
        variables = {name: v for name in ("documents", "reasoning_effort") if (v := call.field(name))}
        if effort := variables.get("reasoning_effort"):
            variables["enable_thinking"] = effort != "none"
        answer = await call.ask(
            "/tokenize",
            messages=list(map(_with_reasoning, messages)),
            add_generation_prompt=reply,
            chat_template_kwargs=variables | as_dict(call.field("chat_template_kwargs")),
            **{name: call.field(name) for name in _FOR_THE_TEMPLATE},
        )
        return self._rendered(call, answer)

    async def complete(self, call: EngineCall, prompt: bytes | None) -> tuple[bytes, bytes | None]:
        transfer = call.field("kv_transfer_params")
        if prompt:
            transfer = as_dict(transfer) | {"prompt_token_ids": as_array(prompt)}
        reply = await call.post(CHAT.path, kv_transfer_params=transfer)
        return take_ids(reply, "prompt_token_ids", prompt or call.known_ids)

    def take(self, reply: Json, choice: Json) -> EngineTokens:
        reply.pop("prompt_token_ids", None)
        logprobs = [entry.get("logprob") for entry in scored(choice)]
        return EngineTokens(
            choice.pop("token_ids", None),
            [None if logprob == _UNSCORED else logprob for logprob in logprobs],
            weight_spans(choice.pop("weight_versions", None)),
            isinstance(choice.get("stop_reason"), str),
        )

    async def logprobs_follow(self, call: EngineCall) -> bool:
        """By experiment: where only the likeliest token may be drawn, a processed runner-up has no chance."""
        answer = await call.ask(
            "completions", prompt="Hello", max_tokens=1, temperature=1, top_k=1, logprobs=2
        )
        return any(
            _UNSCORED in candidates.values()
            for choice in objects(as_dict(parse(answer)).get("choices"))
            for candidates in objects(as_dict(choice.get("logprobs")).get("top_logprobs"))
        )

    async def weight_version(self, fetch: Fetch) -> str | None:
        return as_text(as_dict(parse(await fetch("/weight_info", None))).get("weight_version")) or None

    async def is_paused(self, fetch: Fetch) -> bool | None:
        paused = as_dict(parse(await fetch("/is_paused", None))).get("is_paused")
        return paused if isinstance(paused, bool) else None


def _with_reasoning(message: Any) -> Any:
    """Only the chat route knows reasoning by its older name."""
    if isinstance(message, msgspec.Raw):
        if b'"reasoning_content"' not in bytes(message):
            return message
        message = as_dict(parse(message))
    older = message.get("reasoning_content")
    return (
        message | {"reasoning": older} if message.get("reasoning") is None and older is not None else message
    )
