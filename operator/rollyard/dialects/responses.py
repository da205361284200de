"""OpenAI's Responses."""

import time
from collections.abc import Iterator

from rollyard.dialects.base import Assembly, Dialect, Ending, event
from rollyard.dialects.conversation import (
    Conversation,
    Grammar,
    ImageBlock,
    ModelMessage,
    Reasoning,
    TextBlock,
    ToolCall,
    ToolGroup,
    ToolResult,
    ToolSpec,
    spell,
)
from rollyard.dialects.errors import openai_error
from rollyard.dialects.request import Request
from rollyard.dialects.values import Json, as_dict, as_text, count, objects

_AGENT_TOOLS = {
    "type": "function|custom|local_shell|shell|apply_patch|tool_search|computer.*",
    "environment.type": "|local",
}
# By the type of an item or of its part: what its events are called, and the field that they carry.
_STREAMED_FIELDS = {
    "function_call": ("function_call_arguments", "arguments"),
    "custom_tool_call": ("custom_tool_call_input", "input"),
    "summary_text": ("reasoning_summary_text", "text"),
    "reasoning_text": ("reasoning_text", "text"),
    "refusal": ("refusal", "refusal"),
}


class Responses(Dialect):
    """OpenAI's Responses."""

    name = "responses"
    title = "Responses"
    path = "responses"
    grammar = Grammar(
        spell(Conversation, {}, system="instructions", messages="input", tools="tools"),
        messages=(
            spell(ModelMessage, {"type": "message|agent_message|"}, role="role", blocks="content"),
            spell(Reasoning, {"type": "reasoning"}, blocks="content|summary", signature="encrypted_content"),
            spell(ToolGroup, {"type": "additional_tools"}, tools="tools"),
            spell(
                ToolResult,
                {"type": "function_call_output|.*_output"},
                call_id="call_id",
                blocks="output",
                tools="tools",
            ),
            spell(
                ToolCall,
                {"type": "function_call|.*_call"},
                id="call_id|id",
                name="name|type",
                arguments="arguments|action",
                input="input",
            ),
        ),
        blocks=(
            spell(TextBlock, {"type": "input_text|.*text|refusal"}, text="text|refusal"),
            spell(ImageBlock, {"type": "input_image", "detail": "auto|.*"}, url="image_url"),
        ),
        tools=(
            spell(ToolGroup, {"type": "namespace"}, tools="tools"),
            spell(ToolSpec, _AGENT_TOOLS, name="name", description="description", schema="parameters"),
        ),
    )
    history_field = "input"
    system_fields = ("instructions",)
    content_fields = ("previous_response_id", "conversation", "prompt")
    reference_field = "previous_response_id"
    # With this header Codex sends its tools and instructions as items of the input.
    passed_headers = (*Dialect.passed_headers, "x-openai-internal-codex-responses-lite")
    overflow_is_event = True  # Codex
    output_limits = ("max_output_tokens",)
    # Codex times the gap between events, and a comment is not one.
    keep_alive = b'event: keepalive\ndata: {"type":"keepalive","sequence_number":0}\n\n'

    def echo(self, reply: Json) -> list[Json]:
        return objects(reply.get("output"))

    def assembly(self) -> Assembly:
        return _Outputs()

    def ending(self, reply: Json) -> Ending | None:
        if not isinstance(reply.get("output"), list):
            return None
        called = any(as_text(item.get("type")).endswith("_call") for item in objects(reply["output"]))
        cause = as_text(as_dict(reply.get("incomplete_details")).get("reason"))
        reason = {
            "completed": "tool_calls" if called else "stop",
            "incomplete": "length" if cause in ("", "max_output_tokens") else cause,
            "cancelled": "abort",
            "failed": "abort",
        }.get(as_text(reply.get("status")), "")
        usage = reply.get("usage")
        cached = count(usage, "input_tokens_details", "cached_tokens")
        return Ending.of(reason, usage, count(usage, "input_tokens"), cached, "output_tokens")

    def stream(self, reply: Json, request: Request) -> bytes:
        begun: Json = reply | {
            "status": "in_progress",
            "output": [],
            "usage": None,
            "incomplete_details": None,
        }
        events: list[Json] = [{"type": "response.created", "response": begun}]
        for index, item in enumerate(objects(reply.get("output"))):
            place = {"output_index": index, "item_id": item.get("id")}
            events += [data | place for data in _item_events(item)]
        end = "incomplete" if reply.get("status") == "incomplete" else "completed"
        events.append({"type": f"response.{end}", "response": reply})
        return b"".join(event(data | {"sequence_number": number}) for number, data in enumerate(events))

    def length_stop(self, model: str, identifier: str) -> Json:
        return {
            "id": f"resp_{identifier}",
            "object": "response",
            "created_at": int(time.time()),
            "model": model,
            "status": "incomplete",
            "incomplete_details": {"reason": "max_output_tokens"},
            "output": [],
            "usage": {"input_tokens": 0, "output_tokens": 0, "total_tokens": 0},
        }

    def error(self, status: int, message: str, *, overflow: bool = False) -> Json:
        return openai_error(status, message, overflow)

    def error_event(self, status: int, message: str, *, overflow: bool = False) -> bytes:
        code = (
            "context_length_exceeded" if overflow else "invalid_prompt" if status == 400 else "server_error"
        )
        failed = {"id": "resp_failed", "object": "response", "status": "failed", "output": []}
        response = failed | {"error": {"code": code, "message": message}}
        return event({"type": "response.failed", "sequence_number": 0, "response": response})


def _item_events(item: Json) -> Iterator[Json]:
    """An item as it would have been streamed. Some clients read only the deltas, and some only its end."""
    kind, empty = as_text(item.get("type")), dict(item)
    deltas: list[Json] = []
    if kind in _STREAMED_FIELDS:
        name, field = _STREAMED_FIELDS[kind]
        empty[field] = ""
        deltas += _text_events(name, field, item)
    for holder, part_name in (("summary", "reasoning_summary_part"), ("content", "content_part")):
        for index, part in enumerate(objects(item.get(holder))):
            empty[holder] = []
            name, field = _STREAMED_FIELDS.get(as_text(part.get("type")), ("output_text", "text"))
            added = {"type": f"response.{part_name}.added", "part": part | {field: ""}}
            done = {"type": f"response.{part_name}.done", "part": part}
            deltas += [
                e | {f"{holder}_index": index} for e in (added, *_text_events(name, field, part), done)
            ]
    yield {"type": "response.output_item.added", "item": empty}
    yield from deltas
    yield {"type": "response.output_item.done", "item": item}


def _text_events(name: str, field: str, holder: Json) -> list[Json]:
    text = as_text(holder.get(field))
    return [
        {"type": f"response.{name}.delta", "delta": text, "logprobs": []},
        {"type": f"response.{name}.done", field: text, "logprobs": []},
    ]


class _Outputs(Assembly):
    """The last event repeats the whole reply, but some servers leave the output out of it."""

    def __init__(self) -> None:
        self._reply: Json = {}
        self._items: list[Json] = []

    def add(self, data: Json) -> None:
        kind = as_text(data.get("type")).removeprefix("response.")
        if kind == "output_item.done":
            self._items.append(as_dict(data.get("item")))
        elif kind in ("completed", "incomplete"):
            self._reply = as_dict(data.get("response"))
            self._reply["status"] = self._reply.get("status") or kind

    def reply(self) -> Json:
        return self._reply | {"output": self._reply.get("output") or self._items}
