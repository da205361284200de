"""Rewrites the entries of a history as Chat Completions messages that any chat template can render."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from rollyard.dialects.conversation import (
    ImageBlock,
    ModelMessage,
    Node,
    Reasoning,
    TextBlock,
    ToolCall,
    ToolGroup,
    ToolResult,
    UnknownItem,
)
from rollyard.dialects.translation.bridge import Untranslatable, extras, type_of
from rollyard.dialects.translation.tools import Function, function_name, functions
from rollyard.dialects.values import Json, as_text

_ROLES = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}
_RESULTS = ("tool_result", "function_call_output", "custom_tool_call_output", "tool_search_output")
_BETWEEN = "\n\n"


def chat_messages(message: ModelMessage) -> Iterator[Json]:
    """One entry as messages: each of its tool results, and then the rest. Raises Untranslatable."""
    said: list[Node] = []
    thoughts: list[str] = []
    calls: list[Json] = []
    for block in message.blocks:
        match block:
            case ToolResult():
                yield _result(block)
            case ToolCall():
                calls.append(_call(block))
            case Reasoning():
                thoughts.append(_thought(block))
            case ToolGroup():
                pass  # see offered_in
            case _:
                said.append(block)
    if said or thoughts or calls:
        yield _message(_role(message), _parts(said), thoughts, calls)


def offered_in(message: ModelMessage) -> list[Function]:
    """The tools that an entry adds to the request's own."""
    holders = [block for block in message.blocks if isinstance(block, ToolGroup | ToolResult)]
    return [function for holder in holders for function in functions(holder.tools)]


def joined(role: str, messages: Sequence[Json]) -> Json:
    """Neighbours as one message, since templates want one system prompt and then turns that alternate."""
    parts: list[Json] = []
    for message in messages:
        content = message["content"] or []
        parts += [_text(content)] if isinstance(content, str) else content
    thoughts = [message.get("reasoning_content", "") for message in messages]
    return _message(role, parts, thoughts, [call for each in messages for call in each.get("tool_calls", ())])


def _role(message: ModelMessage) -> str:
    if type_of(message) == "agent_message":  # from another of Codex's agents
        return "user"
    if isinstance(first := message.blocks[0], UnknownItem) and not message.role:
        raise Untranslatable(f"an item of type {type_of(first)!r}")
    if message.role not in _ROLES:
        raise Untranslatable(f"a message with the role {message.role[:100]!r}")
    return _ROLES[message.role]


def _message(role: str, parts: list[Json], thoughts: list[str], calls: list[Json]) -> Json:
    message: Json = {"role": role, "content": _content(parts) or (None if calls else "")}
    if thought := _BETWEEN.join(filter(None, thoughts)):
        message |= {"reasoning_content": thought, "reasoning": thought}  # engines read one or the other
    if (thought or calls) and role != "assistant":
        raise Untranslatable(f"reasoning or a tool call in a {role} message")
    return message | ({"tool_calls": calls} if calls else {})


def _content(parts: list[Json]) -> str | list[Json]:
    """Text alone is a string, which many templates need."""
    if all(part["type"] == "text" for part in parts):
        return _BETWEEN.join(part["text"] for part in parts)
    return parts


def _parts(blocks: Sequence[Node]) -> list[Json]:
    parts: list[Json] = []
    for block in blocks:
        if isinstance(block, TextBlock):
            parts += [_text(block.text)] if block.text else []
        elif isinstance(block, ImageBlock) and block.url:
            detail = extras(block).get("detail")
            asked = {"detail": detail} if detail in ("low", "high") else {}
            parts.append({"type": "image_url", "image_url": {"url": block.url} | asked})
        elif type_of(block) == "tool_reference":  # deferred tools are offered like any other
            parts.append(_text(f"The tool {as_text(extras(block).get('tool_name'))} is available."))
        else:
            stored = " without a URL or data" if isinstance(block, ImageBlock) else ""
            raise Untranslatable(f"a block of type {type_of(block)!r}{stored}")
    return parts


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _thought(block: Reasoning) -> str:
    text = _content(_parts(block.blocks))
    if not isinstance(text, str) or (block.signature and not text):
        raise Untranslatable(f"a block of type {type_of(block)!r} that only its vendor's server can read")
    return text


def _call(call: ToolCall) -> Json:
    name, kind = call.name, type_of(call) or call.name[:100]  # a call with no name is named by its type
    arguments: Any = {} if call.arguments is None else call.arguments
    if kind == "custom_tool_call":
        arguments = {"input": call.input}
    elif kind == "tool_search_call":
        name = "tool_search"
    elif kind not in ("tool_use", "function_call"):
        raise Untranslatable(f"a tool call of type {kind!r}")
    if isinstance(arguments, dict) and list(arguments) == ["_raw"]:  # the model's, which were no object
        arguments = arguments["_raw"]
    function = {
        "name": function_name(as_text(extras(call).get("namespace")), name),
        "arguments": arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False),
    }
    return {"id": call.id, "type": "function", "function": function}


def _result(result: ToolResult) -> Json:
    if type_of(result) not in _RESULTS:
        raise Untranslatable(f"a tool result of type {type_of(result)!r}")
    parts = [_text("The tool failed.")] if extras(result).get("is_error") is True else []
    parts += _parts(result.blocks)
    parts += [_text(f"The tool {function.name} is available.") for function in functions(result.tools)]
    return {"role": "tool", "tool_call_id": result.call_id, "content": _content(parts)}
