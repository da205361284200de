"""What a dialect must know, and what is the same in all of them."""

import abc
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import msgspec

from rollyard.dialects.request import Part, Request
from rollyard.dialects.values import Json, as_dict, count, objects

_FILLER = "The river runs past the old mill, and then turns east at field number {}. "


@dataclass(frozen=True)
class Ending:
    """Why a reply stopped and what it used. None is for what the server did not say."""

    stop_reason: str | None  # stop, tool_calls, length, or the server's own word
    input_tokens: int | None  # with those that were cached
    output_tokens: int | None  # with those of its reasoning
    cached_tokens: int

    @classmethod
    def of(cls, stop_reason: str, sent: int, written: int, cached: int) -> "Ending":
        """From counts that are 0 where absent. No prompt is empty, so zeros mean that nobody counted."""
        return cls(stop_reason or None, sent or None, written if sent or written else None, cached)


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
    history_field: str
    system_fields: tuple[str, ...] = ()
    content_fields: tuple[str, ...] = ()  # others that stand for part of the prompt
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
        return bool(objects(request.field("tools")))

    def output_limit(self, request: Request) -> str | None:
        """The name under which the request limits its reply. A model may refuse the dialect's others."""
        return next((name for name in self.output_limits if request.field(name) is not None), None)

    def small_request(self, request: Request, size: int = 0) -> Request:
        """The same parameters and tools with a harmless prompt, padded until the request has `size` bytes."""
        content = (self.history_field, *self.system_fields, *self.content_fields)
        small = Request({name: part for name, part in request.fields.items() if name not in content}, None)
        padding = max(0, size - small.size)
        filler = "".join(map(_FILLER.format, range(padding // (len(_FILLER) - 1) + 1)))[:padding]
        small.history = [Part.of({"role": "user", "content": f"{filler}\nSay OK.".lstrip()})]
        return small

    def hosted_tools(self, request: Request) -> tuple[list[str], Json]:
        """The names of the tools that the server itself would run, and the overrides that remove them.

        Servers keep adding such tools, so a type is hosted unless the agent is known to run it.
        """
        names = [name for name in self.hosted_fields if request.field(name) not in (None, False, [])]
        overrides: Json = dict.fromkeys(names)
        tools = objects(request.field("tools"))
        if hosted := [tool for tool in tools if not self.agent_runs(tool)]:
            names += [str(tool.get("type") or next(iter(tool), "tool"))[:100] for tool in hosted]
            overrides["tools"] = [tool for tool in tools if self.agent_runs(tool)] or None
            choice = as_dict(request.field("tool_choice"))
            chosen = any(choice.get(key, 0) == tool.get(key) for tool in hosted for key in ("type", "name"))
            if chosen or not overrides["tools"]:
                overrides |= {"tool_choice": None, "parallel_tool_calls": None}
        return names, overrides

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

    @abc.abstractmethod
    def agent_runs(self, tool: Json) -> bool:
        """Whether calls of this tool come back to the agent, or at least reach no network."""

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


def output_tokens(usage: Any, sent: int, written: int, reasoning: int) -> int:
    """All that the model wrote. Some providers count reasoning apart, which their total then shows."""
    return max(
        written + reasoning * (reasoning > written), count(usage, "total_tokens") - sent if sent else 0
    )


def event(data: Json, *, named: bool = True) -> bytes:
    """One server-sent event."""
    name = b"event: %b\n" % data["type"].encode() if named else b""
    return b"%bdata: %b\n\n" % (name, msgspec.json.encode(data))


def _is_system(message: Part) -> bool:
    try:
        return msgspec.json.decode(message.data, type=_Role).role in ("system", "developer")
    except msgspec.DecodeError:
        return False
