"""llama.cpp's server, as run at build 9222.

Its chat route parses tool calls but names no prompt ids, so those come from the server's own template and
tokenizer. The chat route also lists an output id only beside a logprob, and drops both for part of a
character or of a stop string, unless the server runs with --verbose. Such a reply is sampled again with
the same seed on the native route, which lists every id, and is accepted only if it comes out the same.

Only the native route takes ids. It is also preferred where there are tools, since the chat route forces tool
calls into a grammar that its logprobs do not allow for.
"""

import math
import random
from collections.abc import Callable, Sequence
from types import MappingProxyType
from typing import Any

import msgspec

from rollyard.capture.engines import llamacpp_native as native
from rollyard.capture.engines.base import (
    EngineCall,
    EngineTokens,
    TokenEngine,
    aligned,
    is_subsequence,
    scored,
)
from rollyard.capture.faults import Fault, FaultKind
from rollyard.dialects import CHAT
from rollyard.dialects.values import Json, as_dict, count, objects, parse

_ANY_SEED = (None, -1, 0xFFFFFFFF)
_SAMPLERS = ["penalties", "dry", "top_n_sigma", "top_k", "typ_p", "top_p", "min_p", "xtc", "temperature"]


class LlamaCpp(TokenEngine):
    """llama.cpp's server."""

    title = "llama.cpp"
    remedy = "start llama-server with --verbose, so that it lists every id, and send it text only"
    neutral = MappingProxyType(
        {"temperature": 1.0, "top_p": 1.0, "top_k": 0, "min_p": 0.0, "typical_p": 1.0, "top_n_sigma": -1.0}
        | {"repeat_penalty": 1.0, "presence_penalty": 0.0, "frequency_penalty": 0.0, "dry_multiplier": 0.0}
        | {"xtc_probability": 0.0, "dynatemp_range": 0.0, "mirostat": 0, "samplers": _SAMPLERS}
        | {"ignore_eos": False}
        | dict.fromkeys(("logit_bias", "thinking_budget_tokens", "reasoning_budget_tokens"))
    )

    def overrides(self, field: Callable[[str], Any]) -> Json:
        asked = {"logprobs": True, "top_logprobs": 1, "return_tokens": True}
        removed = dict.fromkeys(("n_probs", "n_cmpl", "response_fields", "prompt"))
        seed = random.getrandbits(31) if field("seed") in _ANY_SEED else field("seed")
        return asked | removed | {"seed": seed, "post_sampling_probs": bool(self.shaping(field))}

    def takes_ids(self, call: EngineCall) -> bool:
        """The chat route alone turns a reply's form into a grammar."""
        return super().takes_ids(call) and (bool(call.field("grammar")) or not call.constrained)

    def needs_ids(self, call: EngineCall) -> bool:
        return bool(call.field("tools")) and call.field("tool_choice") != "none"

    async def render(self, call: EngineCall, messages: Sequence[Any], *, reply: bool = True) -> bytes:
        text = await native.template(
            call, messages=messages, **{} if reply else {"add_generation_prompt": False}
        )
        return self._rendered(
            call, await call.ask("/tokenize", content=text, add_special=True, parse_special=True)
        )

    async def complete(self, call: EngineCall, prompt: bytes | None) -> tuple[bytes, bytes | None]:
        if prompt:
            return await native.complete_ids(call, prompt), prompt
        ids = await self.render(call, call.messages)
        data = await call.post(CHAT.path)
        reply = as_dict(parse(data))
        listed = [entry.get("id") for choice in objects(reply.get("choices")) for entry in scored(choice)]
        total = count(reply, "usage", "completion_tokens")
        if len(listed) < total and not as_dict(reply.get("__verbose")).get("tokens"):
            reply["__verbose"] = {"tokens": await self._replay(call, ids, listed, total)}
            data = msgspec.json.encode(reply)
        return data, ids

    def take(self, reply: Json, choice: Json) -> EngineTokens:
        entries = scored(choice)
        pairs = [(entry.get("id"), _computed(entry)) for entry in entries]
        verbose = as_dict(reply.pop("__verbose", None))
        output = verbose.get("tokens") or [token for token, _ in pairs]
        # The token that ends a turn has no text, and those of a stop string are not listed.
        ended = any(not last.get("bytes") and output[-1:] == [last.get("id")] for last in entries[-1:])
        forced = not verbose.get("native") and bool(as_dict(choice.get("message")).get("tool_calls"))
        return EngineTokens(output, aligned(output, pairs), [], not ended, forced)

    async def logprobs_follow(self, call: EngineCall) -> bool:
        return not call.constrained

    async def _replay(self, call: EngineCall, prompt: bytes, listed: list[object], total: int) -> object:
        output = (await native.sample(call, prompt, n_predict=total)).get("tokens")
        if isinstance(output, list) and len(output) == total and is_subsequence(listed, output):
            return output
        raise Fault(
            FaultKind.NO_TOKENS,
            f"{self.title} left out {total - len(listed)} of a reply's ids: {self.remedy}",
        )


def _computed(entry: Json) -> object:
    """A token's logprob, or None for a drafted token, which is given as certain and with no candidates."""
    chance = entry.get("prob")
    logprob = math.log(chance) if isinstance(chance, int | float) and chance > 0 else entry.get("logprob")
    return logprob if entry.get("top_logprobs") or entry.get("top_probs") or logprob != 0 else None
