"""A request's content in one form for all dialects, from which it can be written back with nothing lost.

A dialect is a table of spellings, each of which says where its JSON keeps the fields of one kind of node.
A node that was read keeps its own spelling, with every key that no field took, such as a cache mark.
A node that has none is written in the table's. Agents write these requests, so any JSON must be readable.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from rollyard.dialects.values import Json, as_dict, as_text

# Past these, what an agent sent is kept whole as an UnknownItem, which costs far less.
_MOST_LEVELS = 8
_MOST_NODES_IN_A_LIST = 40_000
_DATA_URL = re.compile(r"data:([^;,]*);base64,")


class Spelling(msgspec.Struct, frozen=True):
    """How one kind of node is written. A path is keys joined by dots.

    In a table, `fixed` maps paths to patterns that must match and `paths` may list several places for a
    field, both with `|` between them and the usual one first. On a node, `fixed` is the rest of its JSON.
    """

    kind: "type[Node]"
    fixed: Json
    paths: dict[str, str]


class Node(msgspec.Struct, kw_only=True):
    """Any part of a conversation."""

    spelling: Spelling | None = None


class TextBlock(Node):
    """Without a spelling, and alone in its list, it is written as a plain string."""

    text: str = ""


class ImageBlock(Node):
    """An image that is not a link has both forms: a data URL, and its type and base64."""

    url: str = ""
    media_type: str = ""
    data: str = ""

    def __post_init__(self) -> None:
        if match := _DATA_URL.match(self.url):
            self.media_type, self.data = match[1], self.url[match.end() :]
        elif self.data and not self.url:
            self.url = f"data:{self.media_type};base64,{self.data}"


class Reasoning(Node):
    """The model's thoughts, and the signature or ciphertext that its server wants back."""

    blocks: list[Node] = []
    signature: str = ""


class ToolCall(Node):
    """`arguments` are as they were written: an object, or JSON in a string. `input` is free text."""

    id: str = ""
    name: str = ""
    arguments: Any = None
    input: str = ""


class ToolResult(Node):
    """What a tool returned."""

    call_id: str = ""
    blocks: list[Node] = []
    tools: list[Node] = []  # that a search for tools found


class ToolSpec(Node):
    """A tool whose calls come back to the agent. One that the server runs is an UnknownItem."""

    name: str = ""
    description: str = ""
    schema: Any = None


class ToolGroup(Node):
    """A namespace of tools, or tools that are offered from the history."""

    tools: list[Node] = []


class UnknownItem(Node):
    """What no spelling fits, as it came."""

    value: Any = None


class ModelMessage(Node):
    """One entry of the history. Where a dialect lists a block by itself, it is a message of that block.

    That of an unknown item has no role.
    """

    role: str = ""
    blocks: list[Node] = []


class Conversation(Node):
    """A request. Its parameters are the rest of its spelling."""

    system: list[Node] = []
    messages: list[ModelMessage] = []
    tools: list[Node] = []


_ROLES = {Reasoning: "assistant", ToolCall: "assistant", ToolResult: "tool", ToolGroup: "system"}
_PLAIN_PROMPT = Spelling(ModelMessage, {}, {})  # a string in place of the whole history


def spell(kind: type[Node], fixed: Mapping[str, str], **paths: str) -> Spelling:
    """One row of a dialect's table."""
    return Spelling(kind, dict(fixed), paths)


class Grammar:
    """Reads and writes by a dialect's table, which has the spellings for each field that holds a list."""

    def __init__(self, request: Spelling, **table: Sequence[Spelling]) -> None:
        self._request = request
        self._table = table | {"system": table["blocks"]}

    def read(self, body: Json) -> Conversation:
        conversation = self.read_node(body, [self._request], 0)
        assert isinstance(conversation, Conversation)
        return conversation

    def write(self, conversation: Conversation) -> Json:
        return as_dict(self.write_node(conversation, [self._request]))

    def read_message(self, value: Any) -> ModelMessage:
        node = self.read_node(value, self._table["messages"], 1)
        return node if isinstance(node, ModelMessage) else ModelMessage(_ROLES.get(type(node), ""), [node])

    def write_message(self, message: ModelMessage) -> Any:
        rows = self._table["messages"]
        alone = message.spelling is None and len(message.blocks) == 1
        listed = alone and (not message.role or any(row.kind is type(message.blocks[0]) for row in rows))
        return self.write_node(message.blocks[0] if listed else message, rows)

    def read_node(self, value: Any, rows: Sequence[Spelling], level: int) -> Node:
        row = next((row for row in rows if _fits(value, row)), None) if level < _MOST_LEVELS else None
        if row is None:
            return UnknownItem(value)
        rest, fields, paths = dict(value), {}, {}
        for name, places in row.paths.items():
            found = [(path, at) for path in places.split("|") if self._takes(name, at := _get(rest, path))]
            if found:
                paths[name], taken = max(found, key=lambda place: bool(place[1]))
                fields[name] = self._read_list(name, taken, level + 1) if name in self._table else taken
                holder, key = _copy_down(rest, paths[name])
                del holder[key]
        return row.kind(**fields, spelling=Spelling(row.kind, rest, paths))

    def write_node(self, node: Node, rows: Sequence[Spelling]) -> Any:
        if isinstance(node, UnknownItem):
            return node.value
        spelling = node.spelling or _usual(node, rows)
        value = dict(spelling.fixed)
        for name, path in spelling.paths.items():
            holder, key = _copy_down(value, path)
            holder[key] = (
                self._write_list(name, getattr(node, name)) if name in self._table else getattr(node, name)
            )
        return value

    def _takes(self, name: str, value: Any) -> bool:
        if name in self._table:
            return isinstance(value, list) or (isinstance(value, str) and name != "tools")
        return value is not None if name in ("arguments", "schema") else isinstance(value, str)

    def _read_list(self, name: str, value: str | list[Any], level: int) -> list[Any]:
        if name == "messages":
            if isinstance(value, str):
                return [ModelMessage("user", [TextBlock(value)], spelling=_PLAIN_PROMPT)]
            return [self.read_message(entry) for entry in value]
        if isinstance(value, str):
            return [TextBlock(value)]
        nodes = [self.read_node(entry, self._table[name], level) for entry in value[:_MOST_NODES_IN_A_LIST]]
        return nodes + [UnknownItem(entry) for entry in value[_MOST_NODES_IN_A_LIST:]]

    def _write_list(self, name: str, nodes: list[Any]) -> Any:
        match nodes:
            case [TextBlock(text, spelling=None)]:
                return text
            case [ModelMessage(_, blocks) as message] if message.spelling is _PLAIN_PROMPT:
                return self._write_list("blocks", blocks)
        if name == "messages":
            return [self.write_message(node) for node in nodes]
        return [self.write_node(node, self._table[name]) for node in nodes]


def _fits(value: Any, row: Spelling) -> bool:
    return isinstance(value, dict) and all(
        re.fullmatch(pattern, as_text(_get(value, path))) for path, pattern in row.fixed.items()
    )


def _usual(node: Node, rows: Sequence[Spelling]) -> Spelling:
    """The spelling for a new node: the row that holds most of it, without its empty fields."""
    filled = [name for name in node.__struct_fields__ if getattr(node, name) not in ("", None, [])]
    row = max(
        (r for r in rows if r.kind is type(node)), key=lambda r: sum(name in filled for name in r.paths)
    )
    fixed: Json = {}
    for path, pattern in row.fixed.items():
        if usual := pattern.split("|")[0]:
            holder, key = _copy_down(fixed, path)
            holder[key] = usual
    paths = {name: places.split("|")[0] for name, places in row.paths.items() if name in filled}
    return Spelling(row.kind, fixed, paths)


def _get(value: Any, path: str) -> Any:
    for key in path.split("."):
        value = as_dict(value).get(key)
    return value


def _copy_down(value: Json, path: str) -> tuple[Json, str]:
    """The object that holds a path's last key, and that key. Objects on the way are replaced by copies."""
    *way, last = path.split(".")
    for key in way:
        inner = value[key] = dict(as_dict(value.get(key)))
        value = inner
    return value, last
