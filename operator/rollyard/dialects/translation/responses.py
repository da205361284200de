"""OpenAI's Responses, to and from Chat Completions."""

import time
from typing import Any

from rollyard.dialects.request import Request
from rollyard.dialects.translation.bridge import (
    Answer,
    Bridge,
    SampledCall,
    Untranslatable,
    only,
    response_format,
)
from rollyard.dialects.translation.tools import function_name
from rollyard.dialects.values import Json, as_arguments, as_dict, as_text

_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}
_LOGPROBS = "message.output_text.logprobs"


class ResponsesBridge(Bridge):
    """OpenAI's Responses."""

    inert = frozenset(
        (
            *("metadata", "client_metadata", "user", "safety_identifier", "service_tier", "store"),
            *("prompt_cache_key", "prompt_cache_retention", "prompt_cache_options", "stream_options"),
            "max_tool_calls",  # it counts hosted tools alone
        )
    )

    def parameter(self, name: str, value: Any) -> Json:
        match name, value:
            case "max_output_tokens", _:
                return {"max_tokens": value}
            case ("parallel_tool_calls", _) | ("tool_choice", "auto" | "required" | "none"):
                return {name: value}
            case "tool_choice", {"type": "function" | "custom", "name": str(tool)}:
                chosen = function_name(as_text(value.get("namespace")), tool)
                return {name: {"type": "function", "function": {"name": chosen}}}
            case "reasoning", _:
                given = only(name, value, "effort", "summary", "generate_summary", "context")
                return {"reasoning_effort": given["effort"]} if "effort" in given else {}
            case "text", _:
                given = only(name, value, "format", "verbosity")
                form = response_format("text.format", as_dict(given.pop("format", {"type": "text"})))
                return form | given
            case "include", list() if _LOGPROBS not in value:
                return {}
            case ("truncation", "disabled") | ("background", False) | ("top_logprobs", 0):
                return {}
        raise Untranslatable(f"the field {name}")

    def reply(self, answer: Answer, request: Request) -> Json:
        ending = answer.ending
        cause = _INCOMPLETE.get(ending.stop_reason or "")
        status = "incomplete" if cause else "completed"
        output: list[Json] = []
        if answer.reasoning:
            thought = {"type": "reasoning_text", "text": answer.reasoning}
            output.append({"type": "reasoning", "id": f"rs_{answer.id}", "summary": [], "content": [thought]})
        if answer.text or not answer.calls:
            said = {"type": "output_text", "text": answer.text, "annotations": []}
            head = {"type": "message", "id": f"msg_{answer.id}", "role": "assistant", "status": status}
            output.append({**head, "content": [said]})
        output += [_call(call, f"{answer.id}_{place}") for place, call in enumerate(answer.calls)]
        sent, written = ending.input_tokens or 0, ending.output_tokens or 0
        return {
            "id": f"resp_{answer.id}",
            "object": "response",
            "created_at": int(time.time()),
            "model": answer.model,
            "status": status,
            "incomplete_details": cause and {"reason": cause},
            "output": output,
            "parallel_tool_calls": request.field("parallel_tool_calls") is not False,
            "tool_choice": request.field("tool_choice") or "auto",
            "tools": [],  # not repeated, since the journal stores each reply whole
            "usage": {
                "input_tokens": sent,
                "input_tokens_details": {"cached_tokens": ending.cached_tokens, "cache_write_tokens": 0},
                "output_tokens": written,
                "output_tokens_details": {"reasoning_tokens": answer.reasoning_tokens},
                "total_tokens": sent + written,
            },
        }


def _call(call: SampledCall, suffix: str) -> Json:
    tool, item = call.tool, {"call_id": call.id, "status": "completed"}
    if tool.kind == "tool_search":
        search = {"type": "tool_search_call", "id": f"tsc_{suffix}", "execution": "client"}
        return {**search, **item, "arguments": as_arguments(call.arguments)}
    item |= {"name": tool.name} | ({"namespace": tool.namespace} if tool.namespace else {})
    if tool.kind == "custom":
        text = as_arguments(call.arguments).get("input")
        given = text if isinstance(text, str) else call.arguments
        return {"type": "custom_tool_call", "id": f"ctc_{suffix}", **item, "input": given}
    return {"type": "function_call", "id": f"fc_{suffix}", **item, "arguments": call.arguments}
