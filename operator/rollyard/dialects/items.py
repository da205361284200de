"""The three dialects' messages in one shape. The agent wrote them, so any JSON at all must be readable."""

from collections.abc import Iterable
from typing import Any

import msgspec

from rollyard.dialects.values import as_dict, as_text, objects, parse

_MOST_ARGUMENT_LEVELS = 100
_MOST_ARGUMENT_VALUES = 100_000  # parsed, each takes some fifty times its size


class ToolCall(msgspec.Struct, frozen=True):
    id: str
    name: str
    arguments: dict[str, Any]


class Item(msgspec.Struct, frozen=True):
    role: str  # system, user, assistant or tool
    text: str = ""
    reasoning: str = ""
    calls: tuple[ToolCall, ...] = ()
    call_id: str = ""  # of a tool's result

    def fingerprint(self) -> int:
        """Ignores what agents change when they echo a message: layout, key order, cache marks, reasoning."""
        calls = [(call.name, call.arguments) for call in self.calls]
        return hash((self.role, self.text.strip(), self.call_id, msgspec.json.encode(calls, order="sorted")))


def text_of(content: Any) -> str:
    """A string or a list of blocks. A block that is not text, such as an image, is named in brackets."""
    if isinstance(content, str):
        return content
    return "\n".join(_block_text(block) for block in objects(content))


def merged(items: Iterable[Item]) -> Item:
    """One assistant turn, which Responses spreads over several items."""
    items = list(items)
    return Item(
        "assistant",
        "\n".join(item.text for item in items if item.text),
        "\n".join(item.reasoning for item in items if item.reasoning),
        tuple(call for item in items for call in item.calls),
    )


def read_message(dialect: str, message: Any) -> list[Item]:
    reader = {"chat": _chat, "responses": _responses, "messages": _messages}.get(dialect, _chat)
    return reader(as_dict(message))


def read_reply(dialect: str, reply: Any) -> list[Item]:
    """The items that a faithful agent would echo."""
    reply = as_dict(reply)
    if dialect == "responses":
        return [item for output in objects(reply.get("output")) for item in _responses(output)]
    if dialect == "messages":
        return _messages(reply | {"role": "assistant"})
    choices = objects(reply.get("choices"))
    return _chat(as_dict(choices[0].get("message")) | {"role": "assistant"}) if choices else []


def read_tools(tools: Any) -> list[dict[str, Any]]:
    """In the shape of Chat Completions, which is what ATIF asks for."""
    found = []
    for tool in objects(tools):
        for member in objects(tool.get("tools")) if tool.get("type") == "namespace" else [tool]:
            schema = member.get("input_schema") or member.get("parameters")
            if schema is None:
                found.append(member)
                continue
            described = {"name": member.get("name"), "description": member.get("description", "")}
            found.append({"type": "function", "function": described | {"parameters": schema}})
    return found


def _block_text(block: dict[str, Any]) -> str:
    text = block.get("text", block.get("refusal"))
    return text if isinstance(text, str) else f"[{as_text(block.get('type')) or 'content'}]"


def _role(message: dict[str, Any]) -> str:
    role = as_text(message.get("role"))
    return {"developer": "system", "function": "tool"}.get(role) or (
        role if role in ("system", "assistant", "tool") else "user"
    )


def _call(identifier: Any, name: Any, arguments: Any) -> ToolCall:
    """Arguments that are not a JSON object are kept as they came, under `_raw`."""
    value = arguments
    if isinstance(arguments, str) and sum(map(arguments.count, ",[{")) <= _MOST_ARGUMENT_VALUES:
        value = parse(arguments.encode() or b"{}")
    if not isinstance(value, dict) or _too_deep(value):
        value = {} if arguments is None else {"_raw": arguments}
    return ToolCall(as_text(identifier), as_text(name), value)


def _too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(_MOST_ARGUMENT_LEVELS):
        nested = [entry for entry in level if isinstance(entry, dict | list)]
        level = [
            child for entry in nested for child in (entry.values() if isinstance(entry, dict) else entry)
        ]
        if not level:
            return False
    return True


def _chat(message: dict[str, Any]) -> list[Item]:
    calls = []
    for call in objects(message.get("tool_calls")):
        function = as_dict(call.get("function") or call.get("custom"))
        calls.append(
            _call(call.get("id"), function.get("name"), function.get("arguments", function.get("input")))
        )
    text = text_of(message.get("content")) or as_text(message.get("refusal"))
    reasoning = as_text(message.get("reasoning_content")) or as_text(message.get("reasoning"))
    return [Item(_role(message), text, reasoning, tuple(calls), as_text(message.get("tool_call_id")))]


def _responses(item: dict[str, Any]) -> list[Item]:
    kind = as_text(item.get("type")) or "message"
    if kind == "message":
        return [Item(_role(item), text_of(item.get("content")))]
    if kind == "reasoning":
        return [Item("assistant", reasoning=text_of(item.get("content")) or text_of(item.get("summary")))]
    if kind.endswith("_output"):
        return [Item("tool", text_of(item.get("output")), call_id=as_text(item.get("call_id")))]
    if kind.endswith("_call"):
        arguments = item.get("arguments", item.get("action", {"input": item.get("input")}))
        call = _call(item.get("call_id") or item.get("id"), item.get("name") or kind, arguments)
        return [Item("assistant", calls=(call,))]
    return [Item("user", f"[{kind}]")]


def _messages(message: dict[str, Any]) -> list[Item]:
    role, content = _role(message), message.get("content")
    if isinstance(content, str):
        return [Item(role, content)]
    results, calls, thoughts, rest = [], [], [], []
    for block in objects(content):
        kind = as_text(block.get("type"))
        if kind == "tool_result":
            results.append(
                Item("tool", text_of(block.get("content")), call_id=as_text(block.get("tool_use_id")))
            )
        elif kind.endswith("tool_use"):
            calls.append(_call(block.get("id"), block.get("name"), block.get("input")))
        elif kind.endswith("thinking"):
            thoughts.append(as_text(block.get("thinking")))
        else:
            rest.append(block)
    if results and not rest:
        return results
    return [*results, Item(role, text_of(rest), "\n".join(thoughts), tuple(calls))]
