"""The Responses API."""

import time
from collections.abc import Iterator

from .conversation import Conversation, Json, Message, Reply, ToolCall, halves, text_of
from .script import Script

_INCOMPLETE: dict[str | None, str] = {"stop": "", "tool_calls": "", "length": "max_output_tokens"}


def read(request: Json) -> Conversation:
    given = request["input"]
    items = [{"role": "user", "content": given}] if isinstance(given, str) else given
    system = [Message("system", request["instructions"])] if request.get("instructions") else []
    tools = {
        tool.get("name", tool["type"]): tool.get("parameters") or {} for tool in request.get("tools") or []
    }
    return Conversation(system + [_message(item) for item in items], tools, request.get("max_output_tokens"))


def _message(item: Json) -> Message:
    kind = item.get("type", "message")
    if kind == "function_call":
        return Message("assistant", calls=[ToolCall(item["name"], item["arguments"])])
    if kind == "reasoning":
        return Message("assistant", reasoning=text_of(item.get("summary")))
    if kind == "message":
        return Message(item["role"], text_of(item["content"]))
    return Message("tool", text_of(item.get("output")))


def whole(script: Script, request: Json, reply: Reply) -> Json:
    prompt, output = len(reply.prompt_ids), len(reply.output_ids)
    reason = _INCOMPLETE.get(reply.finish, reply.finish or "unknown")
    return {
        "id": f"resp_{reply.id}",
        "object": "response",
        "created_at": int(time.time()),
        "model": reply.model,
        "status": "incomplete" if reason else "completed",
        "incomplete_details": {"reason": reason} if reason else None,
        "error": None,
        "output": list(_items(reply)),
        "usage": {
            "input_tokens": prompt,
            "input_tokens_details": {"cached_tokens": 0},
            "output_tokens": output,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": prompt + output,
        },
    }


def _items(reply: Reply) -> Iterator[Json]:
    said = reply.message
    if said.reasoning:
        summary = [{"type": "summary_text", "text": said.reasoning}]
        yield {"type": "reasoning", "id": f"rs_{reply.id}", "summary": summary}
    if said.text:
        content = [{"type": "output_text", "text": said.text, "annotations": []}]
        yield {
            "type": "message",
            "id": f"msg_{reply.id}",
            "role": "assistant",
            "status": "completed",
            "content": content,
        }
    for call in said.calls:
        yield {
            "type": "function_call",
            "id": f"fc_{call.id}",
            "call_id": call.id,
            "name": call.name,
            "arguments": call.arguments,
            "status": "completed",
        } | ({"namespace": call.namespace} if call.namespace else {})


def stream(script: Script, request: Json, reply: Reply) -> Iterator[Json | str]:
    response = whole(script, request, reply)
    opening = response | {"status": "in_progress", "incomplete_details": None, "output": [], "usage": None}
    events = [("created", {"response": opening})]
    for index, item in enumerate(response["output"]):
        events += [(kind, fields | {"output_index": index}) for kind, fields in _item_events(item)]
    if reply.finish:
        events.append((response["status"], {"response": response}))
    for number, (kind, fields) in enumerate(events):
        yield {"type": f"response.{kind}", "sequence_number": number} | fields


def _item_events(item: Json) -> Iterator[tuple[str, Json]]:
    at = {"item_id": item["id"]}
    if item["type"] == "function_call":
        yield "output_item.added", {"item": item | {"arguments": "", "status": "in_progress"}}
        for piece in halves(item["arguments"]):
            yield "function_call_arguments.delta", at | {"delta": piece}
        yield "function_call_arguments.done", at | {"arguments": item["arguments"]}
    else:
        field, part_event, text_event = {
            "reasoning": ("summary", "reasoning_summary_part", "reasoning_summary_text"),
            "message": ("content", "content_part", "output_text"),
        }[item["type"]]
        part = item[field][0]
        at[f"{field}_index"] = 0
        yield "output_item.added", {"item": item | {field: []}}
        yield f"{part_event}.added", at | {"part": part | {"text": ""}}
        for piece in halves(part["text"]):
            yield f"{text_event}.delta", at | {"delta": piece}
        yield f"{text_event}.done", at | {"text": part["text"]}
        yield f"{part_event}.done", at | {"part": part}
    yield "output_item.done", {"item": item}


def stream_error(body: Json) -> Json:
    response = {"id": "resp_scripted", "object": "response", "status": "failed", "output": []}
    return {"type": "response.failed", "response": response | {"error": body.get("error", body)}}
