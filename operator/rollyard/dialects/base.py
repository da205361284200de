"""What a dialect must know, and what is the same in all of them."""

import abc
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import msgspec

from rollyard.dialects.conversation import Grammar
from rollyard.dialects.request import Part, Request
from rollyard.dialects.values import Json, as_dict, count


@dataclass(frozen=True)
class Ending:
    """Why a reply stopped and what it used. None is for what the server did not say."""

    stop_reason: str | None  # stop, tool_calls, length, or the server's own word
    input_tokens: int | None  # with those that were cached
    output_tokens: int | None  # with those of its reasoning
    cached_tokens: int
    cache_write_tokens: int = 0  # of the input too

    @classmethod
    def of(cls, stop_reason: str, usage: Any, sent: int, cached: int, written: str) -> "Ending":
        """`written` is the key in `usage` for the output. No prompt is empty, so 0 means nobody counted.

        Some providers count reasoning apart from the output, which then shows in the total.
        """
        output, reasoning = count(usage, written), count(usage, f"{written}_details", "reasoning_tokens")
        output += reasoning if reasoning > output else 0
        output = max(output, count(usage, "total_tokens") - sent) if sent else output
        counted = output or (sent and as_dict(usage).get(written) == 0)
        details = (
            count(usage, f"{name}_tokens_details", "cache_write_tokens") for name in ("input", "prompt")
        )
        stored = max(count(usage, "cache_creation_input_tokens"), *details)
        return cls(stop_reason or None, sent or None, output if counted else None, cached, stored)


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
    passed_headers: tuple[str, ...] = ("anthropic-version", "anthropic-beta", "openai-beta")  # of the agent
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
