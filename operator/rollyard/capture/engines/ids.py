"""A prompt's token ids as text, as in b"1,22,333,": parsing 100,000 costs more than the rest of a call."""

import re

import msgspec

from rollyard.record.calls import shared_prefix


def take_ids(data: bytes, key: str, known: bytes = b"") -> tuple[bytes, bytes | None]:
    """JSON with the array under `key` emptied, and its ids, or None if it holds no such ids.

    Inside a string, the key's closing quote would be escaped. Ids need no check as far as they are `known`.
    """
    match = re.search(rb'"%b"\s*:\s*\[' % key.encode(), data)
    end = data.find(b"]", match.end()) if match else -1
    if not match or end < 0:
        return data, None
    ids, rest = b"".join((memoryview(data)[match.end() : end], b",")), data[: match.end()] + data[end:]
    if ids == known:
        return rest, known
    unchecked = ids[len(known) :] if ids.startswith(known) else ids
    if other := unchecked.translate(None, b"0123456789,"):
        ids = ids.translate(None, b" \t\r\n") if other.isspace() else b""
    return rest, ids if len(ids) > 1 else None


def as_ids(tokens: list[int]) -> bytes:
    """The text form of a list."""
    return b"".join(b"%d," % token for token in tokens)


def as_array(ids: bytes) -> msgspec.Raw:
    """The ids for a field of a request."""
    return msgspec.Raw(b"".join((b"[", memoryview(ids)[:-1], b"]")))


def shared_ids(one: bytes, other: bytes) -> int:
    """The length in bytes of the whole ids with which both begin."""
    return one.rfind(b",", 0, len(one) if other.startswith(one) else shared_prefix(one, other)) + 1


class IdCounter:
    """Counts a prompt's ids. One that goes on from the last costs only what is new."""

    def __init__(self) -> None:
        self._ids, self._count = b"", 0

    def count(self, ids: bytes) -> int:
        start, before = (len(self._ids), self._count) if ids.startswith(self._ids) else (0, 0)
        self._ids, self._count = ids, before + ids.count(b",", start)
        return self._count
