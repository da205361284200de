"""Splits a request into parts without parsing them, and refuses what is malformed or too complex."""

from collections.abc import Callable

import msgspec

from rollyard.capture import limits
from rollyard.capture.blame import Blame, at_limit
from rollyard.dialects.request import Part, Request
from rollyard.dialects.values import mend

_FIELDS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_LIST = msgspec.json.Decoder(list[msgspec.Raw])
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{},"'))
_NOT_OPENING = bytes(set(range(256)) - set(b"[{,"))
_ONE_BRACKET = bytes.maketrans(b"{}", b"[]")


class BadRequest(Exception):
    """The proxy's own refusal, which never reaches the model server. Without `blame` it is the agent's."""

    def __init__(self, status: int, message: str, blame: Blame | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.blame = blame


def over_limit(status: int, what: str) -> BadRequest:
    """The refusal of a request that may be sound, but is more than the proxy takes."""
    return BadRequest(status, what, at_limit(what, "Set the agent up to stay within it"))


def read_request(body: bytes, history_field: str, known: Callable[[Part], bool]) -> Request:
    """A small body is checked only in the parts that are not `known` from an earlier request."""
    large = len(body) > limits.MIB
    if large:
        _check_structure(body, limits.NESTING)
    try:
        try:
            fields = _FIELDS.decode(body if body.isascii() else _valid_utf8(body))
        except msgspec.DecodeError:
            fields = _FIELDS.decode(mend(body))
    except RecursionError:
        raise _too_deep() from None
    except msgspec.DecodeError as error:
        raise BadRequest(400, f"the request body is not a JSON object: {error}") from None
    listed = history_field in fields and memoryview(fields[history_field])[0] == ord("[")
    history = _LIST.decode(fields.pop(history_field)) if listed else None
    if (
        len(fields) > limits.FIELDS
        or len(history or ()) > limits.MESSAGES
        or any(len(n) > 256 for n in fields)
    ):
        raise over_limit(
            400,
            f"a request may have {limits.FIELDS} fields, with short names, and {limits.MESSAGES:,} messages",
        )
    request = Request(
        {name: Part(value) for name, value in fields.items()},
        None if history is None else [Part(message) for message in history],
    )
    if not large:
        for level, parts in ((1, request.fields.values()), (2, request.history or ())):
            for part in parts:
                if len(part.data) > limits.NESTING and not known(part):
                    _check_structure(bytes(part.data), limits.NESTING - level)
    return request


def _valid_utf8(data: bytes) -> bytes:
    data = data.removeprefix(b"\xef\xbb\xbf")
    pieces = memoryview(data)
    start = 0
    try:
        while start < len(data):  # in pieces, since one emoji makes a str take four bytes a character
            end = start + limits.MIB
            while end < min(len(data), start + limits.MIB + 4) and data[end] & 0xC0 == 0x80:
                end += 1
            str(pieces[start:end], "utf-8")
            start = end
    except UnicodeDecodeError:
        return data.decode(errors="replace").encode()
    return data


def _check_structure(data: bytes, depth: int) -> None:
    """Works on the punctuation alone, because parsing is what a hostile body would make expensive."""
    marks = data.translate(None, _NOT_OPENING)
    if len(marks) <= limits.JSON_VALUES and len(marks) - marks.count(b",") <= depth:
        return  # even if none of it is inside a string
    marks = data.replace(b"\\\\", b"").replace(b'\\"', b"").translate(_ONE_BRACKET, _NOT_STRUCTURE)
    many = marks.count(b'"') > 4 * limits.JSON_VALUES
    if not many:
        marks = b"".join(marks.replace(b'""', b"").split(b'"')[::2])
    if many or marks.count(b",") + marks.count(b"[") > limits.JSON_VALUES:
        raise over_limit(400, f"a request may hold {limits.JSON_VALUES:,} JSON values")
    marks = marks.replace(b",", b"")
    for _ in range(depth):
        if b"[]" not in marks:
            return
        marks = marks.replace(b"[]", b"")
    if marks:
        raise _too_deep()


def _too_deep() -> BadRequest:
    return over_limit(400, f"a request may be nested {limits.NESTING} levels deep")
