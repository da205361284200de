"""Anthropic's Messages, to and from Chat Completions."""

from typing import Any

from rollyard.dialects.request import Request
from rollyard.dialects.translation.bridge import Answer, Bridge, Untranslatable, only, response_format
from rollyard.dialects.values import Json, as_arguments, as_dict, as_text, objects

_CHOICES = {"auto": "auto", "any": "required", "none": "none"}
_SIGNATURE = "unsigned"  # clients may drop a thought that has none


class MessagesBridge(Bridge):
    """Anthropic's Messages."""

    inert = frozenset(
        ("metadata", "cache_control", "service_tier", "speed", "inference_geo", "diagnostics", "betas")
    )
    prefills = True

    def parameter(self, name: str, value: Any) -> Json:
        match name:
            case "max_tokens":
                return {name: value}
            case "stop_sequences":
                return {"stop": value}
            case "tool_choice":
                return _tool_choice(only(name, value, "type", "name", "disable_parallel_tool_use"))
            case "thinking":
                kind = only(name, value, "type", "budget_tokens", "display").get("type")
                return {"chat_template_kwargs": {"enable_thinking": kind != "disabled"}}
            case "output_format":
                return response_format(name, as_dict(value))
            case "output_config":
                given = only(name, value, "effort", "format")
                effort = {"reasoning_effort": given["effort"]} if "effort" in given else {}
                form = as_dict(given.get("format", {"type": "text"}))
                return effort | response_format(f"{name}.format", form)
            case "context_management":
                for edit in objects(only(name, value, "edits").get("edits")):
                    if edit.get("keep") not in ("all", {"type": "all"}):
                        raise Untranslatable(f"the context edit {as_text(edit.get('type'))[:100]}")
                return {}
        raise Untranslatable(f"the field {name}")

    def reply(self, answer: Answer, request: Request) -> Json:
        content: list[Json] = []
        if answer.reasoning:
            content.append({"type": "thinking", "thinking": answer.reasoning, "signature": _SIGNATURE})
        if answer.text:
            content.append({"type": "text", "text": answer.text})
        content += [
            {"type": "tool_use", "id": call.id, "name": call.tool.name, "input": as_arguments(call.arguments)}
            for call in answer.calls
        ]
        ending, reason = answer.ending, _stop_reason(answer)
        return {
            "id": f"msg_{answer.id}",
            "type": "message",
            "role": "assistant",
            "model": answer.model,
            "content": content,
            "stop_reason": reason,
            "stop_sequence": answer.stop_sequence if reason == "stop_sequence" else None,
            "usage": {
                "input_tokens": max(0, (ending.input_tokens or 0) - ending.cached_tokens),
                "cache_creation_input_tokens": 0,
                "cache_read_input_tokens": ending.cached_tokens,
                "output_tokens": ending.output_tokens or 0,
            },
        }


def _tool_choice(given: Json) -> Json:
    kind = as_text(given.get("type"))
    if kind != "tool" and kind not in _CHOICES:
        raise Untranslatable(f"tool_choice of type {kind[:100]!r}")
    choice = _CHOICES.get(kind) or {"type": "function", "function": {"name": given.get("name")}}
    serial = {"parallel_tool_calls": False} if given.get("disable_parallel_tool_use") else {}
    return {"tool_choice": choice, **serial}


def _stop_reason(answer: Answer) -> str:
    if answer.ending.stop_reason == "length":
        return "max_tokens"
    if answer.ending.stop_reason == "content_filter":
        return "refusal"
    return "tool_use" if answer.calls else "stop_sequence" if answer.stop_sequence else "end_turn"
