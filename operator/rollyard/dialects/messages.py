"""Anthropic's Messages."""

from collections import defaultdict
from collections.abc import Mapping
from typing import ClassVar

import msgspec

from rollyard.dialects.base import Assembly, Dialect, Ending, event
from rollyard.dialects.conversation import (
    Conversation,
    Grammar,
    ImageBlock,
    ModelMessage,
    Reasoning,
    TextBlock,
    ToolCall,
    ToolResult,
    ToolSpec,
    spell,
)
from rollyard.dialects.request import Request
from rollyard.dialects.values import Json, as_arguments, as_dict, as_text, count, objects

_STOP_REASONS = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
}
_ERROR_TYPES = {404: "not_found_error", 413: "request_too_large", 429: "rate_limit_error"}
_AGENT_TOOLS = "|custom|(bash|text_editor|computer|memory|tool_search)_.*"
_TOO_LONG = "prompt is too long"  # the words on which Claude Code compacts


class Messages(Dialect):
    """Anthropic's Messages."""

    name = "messages"
    title = "Anthropic Messages"
    path = "messages"
    grammar = Grammar(
        spell(Conversation, {}, system="system", messages="messages", tools="tools"),
        messages=(spell(ModelMessage, {}, role="role", blocks="content"),),
        blocks=(
            spell(TextBlock, {"type": "text"}, text="text"),
            spell(
                ImageBlock,
                {"type": "image", "source.type": "base64"},
                media_type="source.media_type",
                data="source.data",
            ),
            spell(ImageBlock, {"type": "image", "source.type": "url"}, url="source.url"),
            spell(Reasoning, {"type": "thinking|.*thinking"}, blocks="thinking", signature="signature|data"),
            spell(ToolCall, {"type": "tool_use|.*tool_use"}, id="id", name="name", arguments="input"),
            spell(ToolResult, {"type": "tool_result"}, call_id="tool_use_id", blocks="content"),
        ),
        tools=(
            spell(
                ToolSpec,
                {"type": _AGENT_TOOLS},
                name="name",
                description="description",
                schema="input_schema",
            ),
        ),
    )
    history_field = "messages"
    system_fields = ("system",)
    hosted_fields = ("mcp_servers", "container")
    default_headers: ClassVar[Mapping[str, str]] = {"anthropic-version": "2023-06-01"}
    key_header = "x-api-key"
    output_limits = ("max_tokens",)
    keep_alive = b'event: ping\ndata: {"type":"ping"}\n\n'

    def echo(self, reply: Json) -> list[Json]:
        return [{"role": "assistant", "content": reply.get("content")}]

    def assembly(self) -> Assembly:
        return _Blocks()

    def ending(self, reply: Json) -> Ending | None:
        if not isinstance(reply.get("content"), list):
            return None
        usage, reason = reply.get("usage"), as_text(reply.get("stop_reason"))
        cached = count(usage, "cache_read_input_tokens")
        sent = count(usage, "input_tokens") + count(usage, "cache_creation_input_tokens") + cached
        return Ending.of(_STOP_REASONS.get(reason, reason), usage, sent, cached, "output_tokens")

    def stream(self, reply: Json, request: Request) -> bytes:
        events: list[Json] = [
            {"type": "message_start", "message": reply | {"content": [], "stop_reason": None}}
        ]
        for index, block in enumerate(objects(reply.get("content"))):
            texts = [name for name in ("text", "thinking", "signature") if name in block]
            deltas = [{"type": f"{name}_delta", name: block[name]} for name in texts]
            empty = block | dict.fromkeys(texts, "")
            if "input" in block:
                arguments = msgspec.json.encode(block["input"]).decode()
                deltas.append({"type": "input_json_delta", "partial_json": arguments})
                empty["input"] = {}
            events.append({"type": "content_block_start", "index": index, "content_block": empty})
            events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
            events.append({"type": "content_block_stop", "index": index})
        end = {name: reply.get(name) for name in ("stop_reason", "stop_sequence")}
        events += [
            {"type": "message_delta", "delta": end, "usage": reply.get("usage")},
            {"type": "message_stop"},
        ]
        return b"".join(map(event, events))

    def length_stop(self, model: str, identifier: str) -> Json:
        return {
            "id": f"msg_{identifier}",
            "type": "message",
            "role": "assistant",
            "model": model,
            "content": [{"type": "text", "text": ""}],
            "stop_reason": "max_tokens",
            "stop_sequence": None,
            "usage": {"input_tokens": 0, "output_tokens": 0},
        }

    def error(self, status: int, message: str, *, overflow: bool = False) -> Json:
        if overflow and _TOO_LONG not in message:
            message = f"{_TOO_LONG}: {message}"
        kind = "api_error" if status >= 500 else _ERROR_TYPES.get(status, "invalid_request_error")
        return {"type": "error", "error": {"type": kind, "message": message}}

    def error_event(self, status: int, message: str, *, overflow: bool = False) -> bytes:
        return event(self.error(status, message, overflow=overflow))


class _Blocks(Assembly):
    def __init__(self) -> None:
        self._reply: Json = {}
        self._blocks: dict[int, Json] = {}
        self._texts: dict[tuple[int, str], bytearray] = defaultdict(bytearray)
        self._stopped = False

    def add(self, data: Json) -> None:
        index, delta = count(data, "index"), as_dict(data.get("delta"))
        match data.get("type"):
            case "message_start":
                self._reply = as_dict(data.get("message"))
            case "content_block_start":
                self._blocks[index] = as_dict(data.get("content_block"))
            case "content_block_delta" if (block := self._blocks.get(index)) is not None:
                if "citation" in delta:
                    block["citations"] = cited if isinstance(cited := block.get("citations"), list) else []
                    block["citations"].append(delta["citation"])
                for name, value in delta.items():
                    if name != "type" and isinstance(value, str):
                        self._texts[index, name] += value.encode()
            case "message_delta":
                usage = {name: v for name, v in as_dict(data.get("usage")).items() if v is not None}
                self._reply |= delta | {"usage": as_dict(self._reply.get("usage")) | usage}
            case "message_stop":
                self._stopped = True

    def reply(self) -> Json:
        blocks = {index: dict(block) for index, block in self._blocks.items()}
        for (index, name), text in self._texts.items():
            _finish(blocks[index], name, text.decode())
        return (
            self._reply
            | {"content": list(blocks.values())}
            | ({} if self._stopped else {"stop_reason": None})
        )


def _finish(block: Json, name: str, text: str) -> None:
    if name != "partial_json":
        block[name] = as_text(block.get(name)) + text
    elif text:
        block["input"] = as_arguments(text)
