"""Takes out of a request whatever would have the model's server go to the network for the agent.

That is hosted tools, and links to images or files. Servers keep adding tools, so a type is hosted unless
the dialect's grammar knows that the agent runs it.
"""

import re

import msgspec

from rollyard.dialects.base import Dialect
from rollyard.dialects.conversation import Node, TextBlock, ToolCall, ToolGroup, ToolResult, UnknownItem
from rollyard.dialects.request import Part, Request
from rollyard.dialects.values import Json, as_dict, as_text, parse

# Spares most messages the parsing. A key may be spelled with escapes.
_MAY_REACH_OUT = re.compile(rb'url"|"tools"|"file_|\\u00[5-7]')
# In compact JSON, where the quotes inside a string are escaped.
_LINK = re.compile(rb'url":"(?!data:)|"file_(data|id)":"\w+://')
_NO_LINK = "[A link was left out, because this task has no network.]"
_UNREADABLE = "a message that could not be checked for links"


def offline(dialect: Dialect, request: Request) -> tuple[Request, list[str]]:
    """The request to send, and the names of what was taken out."""
    asked = [name for name in dialect.hosted_fields if name in request.fields]
    removed = [name for name in asked if bytes(request.fields[name].data) not in (b"null", b"false", b"[]")]
    fields = {name: part for name, part in request.fields.items() if name not in removed}
    for name in fields.keys() & {"tools", *dialect.system_fields}:
        value = request.field(name)
        if value is None and bytes(fields[name].data) != b"null":
            removed.append(name)
            del fields[name]
        elif kept := _without_network(dialect, {name: value}, removed):
            fields[name] = Part.of(kept[name])
    choice, had_tools = as_dict(request.field("tool_choice")), request.fields.get("tools")
    if fields.get("tools") is not had_tools and not Request(fields, None).field("tools"):
        fields = {n: p for n, p in fields.items() if n not in ("tools", "tool_choice", "parallel_tool_calls")}
    elif choice.get("type") in removed or choice.get("name") in removed:
        del fields["tool_choice"]
    history = request.history and [_message(dialect, part, removed) for part in request.history]
    return Request(fields, history), list(dict.fromkeys(removed))


def _message(dialect: Dialect, part: Part, removed: list[str]) -> Part:
    if not _MAY_REACH_OUT.search(part.data):
        return part
    if (value := parse(part.data)) is None:
        removed.append(_UNREADABLE)
        return Part.of({"role": "user", "content": _NO_LINK})
    kept = _without_network(dialect, {dialect.history_field: [value]}, removed)
    return Part.of(kept[dialect.history_field][0]) if kept else part


def _without_network(dialect: Dialect, body: Json, removed: list[str]) -> Json | None:
    """None if there is nothing to take out."""

    def keep_tool(tool: Node) -> bool:
        if isinstance(tool, ToolGroup):
            tool.tools = list(filter(keep_tool, tool.tools))
        elif isinstance(tool, UnknownItem):
            value = as_dict(tool.value)
            name = as_text(value.get("name") or value.get("type")) or next(iter(value), "a tool")
            removed.append(name[:100])
        return not isinstance(tool, UnknownItem)

    def unlinked(block: Node) -> Node:
        if isinstance(block, ToolResult):
            block.blocks = list(map(unlinked, block.blocks))
        if isinstance(block, ToolGroup | ToolResult):
            block.tools = list(filter(keep_tool, block.tools))
        elif not isinstance(block, TextBlock | ToolCall):
            written = msgspec.json.encode(dialect.grammar.write_node(block, ()))
            if _LINK.search(written):
                removed.append("a link to an image or a file")
                return TextBlock(_NO_LINK)
        return block

    conversation, before = dialect.grammar.read(body), len(removed)
    conversation.tools = list(filter(keep_tool, conversation.tools))
    conversation.system = list(map(unlinked, conversation.system))
    for message in conversation.messages:
        message.blocks = list(map(unlinked, message.blocks))
    return dialect.grammar.write(conversation) if len(removed) > before else None
