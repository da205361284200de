"""OpenAI's Responses."""

import time

from rollyard.dialects.base import Assembly, Dialect, Ending, event, output_tokens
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


class Responses(Dialect):
    """OpenAI's Responses."""

    name = "responses"
    title = "Responses"
    path = "responses"
    grammar = Grammar(
        spell(Conversation, {}, system="instructions", messages="input", tools="tools"),
        messages=(
            spell(ModelMessage, {"type": "message|"}, role="role", blocks="content"),
            spell(Reasoning, {"type": "reasoning"}, blocks="content|summary", signature="encrypted_content"),
            spell(ToolGroup, {"type": "additional_tools"}, tools="tools"),
            spell(ToolResult, {"type": "function_call_output|.*_output"}, call_id="call_id", blocks="output"),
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
        sent, written = count(usage, "input_tokens"), count(usage, "output_tokens")
        written = output_tokens(
            usage, sent, written, count(usage, "output_tokens_details", "reasoning_tokens")
        )
        return Ending.of(reason, sent, written, count(usage, "input_tokens_details", "cached_tokens"))

    def stream(self, reply: Json, request: Request) -> bytes:
        begun: Json = reply | {
            "status": "in_progress",
            "output": [],
            "usage": None,
            "incomplete_details": None,
        }
        events: list[Json] = [{"type": "response.created", "response": begun}]
        for index, item in enumerate(objects(reply.get("output"))):
            for stage in ("added", "done"):
                events.append({"type": f"response.output_item.{stage}", "output_index": index, "item": item})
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
