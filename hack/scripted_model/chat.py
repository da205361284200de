"""Chat Completions."""

import time
from collections.abc import Iterator

from . import engines
from .conversation import Conversation, Json, Message, Reply, ToolCall, halves, text_of
from .script import Script


def read(request: Json) -> Conversation:
    messages = [
        Message(
            message["role"],
            text_of(message.get("content")),
            message.get("reasoning") or message.get("reasoning_content") or "",
            [
                ToolCall(call["function"]["name"], call["function"]["arguments"])
                for call in message.get("tool_calls") or []
            ],
        )
        for message in request["messages"]
    ]
    functions = [tool["function"] for tool in request.get("tools") or []]
    tools = {tool["name"]: tool.get("parameters") or {} for tool in functions}
    return Conversation(messages, tools, request.get("max_completion_tokens") or request.get("max_tokens"))


def whole(script: Script, request: Json, reply: Reply) -> Json:
    said = reply.message
    message: Json = {"role": "assistant", "content": said.text or None}
    if said.reasoning:
        message[engines.reasoning_field(script)] = said.reasoning
    if said.calls:
        message["tool_calls"] = [_call(call, call.arguments) for call in said.calls]
    for_completion, for_choice = engines.additions(script, request, reply)
    choice = {"index": 0, "message": message, "finish_reason": reply.finish} | for_choice
    return _head(reply, "chat.completion") | {"choices": [choice], "usage": _usage(reply)} | for_completion


def stream(script: Script, request: Json, reply: Reply) -> Iterator[Json | str]:
    head, said = _head(reply, "chat.completion.chunk"), reply.message
    for_completion, for_choice = engines.additions(script, request, reply)

    def chunk(delta: Json, **fields: object) -> Json:
        return head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None} | fields]}

    yield chunk({"role": "assistant", "content": ""}) | for_completion
    for piece in halves(said.reasoning):
        yield chunk({engines.reasoning_field(script): piece})
    for piece in halves(said.text):
        yield chunk({"content": piece})
    for index, call in enumerate(said.calls):
        yield chunk({"tool_calls": [{"index": index} | _call(call, "")]})
        for piece in halves(call.arguments):
            yield chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    yield chunk({}, finish_reason=reply.finish, **for_choice)
    if (request.get("stream_options") or {}).get("include_usage"):
        yield head | {"choices": [], "usage": _usage(reply)}
    yield "[DONE]"


def stream_error(body: Json) -> Json:
    return {"error": body.get("error", body)}


def _head(reply: Reply, kind: str) -> Json:
    return {"id": f"chatcmpl-{reply.id}", "object": kind, "created": int(time.time()), "model": reply.model}


def _call(call: ToolCall, arguments: str) -> Json:
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}


def _usage(reply: Reply) -> Json:
    prompt, output = len(reply.prompt_ids), len(reply.output_ids)
    return {"prompt_tokens": prompt, "completion_tokens": output, "total_tokens": prompt + output}
