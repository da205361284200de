"""Reads a server's reply as it arrives, whether it is whole or a stream of server-sent events."""

import codecs
import re
from dataclasses import dataclass

import msgspec

from rollyard.dialects.base import Dialect, Ending
from rollyard.dialects.errors import read_error
from rollyard.dialects.values import Json, as_dict, parse

_KEPT_STREAM_BYTES = 4 << 20
# Gateways have words of their own for a reply that broke off, such as network_error.
_BROKEN_OFF = re.compile(
    r"error|abort|cancel|fail|time_?d?_?out|interrupt|disconnect|overload|unavailable|insufficient"
    r"|^(null|none)$",
    re.I,
)


class CutReply(Exception):
    """The reply has no finish reason, or `reason` is one that names a failure."""

    def __init__(self, reason: str | None) -> None:
        said = f"the server ended its reply with {reason}"
        super().__init__(said if reason else "the server's reply ended before it was complete")
        self.reason = reason


class ReplyTooLarge(Exception):
    """The reply is over the reader's limit, not counting a stream's framing."""


@dataclass
class Reply:
    """A complete reply. A stream is given as the whole reply that it adds up to."""

    body: Json
    ending: Ending
    stream: bytes | None = None  # as the server sent it, if that is short and any client can read it


class ReplyReader:
    """Takes a body a chunk at a time, and holds little more than the reply that it adds up to.

    Servers and gateways mislabel both streams and whole replies, so the Content-Type is not asked. The
    body leaves no doubt: JSON opens with a bracket, and no line of an event does.
    """

    def __init__(self, dialect: Dialect, limit: int) -> None:
        self._dialect = dialect
        self._limit = limit
        self._assembly = dialect.assembly()
        self._streamed: bool | None = None
        self._unread = bytearray()  # a whole reply, or a stream's last line
        self._event = bytearray()
        self._after_cr = False
        self._kept: bytearray | None = bytearray()
        self._room = limit  # bytes that may come before the reply is measured again

    def feed(self, chunk: bytes) -> None:
        """Raises ServerError or ReplyTooLarge."""
        if self._streamed is None:
            chunk = self._open(chunk)
        if self._streamed:
            self._keep(chunk)
            self._split(chunk)
        else:
            self._unread += chunk
        self._room -= len(chunk)
        if self._room < 0:
            held = len(self._unread) + len(self._event)
            held += len(msgspec.json.encode(self._assembly.reply())) if self._streamed else 0
            if held > self._limit:
                raise ReplyTooLarge(f"the reply is larger than {self._limit >> 20} MiB")
            self._room = max(self._limit - held, self._limit // 8)

    def finish(self) -> Reply:
        """Raises ServerError or CutReply."""
        if self._streamed:
            self._split(b"\n\n\n")
            body = self._assembly.reply()
        else:
            body = read_object(bytes(self._unread))
        ending = self._dialect.ending(body)
        reason = ending.stop_reason if ending else None
        if ending is None or reason is None or _BROKEN_OFF.search(reason):
            raise CutReply(reason)
        stream = bytes(self._kept or b"")
        # Clients drop an event that no blank line follows, and several cannot read lines that end in CR.
        plain = stream.endswith((b"\n\n", b"\n\r\n")) and stream.count(b"\r") == stream.count(b"\r\n")
        return Reply(body, ending, stream if plain else None)

    def _open(self, chunk: bytes) -> bytes:
        """Decides what the body is at its first character, and returns it from there."""
        start, self._unread = bytes(self._unread) + chunk, bytearray()
        if codecs.BOM_UTF8.startswith(start):
            self._unread += start
            return b""
        if start := start.removeprefix(codecs.BOM_UTF8).lstrip():
            self._streamed = start[:1] not in b"{["
        return start

    def _keep(self, chunk: bytes) -> None:
        if self._kept is not None:
            self._kept += chunk
            self._kept = self._kept if len(self._kept) <= _KEPT_STREAM_BYTES else None

    def _split(self, chunk: bytes) -> None:
        lines = chunk.removeprefix(b"\n" if self._after_cr else b"").splitlines(keepends=True)
        self._after_cr = chunk.endswith(b"\r") if chunk else self._after_cr
        for line in lines:
            self._unread += line
            if line.endswith((b"\n", b"\r")):
                self._line(bytes(self._unread.strip()))
                self._unread.clear()

    def _line(self, line: bytes) -> None:
        if line.startswith(b"data:"):
            self._event += line[5:].lstrip() + b"\n"
        elif self._event and not line:
            data, self._event = bytes(self._event[:-1]), bytearray()
            if data.startswith((b"{", b"[")) and data != b"[DONE]":  # a keep-alive may be any word
                self._assembly.add(read_object(data))


def read_object(data: bytes) -> Json:
    """A whole reply or one event. Raises ServerError if it holds an error, and CutReply if it is not JSON."""
    parsed = parse(data)
    if parsed is None:
        raise CutReply(None)
    value = as_dict(parsed[0] if isinstance(parsed, list) and parsed else parsed)
    failed = as_dict(value.get("response")) if value.get("type") == "response.failed" else value
    if failed.get("error") or "error" in (value.get("type"), value.get("object")) or failed is not value:
        raise read_error(msgspec.json.encode(failed))
    return value
