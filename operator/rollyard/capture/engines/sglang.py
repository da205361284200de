"""SGLang, as read from the source of 1.0.1."""

from collections.abc import Callable, Sequence
from types import MappingProxyType
from typing import Any

from rollyard.capture.engines.base import (
    EngineCall,
    EngineTokens,
    Fetch,
    TokenEngine,
    aligned,
    scored,
    weight_spans,
)
from rollyard.capture.engines.ids import as_array, take_ids
from rollyard.capture.faults import Fault
from rollyard.dialects import CHAT
from rollyard.dialects.values import Json, as_dict, count


class SGLang(TokenEngine):
    """SGLang's server."""

    title = "SGLang"
    remedy = (
        "it needs a version whose chat completions take return_token_ids and return_meta_info, and any "
        "router in front of it must pass those fields on and leave the ids in the reply"
    )
    neutral = MappingProxyType(
        {"temperature": 1.0, "top_p": 1.0, "top_k": -1, "min_p": 0.0}
        | {"repetition_penalty": 1.0, "presence_penalty": 0.0, "frequency_penalty": 0.0}
        | dict.fromkeys(("logit_bias", "min_tokens", "ignore_eos"))
        | dict.fromkeys(("custom_logit_processor", "custom_params", "watermark"))
    )
    logprobs_remedy = "leave top_p, top_k and min_p out of model.sampling, and keep temperature above 0"
    version_remedy = "let any router in front of SGLang leave meta_info in the reply"

    def overrides(self, field: Callable[[str], Any]) -> Json:
        asked = {"return_token_ids": True, "return_meta_info": True, "logprobs": True, "top_logprobs": 0}
        # Each would replace the messages that the journal shows.
        return asked | dict.fromkeys(("input_ids", "session_params"))

    async def render(self, call: EngineCall, messages: Sequence[Any], *, reply: bool = True) -> bytes:
        """Without `add_generation_prompt`, /tokenize renders a request as the chat route does."""
        changes = {"messages": messages, "add_generation_prompt": None if reply else False, "prompt": None}
        return self._rendered(call, await call.post("/tokenize", **changes))

    async def complete(self, call: EngineCall, prompt: bytes | None) -> tuple[bytes, bytes | None]:
        reply = await call.post(CHAT.path, input_ids=as_array(prompt) if prompt else None)
        return take_ids(reply, "prompt_token_ids", prompt or call.known_ids)

    def take(self, reply: Json, choice: Json) -> EngineTokens:
        choice.pop("prompt_token_ids", None)
        output = choice.pop("response_token_ids", None)
        meta = as_dict(choice.pop("meta_info", None))
        triples = meta.get("output_token_logprobs")
        if isinstance(triples, list):
            logprobs = aligned(output, [(t[1], t[0]) for t in triples if isinstance(t, list) and len(t) > 1])
        else:
            logprobs = [entry.get("logprob") for entry in scored(choice)]
        meta = as_dict(reply.get("metadata")) | meta
        whole = {"version": meta.get("weight_version"), "end": count(reply, "usage", "completion_tokens")}
        spans = weight_spans(meta.get("weight_versions") or [whole])
        return EngineTokens(output, logprobs, spans, isinstance(choice.get("matched_stop"), str))

    async def logprobs_follow(self, call: EngineCall) -> bool:
        """It takes them after penalties and temperature, and before it cuts the tail off."""
        cutting = self.shaping(call.field) & {"top_p", "top_k", "min_p"}
        return not (cutting or call.field("temperature") == 0)

    async def is_paused(self, fetch: Fetch) -> bool | None:
        """Paused is healthy and not ready."""
        try:
            await fetch("/ready", None)
        except Fault as fault:
            if fault.status != 503:
                raise
            await fetch("/ping", None)
            return True
        return False
