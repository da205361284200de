"""What a dialect must know, and what is the same in all of them."""

import abc
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import msgspec

from rollyard.dialects.conversation import (
    Conversation,
    Grammar,
    ImageBlock,
    ModelMessage,
    Node,
    TextBlock,
    ToolCall,
    ToolGroup,
    ToolResult,
    UnknownItem,
)
from rollyard.dialects.request import Part, Request
from rollyard.dialects.values import Json, as_dict, as_text, count, parse

_FILLER = "Go on to row {}, and add 1. "  # at least as many tokens a byte as code has
_BLACK_SQUARE = (  # 64 pixels wide, since some models refuse a smaller one
    "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAEAAAABAAQAAAACCEkxzAAAAD0lEQVR42mNgGAWjgHwAAA"
    "JAAAHgTR1EAAAAAElFTkSuQmCC"
)
# In compact JSON, where the quotes inside a string are escaped.
_LINK = re.compile(rb'_url":(\{[^{}]*"url":)?"(?!data:)|"type":"url"')
_MAY_REACH_OUT = re.compile(rb'url"|"tools"|\\u00[5-7]')
_NO_LINK = "[A link was left out, because this task has no network.]"


@dataclass(frozen=True)
class Ending:
    """Why a reply stopped and what it used. None is for what the server did not say."""

    stop_reason: str | None  # stop, tool_calls, length, or the server's own word
    input_tokens: int | None  # with those that were cached
    output_tokens: int | None  # with those of its reasoning
    cached_tokens: int

    @classmethod
    def of(cls, stop_reason: str, usage: Any, sent: int, cached: int, written: str) -> "Ending":
        """`written` is the key in `usage` for the output. No prompt is empty, so 0 means nobody counted.

        Some providers count reasoning apart from the output, which then shows in the total.
        """
        output, reasoning = count(usage, written), count(usage, f"{written}_details", "reasoning_tokens")
        output += reasoning if reasoning > output else 0
        output = max(output, count(usage, "total_tokens") - sent) if sent else output
        counted = output or (sent and as_dict(usage).get(written) == 0)
        return cls(stop_reason or None, sent or None, output if counted else None, cached)


class Assembly(abc.ABC):
    """Adds up the events of one stream, in time that is linear in their number."""

    @abc.abstractmethod
    def add(self, data: Json) -> None: ...

    @abc.abstractmethod
    def reply(self) -> Json:
        """The reply so far. It has no finish reason until the stream is complete."""


class _Role(msgspec.Struct):
    role: str = ""


class Dialect(abc.ABC):
    """One wire format: how to read and write its requests, replies, streams and errors."""

    name: str
    title: str
    path: str  # below the API root
    grammar: Grammar
    history_field: str
    system_fields: tuple[str, ...] = ()
    content_fields: tuple[str, ...] = ()  # others that stand for part of the prompt
    reference_field: str | None = None  # names an earlier reply, whose history the server has kept
    output_limits: tuple[str, ...]  # its names for max_tokens
    hosted_fields: tuple[str, ...] = ()  # those that have the server go to the network
    keep_alive: bytes  # an event that clients ignore
    default_headers: ClassVar[Mapping[str, str]] = {}
    key_header: str | None = None  # where its maker takes the key, if not as a bearer token
    overflow_is_event = False  # its clients know an overflow only inside a stream
    keeps_overflow_body = False  # its clients know an overflow by each server's own words

    def encode(self, request: Request, overrides: Mapping[str, Any]) -> bytes:
        """The body to send. An override of None removes the field."""
        body: Json = {name: part.data for name, part in request.fields.items()}
        if request.history is not None:
            body[self.history_field] = [part.data for part in request.history]
        return msgspec.json.encode({name: v for name, v in (body | dict(overrides)).items() if v is not None})

    def system_messages(self, request: Request) -> int:
        """How many of the messages at the start of the history belong to the system prompt."""
        history = request.history or []
        return next((place for place, part in enumerate(history) if not _is_system(part)), len(history))

    def has_tools(self, request: Request) -> bool:
        listed = "tools" in request.fields and b"{" in bytes(request.fields["tools"].data)
        return listed or bool(self._opening(request).offered_tools)

    def output_limit(self, request: Request) -> str | None:
        """The name under which the request limits its reply. A model may refuse the dialect's others."""
        return next((name for name in self.output_limits if request.field(name) is not None), None)

    def small_request(self, request: Request, size: int = 0, *, image: bool = False) -> Request:
        """The same parameters, tools and system roles with harmless content, padded to `size` bytes."""
        opening = self._opening(request)
        opening.system = opening.system and [TextBlock("Be brief.")]
        for message in opening.messages:
            message.blocks = [b for b in message.blocks if isinstance(b, ToolGroup)] or [
                TextBlock("Be brief.")
            ]
        padding = max(0, size - len(msgspec.json.encode(self.grammar.write(opening))))
        filler = "".join(map(_FILLER.format, range(padding // len(_FILLER.format(0)) + 1)))[:padding]
        asked = [TextBlock(f"{filler}\nSay OK, as JSON.".lstrip()), *[ImageBlock(_BLACK_SQUARE)] * image]
        opening.messages.append(ModelMessage("user", asked))
        body = self.grammar.write(opening)
        history = [Part.of(message) for message in body.pop(self.history_field)]
        return Request(
            {name: Part.of(v) for name, v in body.items() if name not in self.content_fields}, history
        )

    def offline(self, request: Request) -> tuple[Request, list[str]]:
        """The request without what would have the server go to the network, and the names of those things.

        They are hosted tools, and links to images or files. Servers keep adding tools, so a type is hosted
        unless the grammar knows that the agent runs it.
        """
        removed = [name for name in self.hosted_fields if request.field(name) not in (None, False, [])]
        fields = {name: part for name, part in request.fields.items() if name not in removed}
        for name in ("tools", *self.system_fields):
            if name in fields and (kept := self._offline({name: request.field(name)}, removed)) is not None:
                fields[name] = Part.of(kept[name])
        choice = as_dict(request.field("tool_choice"))
        if request.field("tools") and bytes(fields["tools"].data) == b"[]":
            fields = {
                n: p for n, p in fields.items() if n not in ("tools", "tool_choice", "parallel_tool_calls")
            }
        elif choice.get("type") in removed or choice.get("name") in removed:
            del fields["tool_choice"]
        history = request.history and list(request.history)
        for place, part in enumerate(history or ()):
            if history and _MAY_REACH_OUT.search(part.data):
                kept = self._offline({self.history_field: [parse(part.data)]}, removed)
                history[place] = part if kept is None else Part.of(kept[self.history_field][0])
        return Request(fields, history), list(dict.fromkeys(removed))

    def render(self, reply: Json, request: Request, stream: bytes | None = None) -> bytes:
        """A reply in the form that the request asked for. `stream` is the server's own, if it was kept."""
        if not request.streamed:
            return msgspec.json.encode(reply)
        return self.stream(reply, request) if stream is None else self.relay(stream, request)

    def stream_overrides(self, request: Request) -> Json:
        """The fields to set on a request for a stream."""
        return {}

    def relay(self, stream: bytes, request: Request) -> bytes:
        """The server's stream, without what `stream_overrides` added to it."""
        return stream

    def _opening(self, request: Request) -> Conversation:
        """The request up to the end of its system prompt."""
        body = {name: request.field(name) for name in request.fields}
        system = (request.history or [])[: self.system_messages(request)]
        return self.grammar.read(body | {self.history_field: [parse(part.data) for part in system]})

    def _offline(self, body: Json, removed: list[str]) -> Json | None:
        """None if there is nothing to take out."""

        def keep_tool(tool: Node) -> bool:
            if isinstance(tool, ToolGroup):
                tool.tools = list(filter(keep_tool, tool.tools))
            elif isinstance(tool, UnknownItem):
                value = as_dict(tool.value)
                removed.append(
                    (as_text(value.get("name") or value.get("type")) or next(iter(value), ""))[:100]
                )
            return not isinstance(tool, UnknownItem)

        def unlinked(block: Node) -> Node:
            if isinstance(block, ToolGroup):
                keep_tool(block)
            elif isinstance(block, ToolResult):
                block.blocks = list(map(unlinked, block.blocks))
            elif not isinstance(block, TextBlock | ToolCall) and _LINK.search(
                msgspec.json.encode(self.grammar.write_node(block, ()))
            ):
                removed.append("a link to an image or a file")
                return TextBlock(_NO_LINK)
            return block

        conversation, before = self.grammar.read(body), len(removed)
        conversation.tools = list(filter(keep_tool, conversation.tools))
        conversation.system = list(map(unlinked, conversation.system))
        for message in conversation.messages:
            message.blocks = list(map(unlinked, message.blocks))
        return self.grammar.write(conversation) if len(removed) > before else None

    @abc.abstractmethod
    def echo(self, reply: Json) -> list[Json]:
        """A reply as the entries that an agent adds to its history."""

    @abc.abstractmethod
    def assembly(self) -> Assembly: ...

    @abc.abstractmethod
    def ending(self, reply: Json) -> Ending | None:
        """None if this is no reply."""

    @abc.abstractmethod
    def stream(self, reply: Json, request: Request) -> bytes:
        """A whole reply as a stream."""

    @abc.abstractmethod
    def length_stop(self, model: str, identifier: str) -> Json:
        """An empty reply that stopped on length."""

    @abc.abstractmethod
    def error(self, status: int, message: str, *, overflow: bool = False) -> Json: ...

    @abc.abstractmethod
    def error_event(self, status: int, message: str, *, overflow: bool = False) -> bytes:
        """For a stream whose status line has already been sent."""


def event(data: Json, *, named: bool = True) -> bytes:
    """One server-sent event."""
    name = b"event: %b\n" % data["type"].encode() if named else b""
    return b"%bdata: %b\n\n" % (name, msgspec.json.encode(data))


def _is_system(message: Part) -> bool:
    try:
        return msgspec.json.decode(message.data, type=_Role).role in ("system", "developer")
    except msgspec.DecodeError:
        return False
