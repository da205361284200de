"""OpenAI's Chat Completions."""

import json
import re
import time
from typing import Any

from rollyard.dialects.base import Assembly, Dialect, Ending, event
from rollyard.dialects.conversation import (
    Conversation,
    Grammar,
    ImageBlock,
    ModelMessage,
    Node,
    Reasoning,
    TextBlock,
    ToolCall,
    ToolResult,
    ToolSpec,
    spell,
)
from rollyard.dialects.errors import openai_error
from rollyard.dialects.request import Request
from rollyard.dialects.values import Json, as_dict, as_text, count, objects, parse

_DONE = b"data: [DONE]\n\n"
_USAGE_CHUNK = re.compile(rb'^data:(?=.*"usage": ?\{).*"choices": ?\[\].*\n\r?\n', re.MULTILINE)
_LENGTH = ("max_tokens", "model_length", "model_context_window_exceeded")
_SENT_WHOLE = ("role", "id", "type", "finish_reason", "native_finish_reason", "stop_reason", "format")
_CALL = spell(
    ToolCall,
    {"type": "function|(?s:.*)"},
    id="id",
    name="function.name|custom.name",
    arguments="function.arguments|custom.input",
)
_THOUGHT = spell(Reasoning, {}, blocks="reasoning_content|reasoning")
_REFUSAL = spell(TextBlock, {}, text="refusal")
_FUNCTION = {"name": "function.name", "description": "function.description", "schema": "function.parameters"}


class _ChatGrammar(Grammar):
    """A message's reasoning, refusal and tool calls stand beside its content, under keys of their own."""

    def read_message(self, value: Any) -> ModelMessage:
        message = super().read_message(value)
        rest = message.spelling.fixed if message.spelling else {}
        if key := next((key for key in ("reasoning_content", "reasoning") if as_text(rest.get(key))), None):
            message.blocks.insert(0, self.read_node({key: rest.pop(key)}, [_THOUGHT], 1))
        if as_text(rest.get("refusal")) and not value.get("content"):
            message.blocks.append(TextBlock(rest.pop("refusal"), spelling=_REFUSAL))
        if (calls := objects(rest.get("tool_calls"))) and calls == rest["tool_calls"]:
            message.blocks += [self.read_node(call, [_CALL], 1) for call in rest.pop("tool_calls")]
        return message

    def write_message(self, message: ModelMessage) -> Any:
        beside: Json = {}
        content: list[Node] = []
        for block in message.blocks:
            if isinstance(block, ToolCall):
                beside.setdefault("tool_calls", []).append(self.write_node(block, [_CALL]))
            elif isinstance(block, Reasoning) or block.spelling is _REFUSAL:
                beside |= self.write_node(block, [_THOUGHT])
            else:
                content.append(block)
        written = super().write_message(ModelMessage(message.role, content, spelling=message.spelling))
        return written | beside if beside else written


class Chat(Dialect):
    """OpenAI's Chat Completions, which nearly every engine and gateway also speaks."""

    name = "chat"
    title = "Chat Completions"
    path = "chat/completions"
    grammar = _ChatGrammar(
        spell(Conversation, {}, messages="messages", tools="tools"),
        messages=(
            spell(ToolResult, {"role": "tool"}, call_id="tool_call_id", blocks="content"),
            spell(ModelMessage, {}, role="role", blocks="content"),
        ),
        blocks=(
            spell(TextBlock, {"type": "text|.*_text|refusal"}, text="text|refusal"),
            spell(ImageBlock, {"type": "image_url"}, url="image_url.url|image_url"),
        ),
        tools=(
            spell(ToolSpec, {"type": "function"}, **_FUNCTION),
            spell(ToolSpec, {"type": "", "function.name": ".+"}, **_FUNCTION),
            spell(ToolSpec, {"type": "custom"}, name="custom.name", description="custom.description"),
        ),
    )
    history_field = "messages"
    content_fields = ("prediction",)
    hosted_fields = (
        *("web_search_options", "search_parameters", "enable_search", "web_search"),
        *("plugins", "mcp_servers", "data_sources"),
    )
    keeps_overflow_body = True
    output_limits = ("max_tokens", "max_completion_tokens")
    keep_alive = b": keep-alive\n\n"

    def stream_overrides(self, request: Request) -> Json:
        """A stream reports its usage only when asked."""
        return {"stream_options": as_dict(request.field("stream_options")) | {"include_usage": True}}

    def relay(self, stream: bytes, request: Request) -> bytes:
        """A client that did not ask for usage may not expect a chunk without choices."""
        if _wants_usage(request):
            return stream
        tail = stream.rfind(b"\n", 0, max(0, len(stream) - 8192)) + 1
        return stream[:tail] + _USAGE_CHUNK.sub(b"", stream[tail:])

    def echo(self, reply: Json) -> list[Json]:
        return [as_dict(c.get("message")) | {"role": "assistant"} for c in objects(reply.get("choices"))[:1]]

    def assembly(self) -> Assembly:
        return _Chunks()

    def ending(self, reply: Json) -> Ending | None:
        choices, usage = objects(reply.get("choices")), reply.get("usage")
        if not choices:
            return None
        reasons = [as_text(choice.get("finish_reason")) for choice in choices]
        reason = "error" if any(choice.get("error") for choice in choices) else min(reasons) and reasons[0]
        if reason == "stop" and as_dict(choices[0].get("message")).get("tool_calls"):
            reason = "tool_calls"
        reason = "length" if reason in _LENGTH else reason
        cached = count(usage, "prompt_tokens_details", "cached_tokens")
        return Ending.of(reason, usage, count(usage, "prompt_tokens"), cached, "completion_tokens")

    def stream(self, reply: Json, request: Request) -> bytes:
        head = {name: value for name, value in reply.items() if name != "usage"}
        head["object"] = "chat.completion.chunk"
        chunks: list[Json] = []
        for index, choice in enumerate(objects(reply.get("choices"))):
            delta = {name: v for name, v in as_dict(choice.get("message")).items() if v not in (None, [])}
            if calls := objects(delta.get("tool_calls")):
                delta["tool_calls"] = [call | {"index": place} for place, call in enumerate(calls)]
            first = {
                "index": index,
                "delta": delta,
                "logprobs": choice.get("logprobs"),
                "finish_reason": None,
            }
            last: Json = {"index": index, "delta": {}, "finish_reason": choice.get("finish_reason")}
            chunks += [head | {"choices": [first]}, head | {"choices": [last]}]
        if _wants_usage(request):
            chunks.append(head | {"choices": [], "usage": reply.get("usage")})
        return b"".join(event(chunk, named=False) for chunk in chunks) + _DONE

    def length_stop(self, model: str, identifier: str) -> Json:
        return {
            "id": f"chatcmpl-{identifier}",
            "object": "chat.completion",
            "created": int(time.time()),
            "model": model,
            "choices": [
                {"index": 0, "message": {"role": "assistant", "content": ""}, "finish_reason": "length"}
            ],
            "usage": {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0},
        }

    def error(self, status: int, message: str, *, overflow: bool = False) -> Json:
        return openai_error(status, message, overflow)

    def error_event(self, status: int, message: str, *, overflow: bool = False) -> bytes:
        if overflow:
            # OpenCode's SDK hands on only the message, and OpenCode compacts if that is such an event itself.
            message = json.dumps({"type": "error"} | self.error(status, message, overflow=True))
        return event({"type": "error"} | self.error(status, message, overflow=overflow), named=False) + _DONE


class _Chunks(Assembly):
    def __init__(self) -> None:
        self._reply: Json = {}
        self._choices: dict[int, Json] = {}
        self._calls: dict[int, dict[Any, Json]] = {}

    def add(self, data: Json) -> None:
        for part in objects(data.pop("choices", None)):
            index, delta = count(part, "index"), as_dict(part.pop("delta", None))
            for call in objects(delta.pop("tool_calls", None)):
                _add_call(self._calls.setdefault(index, {}), call)
            blank = {"index": index, "message": {"role": "assistant", "content": None}}
            _add(self._choices.setdefault(index, blank), part | {"message": delta})
        self._reply |= {name: value for name, value in data.items() if value is not None}

    def reply(self) -> Json:
        for index, made in self._calls.items():
            self._choices[index]["message"]["tool_calls"] = list(made.values())
        choices = [self._choices[index] for index in sorted(self._choices)]
        return self._reply | {"object": "chat.completion", "choices": choices}


def _wants_usage(request: Request) -> bool:
    return as_dict(request.field("stream_options")).get("include_usage") is True


def _add_call(calls: dict[Any, Json], delta: Json) -> None:
    """Some servers give no index, some give every call index 0, and some repeat the name in each piece."""
    index = delta.pop("index", None)
    key = index if isinstance(index, int) else as_text(delta.get("id")) or next(reversed(calls), 0)
    call = calls.setdefault(key, {})
    function, so_far = as_dict(delta.get("function")), as_dict(call.get("function"))
    renamed = function.get("name") and delta.get("id") and delta["id"] != call.get("id")
    if renamed and _is_whole(as_text(so_far.get("arguments")), as_text(function.get("arguments"))):
        calls[object()] = calls.pop(key)  # it is complete, and its index is now another call's
        call = calls[key] = {}
    elif function.get("name") == so_far.get("name"):
        function.pop("name", None)
    _add(call, delta)


def _is_whole(arguments: str, following: str) -> bool:
    """Parses only where one object could end and the next begin, since ids may change with every piece."""
    between = arguments[-64:].rstrip().endswith("}") and following.lstrip()[:1] in ("", "{")
    return between and isinstance(parse(arguments.encode()), dict)


def _add(whole: Json, delta: Json) -> None:
    for name, value in delta.items():
        old: Any = whole.pop(name, None)
        if isinstance(value, dict) and isinstance(old, dict):
            _add(old, value)
        elif (type(old), type(value)) in ((str, str), (list, list)) and name not in _SENT_WHOLE:
            old += value  # popped above, so that Python extends a string in place
        elif value is not None and not (value == "" and old):
            old = value
        whole[name] = old
