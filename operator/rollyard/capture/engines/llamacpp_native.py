"""Samples from ids on llama.cpp's native route, and gives the reply as its chat route would.

The native route parses nothing. So the chat route is then handed the text as a reply to continue, with the
end of the turn as the one token that it may add.
"""

import re
import time
from typing import Any

import msgspec

from rollyard.capture.engines.base import EngineCall
from rollyard.capture.engines.ids import as_array
from rollyard.capture.faults import Fault, FaultKind
from rollyard.dialects import CHAT
from rollyard.dialects.replies import read_object
from rollyard.dialects.values import Json, as_dict, as_text, count, objects, parse

_CHAT_ONLY = dict.fromkeys(("messages", "tools", "tool_choice", "logprobs", "top_logprobs"))
_NOT_FOR_PARSING = dict.fromkeys(
    ("max_completion_tokens", "n_predict", "logprobs", "top_logprobs", "stop", "grammar", "ignore_eos")
)
_ASKED = {"role": "user", "content": "Go."}
_TAG = re.compile(r"<[^<>]*>|\[/?[A-Z_]+\]")
_MARK = "Zq"
_CERTAIN = 1000  # a logit bias


async def complete_ids(call: EngineCall, prompt: bytes) -> bytes:
    """Its usage is the server's count of the ids, and `__verbose` lists those that were sampled."""
    limit = call.field("n_predict") or call.field("max_completion_tokens") or call.field("max_tokens")
    sampled = await sample(call, prompt, n_predict=limit, n_probs=1)
    tokens, stop = sampled.get("tokens"), sampled.get("stop_type")
    if not (tokens and isinstance(tokens, list)) or (stop != "limit" and sampled.get("truncated")):
        raise Fault(FaultKind.NO_TOKENS, "llama.cpp's native route returned no token ids")
    answer = read_object(await call.ask("/detokenize", tokens=tokens[:-1] if stop == "eos" else tokens))
    text, word = as_text(answer.get("content")), as_text(sampled.get("stopping_word"))
    text = text.rpartition(word)[0] if word else text
    # A reply that was cut has no end token to offer, so it gets a space.
    message = await _parsed(call, text, as_text(sampled.get("content")), tokens[-1] if stop == "eos" else " ")
    choice = {
        "index": 0,
        "message": message,
        "finish_reason": "length"
        if stop == "limit"
        else "tool_calls"
        if message.get("tool_calls")
        else "stop",
        "logprobs": {"content": sampled.get("completion_probabilities")},
    }
    sent, written = count(sampled, "tokens_evaluated"), count(sampled, "tokens_predicted")
    usage: Json = {"prompt_tokens": sent, "completion_tokens": written, "total_tokens": sent + written}
    usage["prompt_tokens_details"] = {"cached_tokens": count(sampled, "timings", "cache_n")}
    head = {"id": f"chatcmpl-{time.time_ns()}", "object": "chat.completion", "created": int(time.time())}
    own = {"model": sampled.get("model"), "__verbose": {"tokens": tokens, "native": True}}
    return msgspec.json.encode(head | own | {"choices": [choice], "usage": usage})


async def sample(call: EngineCall, prompt: bytes, **fields: Any) -> Json:
    """The native route's own answer."""
    stop = call.field("stop")
    fields["stop"] = [stop] if isinstance(stop, str) else stop
    return read_object(await call.post("/completion", **_CHAT_ONLY, prompt=as_array(prompt), **fields))


async def template(call: EngineCall, **changes: Any) -> str:
    """The text that the chat template makes of the request, with some fields changed."""
    return as_text(read_object(await call.post("/apply-template", **changes)).get("prompt"))


async def _parsed(call: EngineCall, text: str, plain: str, end: int | str) -> Json:
    """The message that the chat route makes of a reply. `plain` is its text without control tokens."""
    fields = await _continuation(call, text)
    if fields is None and text != plain:
        raise Fault(FaultKind.NO_TOKENS, "llama.cpp cannot be handed this reply to parse")
    fields = fields or _continuing("content", text)
    fields |= {"logit_bias": [[end, _CERTAIN]], "max_tokens": 1, "echo": True}
    unparsed = {"role": "assistant", "content": plain}  # a malformed tool call is the model's to answer for
    try:
        reply = read_object(await call.post(CHAT.path, **fields, **_NOT_FOR_PARSING))
    except Fault as fault:
        if fault.status != 500:
            raise
        return unparsed
    said = [as_dict(choice.get("message")) for choice in objects(reply.get("choices"))]
    if not said or (isinstance(end, int) and _TAG.sub("", plain).strip() and not _has_any(said[0])):
        raise Fault(FaultKind.NO_TOKENS, "this build of llama.cpp does not parse a reply that it continues")
    # The server would fail every later request that held such arguments.
    arguments = (
        as_dict(each.get("function")).get("arguments") for each in objects(said[0].get("tool_calls"))
    )
    return said[0] if all(isinstance(parse(as_text(each).encode()), dict) for each in arguments) else unparsed


async def _continuation(call: EngineCall, text: str) -> Json | None:
    """The request whose prompt ends in exactly this reply, if there is one.

    The server writes its own opening before a reply that it is to continue, such as an empty thought. So the
    text goes in the field whose opening it already has.
    """
    whole = await template(call, messages=[_ASKED]) + text
    for name in ("content", "reasoning_content"):
        opening, marked, _ = (await template(call, **_continuing(name, _MARK))).rpartition(_MARK)
        if marked and whole.startswith(opening := opening.rstrip()):
            return _continuing(name, whole.removeprefix(opening).lstrip())
    return None


def _continuing(field: str, text: str) -> Json:
    begun = {"role": "assistant", "content": "", field: text}
    return {"messages": [_ASKED, begun], "continue_final_message": field, "add_generation_prompt": False}


def _has_any(message: Json) -> bool:
    return any(value for name, value in message.items() if name != "role")
