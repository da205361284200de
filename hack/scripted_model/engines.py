"""Stand-ins for what vLLM 0.35.0 and SGLang 1.0.1 add to a chat completion.

Field names and the conditions for them were read from each engine's chat protocol and serving code.
"""

from . import tokens
from .conversation import Json, Reply
from .script import Script

_SGLANG_UNSTREAMED = ("return_token_ids", "return_prompt_token_ids", "return_meta_info")


def refusal(script: Script, request: Json) -> str | None:
    """Why the engine would answer 400."""
    if script.engine == "sglang" and request.get("stream"):
        for option in _SGLANG_UNSTREAMED:
            if request.get(option):
                return f"{option} is not supported with streaming."
    if script.engine == "vllm" and request.get("top_logprobs") and not request.get("logprobs"):
        return "when using `top_logprobs`, `logprobs` must be set to true."
    return None


def given_ids(script: Script, request: Json) -> list[int] | None:
    """The ids that a request has in place of its rendered messages."""
    places = {
        "vllm": (request.get("kv_transfer_params") or {}).get("prompt_token_ids"),
        "sglang": request.get("input_ids"),
    }
    return None if "input_ids" in script.lacks else places.get(script.engine)


def reasoning_field(script: Script) -> str:
    return "reasoning" if script.engine == "vllm" else "reasoning_content"


def additions(script: Script, request: Json, reply: Reply) -> tuple[Json, Json]:
    """Fields for the completion, and fields for its choice."""
    withheld = script.withhold
    prompt_ids = None if "prompt_ids" in withheld else reply.prompt_ids
    output_ids = None if "output_ids" in withheld else reply.output_ids
    if output_ids and "last_id" in withheld:
        output_ids = output_ids[:-1]
    scored = list(zip(reply.logprobs, reply.output_ids, strict=True))
    if "last_logprob" in withheld:
        scored = scored[:-1]
    with_logprobs = request.get("logprobs") and "logprobs" not in withheld
    choice: Json = {"logprobs": {"content": [_entry(*pair) for pair in scored]} if with_logprobs else None}
    spans = [{"version": script.weight_version, "start": 0, "end": len(reply.output_ids)}]
    with_ids = request.get("return_token_ids")

    if script.engine == "vllm":
        choice["stop_reason"] = None
        choice["token_ids"] = output_ids if with_ids else None
        if request.get("return_weight_versions") and "weight_spans" not in script.lacks:
            choice["weight_versions"] = spans
        return {"prompt_token_ids": prompt_ids if with_ids else None}, choice

    if script.engine == "sglang":
        versions = {"weight_version": script.weight_version, "weight_versions": spans}
        choice["matched_stop"] = None if reply.finish in ("length", "abort") else tokens.END
        if prompt_ids is not None and (with_ids or request.get("return_prompt_token_ids")):
            choice["prompt_token_ids"] = prompt_ids
        if output_ids is not None and with_ids:
            choice["response_token_ids"] = output_ids
        if request.get("return_meta_info"):
            choice["meta_info"] = _meta_info(reply, scored if with_logprobs else None) | versions
        return {"metadata": versions}, choice

    return {}, choice


def _entry(logprob: float, token: int) -> Json:
    data = list(tokens.token_bytes(token))
    return {"token": tokens.decode([token]), "logprob": logprob, "bytes": data, "top_logprobs": []}


def _meta_info(reply: Reply, scored: list[tuple[float, int]] | None) -> Json:
    meta: Json = {
        "id": reply.id,
        "finish_reason": {"type": "stop" if reply.finish == "tool_calls" else reply.finish},
        "prompt_tokens": len(reply.prompt_ids),
        "completion_tokens": len(reply.output_ids),
    }
    if scored is not None:
        meta["output_token_logprobs"] = [[value, token, tokens.decode([token])] for value, token in scored]
    return meta
