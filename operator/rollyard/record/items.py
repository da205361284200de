"""A message as the record sees it: who spoke, the text, and the tool calls, without any dialect's layout."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from rollyard.dialects.base import Dialect
from rollyard.dialects.conversation import (
    ModelMessage,
    Node,
    Reasoning,
    TextBlock,
    ToolCall,
    ToolGroup,
    ToolResult,
    ToolSpec,
    UnknownItem,
)
from rollyard.dialects.values import Json, as_dict, as_text, parse
from rollyard.record.trajectory import StepCall

FINGERPRINT_VERSION = 1  # raised with any change to what a fingerprint covers

_MOST_ARGUMENT_LEVELS = 100
_MOST_ARGUMENT_VALUES = 100_000  # parsed, each takes some fifty times its size
_ROLES = {
    "system": "system",
    "developer": "system",
    "assistant": "assistant",
    "tool": "tool",
    "function": "tool",
}


class Item(msgspec.Struct, frozen=True):
    """One message, or one of the tool results that a message holds."""

    role: str  # system, user, assistant or tool; or tools, for an entry that only offers some
    text: str = ""
    reasoning: str = ""
    calls: tuple[StepCall, ...] = ()
    call_id: str = ""  # of a tool's result

    def fingerprint(self) -> int:
        """Identifies the item in any process and dialect.

        It ignores what agents change when they echo a message: layout, key order, cache marks, reasoning.
        """
        calls = [(call.function_name, call.arguments) for call in self.calls]
        covered = (FINGERPRINT_VERSION, self.role, self.text.strip(), self.call_id, calls)
        return int.from_bytes(hashlib.sha256(msgspec.json.encode(covered, order="sorted")).digest()[:8])


def read_items(dialect: Dialect, body: Json) -> list[Item]:
    """The items of a request, or of any one field of it."""
    conversation = dialect.grammar.read(body)
    system = [Item("system", text)] if (text := _text(conversation.system)) else []
    return system + [item for message in conversation.messages for item in _items(message)]


def read_reply(dialect: Dialect, reply: Any) -> list[Item]:
    """The items that a faithful agent would send back."""
    return read_items(dialect, {dialect.history_field: dialect.echo(as_dict(reply))})


def read_tools(dialect: Dialect, body: Json) -> list[Json]:
    """The tools that a request offers, with functions in the shape that ATIF asks for."""

    def described(tools: list[Node]) -> Iterator[Json]:
        for tool in tools:
            if isinstance(tool, ToolGroup):
                yield from described(tool.tools)
                continue
            written = as_dict(dialect.grammar.write_node(tool, ()))
            if isinstance(tool, ToolSpec) and tool.schema is not None and "function" not in written:
                function = {"name": tool.name, "description": tool.description, "parameters": tool.schema}
                written = {"type": "function", "function": function}
            yield written

    conversation = dialect.grammar.read(body)
    groups = [b for message in conversation.messages for b in message.blocks if isinstance(b, ToolGroup)]
    return list(filter(None, described([*conversation.tools, *groups])))


def merged(items: Iterable[Item]) -> Item:
    """One assistant turn, which a dialect may spread over several items."""
    items = list(items)
    return Item(
        "assistant",
        "\n".join(item.text for item in items if item.text),
        "\n".join(item.reasoning for item in items if item.reasoning),
        tuple(call for item in items for call in item.calls),
    )


def _items(message: ModelMessage) -> list[Item]:
    results, calls, thoughts, rest = [], [], [], []
    for block in message.blocks:
        match block:
            case ToolResult(call_id, blocks):
                results.append(Item("tool", _text(blocks), call_id=call_id))
            case ToolCall():
                calls.append(StepCall(block.id, block.name, _arguments(block)))
            case Reasoning(blocks):
                thoughts.append(_text(blocks))
            case ToolGroup():
                return [Item("tools")]
            case _:
                rest.append(block)
    if results and not rest:
        return results
    return [*results, Item(_ROLES.get(message.role, "user"), _text(rest), "\n".join(thoughts), tuple(calls))]


def _text(blocks: list[Node]) -> str:
    """A block that is not text, such as an image, is named in brackets."""

    def name(block: Node) -> str:
        value = block.value if isinstance(block, UnknownItem) else block.spelling and block.spelling.fixed
        return f"[{as_text(as_dict(value).get('type')) or 'content'}]"

    return "\n".join(block.text if isinstance(block, TextBlock) else name(block) for block in blocks)


def _arguments(call: ToolCall) -> Json:
    """Arguments that are not a JSON object are kept as they came, under `_raw`."""
    value = call.arguments
    if value is None:
        return {"input": call.input} if call.input else {}
    if isinstance(value, str) and sum(map(value.count, ",[{")) <= _MOST_ARGUMENT_VALUES:
        value = parse(value.encode() or b"{}")
    return value if isinstance(value, dict) and not _too_deep(value) else {"_raw": call.arguments}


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
