"""Anthropic Messages."""

import json
from collections.abc import Iterator

from .conversation import Conversation, Json, Message, Reply, ToolCall, halves, text_of
from .script import Script

_STOP_REASONS: dict[str | None, str] = {"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens"}


def read(request: Json) -> Conversation:
    system = [Message("system", text_of(request["system"]))] if request.get("system") else []
    tools = {tool["name"]: tool.get("input_schema") or {} for tool in request.get("tools") or []}
    return Conversation(
        system + [_message(message) for message in request["messages"]], tools, request.get("max_tokens")
    )


def _message(message: Json) -> Message:
    blocks = message["content"] if isinstance(message["content"], list) else []
    return Message(
        "tool" if any(block["type"] == "tool_result" for block in blocks) else message["role"],
        text_of(message["content"]),
        "".join(block["thinking"] for block in blocks if block["type"] == "thinking"),
        [ToolCall(use["name"], json.dumps(use["input"])) for use in blocks if use["type"] == "tool_use"],
    )


def whole(script: Script, request: Json, reply: Reply) -> Json:
    said, content = reply.message, []
    if said.reasoning:
        content.append({"type": "thinking", "thinking": said.reasoning, "signature": "scripted"})
    if said.text:
        content.append({"type": "text", "text": said.text})
    for call in said.calls:
        content.append(
            {"type": "tool_use", "id": call.id, "name": call.name, "input": _input(call.arguments)}
        )
    return {
        "id": f"msg_{reply.id}",
        "type": "message",
        "role": "assistant",
        "model": reply.model,
        "content": content,
        "stop_reason": _STOP_REASONS.get(reply.finish, reply.finish),
        "stop_sequence": None,
        "usage": {"input_tokens": len(reply.prompt_ids), "output_tokens": len(reply.output_ids)},
    }


def _input(arguments: str) -> object:
    """Broken JSON stays a string, which a stream sends as it is."""
    try:
        return json.loads(arguments)
    except ValueError:
        return arguments


def stream(script: Script, request: Json, reply: Reply) -> Iterator[Json | str]:
    message = whole(script, request, reply)
    opening = {"content": [], "stop_reason": None, "usage": message["usage"] | {"output_tokens": 1}}
    yield {"type": "message_start", "message": message | opening}
    yield {"type": "ping"}
    for index, block in enumerate(message["content"]):
        empty, deltas = _pieces(block)
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": len(reply.output_ids)}}
    yield {"type": "message_stop"}


def _pieces(block: Json) -> tuple[Json, list[Json]]:
    """What a block starts as, and the deltas that complete it."""
    if block["type"] == "text":
        return {"text": ""}, [{"type": "text_delta", "text": piece} for piece in halves(block["text"])]
    if block["type"] == "thinking":
        deltas = [{"type": "thinking_delta", "thinking": piece} for piece in halves(block["thinking"])]
        signature = {"type": "signature_delta", "signature": block["signature"]}
        return {"thinking": "", "signature": ""}, [*deltas, signature]
    pieces = halves(block["input"] if isinstance(block["input"], str) else json.dumps(block["input"]))
    return {"input": {}}, [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]


def stream_error(body: Json) -> Json:
    return {"type": "error", "error": body.get("error", body)}
