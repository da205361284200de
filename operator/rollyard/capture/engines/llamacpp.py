"""llama.cpp's server, as run at build 9222.

Its chat route parses tool calls but names no prompt ids, so those come from the server's own template and
tokenizer. The chat route also lists an output id only beside a logprob, and drops both for part of a
character or of a stop string, unless the server runs with --verbose. Such a reply is sampled again with
the same seed on the native route, which lists every id, and is accepted only if it comes out the same.

Only the native route takes ids, and it parses nothing. So a spliced prompt goes there, and the chat route is
then handed the text as a reply to continue, with the end of the turn as the one token that it may add.
"""

import math
import random
from collections.abc import Callable, Sequence
from types import MappingProxyType
from typing import Any

import msgspec

from rollyard.capture.engines.base import (
    EngineCall,
    EngineTokens,
    SplicedPrompt,
    TokenEngine,
    aligned,
    is_subsequence,
    scored,
)
from rollyard.capture.engines.ids import as_array
from rollyard.capture.faults import Fault, FaultKind
from rollyard.dialects import CHAT
from rollyard.dialects.replies import read_object
from rollyard.dialects.values import Json, as_dict, as_text, count, objects, parse

_ANY_SEED = (None, -1, 0xFFFFFFFF)
_CHAT_ONLY = dict.fromkeys(("messages", "tools", "tool_choice", "logprobs", "top_logprobs"))
_SAMPLERS = ["penalties", "dry", "top_n_sigma", "top_k", "typ_p", "top_p", "min_p", "xtc", "temperature"]
_ASKED = {"role": "user", "content": "Go."}
_MARK = "Zq"
_CERTAIN = 1000  # a logit bias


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

    async def render(self, call: EngineCall, messages: Sequence[Any], *, reply: bool = True) -> bytes:
        text = await _template(call, messages=messages, **{} if reply else {"add_generation_prompt": False})
        return self._rendered(await call.ask("/tokenize", content=text, add_special=True, parse_special=True))

    async def complete(self, call: EngineCall, prompt: SplicedPrompt | None) -> tuple[bytes, bytes | None]:
        if prompt:
            return await self._complete_ids(call, prompt), prompt.ids
        ids = await self.render(call, [part.data for part in call.request.history or ()])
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
        output = as_dict(reply.pop("__verbose", None)).get("tokens") or [token for token, _ in pairs]
        # The token that ends a turn has no text, and those of a stop string are not listed.
        ended = any(not last.get("bytes") and output[-1:] == [last.get("id")] for last in entries[-1:])
        return EngineTokens(output, aligned(output, pairs), [], not ended)

    async def logprobs_follow(self, call: EngineCall) -> bool:
        return not call.constrained

    async def _replay(self, call: EngineCall, prompt: bytes, listed: list[object], total: int) -> object:
        output = (await _native(call, prompt, n_predict=total)).get("tokens")
        if isinstance(output, list) and len(output) == total and is_subsequence(listed, output):
            return output
        raise Fault(
            FaultKind.NO_TOKENS,
            f"{self.title} left out {total - len(listed)} of a reply's ids: {self.remedy}",
        )

    async def _complete_ids(self, call: EngineCall, prompt: SplicedPrompt) -> bytes:
        """A reply as the chat route would have given it. Its usage is the server's count of the ids."""
        limit = call.field("n_predict") or call.field("max_completion_tokens") or call.field("max_tokens")
        sampled = await _native(call, prompt.ids, n_predict=limit, n_probs=1)
        tokens, stop = sampled.get("tokens"), sampled.get("stop_type")
        if not isinstance(tokens, list) or (stop != "limit" and sampled.get("truncated")):
            raise self._missing("no token ids for a spliced prompt")
        answer = read_object(await call.ask("/detokenize", tokens=tokens[:-1] if stop == "eos" else tokens))
        text, word = as_text(answer.get("content")), as_text(sampled.get("stopping_word"))
        reply = await _parsed(call, text.rpartition(word)[0] if word else text, prompt.end)
        for choice in objects(reply.get("choices")):
            choice["logprobs"] = {"content": sampled.get("completion_probabilities")}
            choice["finish_reason"] = "length" if stop == "limit" else choice.get("finish_reason")
        sent, written = count(sampled, "tokens_evaluated"), count(sampled, "tokens_predicted")
        usage: Json = {"prompt_tokens": sent, "completion_tokens": written, "total_tokens": sent + written}
        usage["prompt_tokens_details"] = {"cached_tokens": count(sampled, "timings", "cache_n")}
        own = {"usage": usage, "timings": sampled.get("timings"), "__verbose": {"tokens": tokens}}
        return msgspec.json.encode(reply | own)


async def _native(call: EngineCall, prompt: bytes, **fields: Any) -> Json:
    stop = call.field("stop")
    fields["stop"] = [stop] if isinstance(stop, str) else stop
    return read_object(await call.post("/completion", **_CHAT_ONLY, prompt=as_array(prompt), **fields))


async def _template(call: EngineCall, **changes: Any) -> str:
    return as_text(read_object(await call.post("/apply-template", **changes)).get("prompt"))


async def _parsed(call: EngineCall, text: str, end: int) -> Json:
    """What the chat route makes of a reply's text.

    It writes its own opening before a reply that it is to continue, such as an empty thought. So the text
    goes in the field whose opening it already has.
    """
    whole = await _template(call, messages=[_ASKED]) + text
    fields = _continuing("content", text)
    for name in ("content", "reasoning_content"):
        opening, marked, _ = (await _template(call, **_continuing(name, _MARK))).rpartition(_MARK)
        if marked and whole.startswith(opening := opening.rstrip()):
            fields = _continuing(name, whole.removeprefix(opening).lstrip())
            break
    fields |= {"logit_bias": [[end, _CERTAIN]], "max_tokens": 1, "echo": True}
    unused = (
        "max_completion_tokens",
        "n_predict",
        "logprobs",
        "top_logprobs",
        "stop",
        "grammar",
        "ignore_eos",
    )
    reply = read_object(await call.post(CHAT.path, **fields, **dict.fromkeys(unused)))
    said = [as_dict(choice.get("message")) for choice in objects(reply.get("choices"))]
    if text.strip() and not any(value for each in said for name, value in each.items() if name != "role"):
        raise Fault(FaultKind.NO_TOKENS, "this build of llama.cpp does not parse a reply that it continues")
    return reply


def _continuing(field: str, text: str) -> Json:
    begun = {"role": "assistant", "content": "", field: text}
    return {"messages": [_ASKED, begun], "continue_final_message": field, "add_generation_prompt": False}


def _computed(entry: Json) -> object:
    """A token's logprob, or None for a drafted token, which is given as certain and with no candidates."""
    chance = entry.get("prob")
    logprob = math.log(chance) if isinstance(chance, int | float) and chance > 0 else entry.get("logprob")
    return logprob if entry.get("top_logprobs") or entry.get("top_probs") or logprob != 0 else None
