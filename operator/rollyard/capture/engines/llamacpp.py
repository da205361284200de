"""llama.cpp's server, as run at build 9222.

Its chat route parses tool calls but names no prompt ids, so those come from the server's own template and
tokenizer. The chat route also lists an output id only beside a logprob, and drops both for part of a
character or of a stop string, unless the server runs with --verbose. Such a reply is sampled again with
the same seed on the native route, which lists every id, and is accepted only if it comes out the same.
"""

import random
import re

import msgspec

from rollyard.capture.engines.base import (
    EngineTokens,
    Post,
    TokenEngine,
    aligned,
    cut_array,
    is_subsequence,
    scored,
)
from rollyard.capture.faults import Fault, FaultKind
from rollyard.dialects.replies import read_object
from rollyard.dialects.values import Json, as_dict, count, objects, parse

_TOKENS = re.compile(rb'"tokens"\s*:\s*\[')
_ANY_SEED = (None, -1, 0xFFFFFFFF)
_CHAT_ONLY = ("messages", "tools", "tool_choice", "logprobs", "top_logprobs", "max_completion_tokens")


class _Routed(msgspec.Struct):
    model: str


class LlamaCpp(TokenEngine):
    """llama.cpp's server."""

    title = "llama.cpp"
    remedy = "start llama-server with --verbose, so that it lists every id, and send it text only"

    def overrides(self, seed: object) -> Json:
        asked = {"logprobs": True, "top_logprobs": 1, "return_tokens": True, "post_sampling_probs": False}
        removed = dict.fromkeys(("n_probs", "n_cmpl", "response_fields", "prompt"))
        return asked | removed | {"seed": random.getrandbits(31) if seed in _ANY_SEED else seed}

    async def complete(self, post: Post, body: bytes) -> tuple[bytes, bytes | None]:
        text = read_object(await post("/apply-template", body)).get("prompt")
        model = msgspec.json.decode(body, type=_Routed).model  # a router picks its server by this
        asked = {"model": model, "content": text, "add_special": True, "parse_special": True}
        prompt = cut_array(await post("/tokenize", msgspec.json.encode(asked)), _TOKENS)[1]
        data = await post("chat/completions", body)
        reply = as_dict(parse(data))
        listed = [entry.get("id") for choice in objects(reply.get("choices")) for entry in scored(choice)]
        total = count(reply, "usage", "completion_tokens")
        if prompt and len(listed) < total and not as_dict(reply.get("__verbose")).get("tokens"):
            reply["__verbose"] = {"tokens": await self._replay(post, body, prompt, listed, total)}
            data = msgspec.json.encode(reply)
        return data, prompt

    def take(self, reply: Json, choice: Json) -> EngineTokens:
        pairs = [(entry.get("id"), _computed(entry)) for entry in scored(choice)]
        output = as_dict(reply.pop("__verbose", None)).get("tokens") or [token for token, _ in pairs]
        return EngineTokens(output, aligned(output, pairs), [])

    async def _replay(
        self, post: Post, body: bytes, prompt: bytes, listed: list[object], total: int
    ) -> object:
        fields = msgspec.json.decode(body, type=dict[str, msgspec.Raw])
        native: Json = {name: value for name, value in fields.items() if name not in _CHAT_ONLY}
        native |= {"prompt": msgspec.Raw(b"[%b]" % prompt), "n_predict": total}
        output = read_object(await post("/completion", msgspec.json.encode(native))).get("tokens")
        if isinstance(output, list) and len(output) == total and is_subsequence(listed, output):
            return output
        raise Fault(
            FaultKind.NO_TOKENS,
            f"{self.title} left out {total - len(listed)} of a reply's ids: {self.remedy}",
        )


def _computed(entry: Json) -> object:
    """A token's logprob, or None for a drafted token, which gets 0 and none of the candidates asked for."""
    return entry.get("logprob") if entry.get("top_logprobs") or entry.get("logprob") != 0 else None
