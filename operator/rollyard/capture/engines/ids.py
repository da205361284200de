"""A prompt's token ids as text, as in b"1,22,333,": parsing 100,000 costs more than the rest of a call."""

import re

import msgspec

from rollyard.record.calls import shared_prefix


def take_ids(data: bytes, key: str, sent: bytes | None = None) -> tuple[bytes, bytes | None]:
    """JSON with the array under `key` emptied, and its ids, or None if it holds no such ids.

    Inside a string, the key's closing quote would be escaped. Ids that equal those `sent` need no check.
    """
    match = re.search(rb'"%b"\s*:\s*\[' % key.encode(), data)
    end = data.find(b"]", match.end()) if match else -1
    if not match or end < 0:
        return data, None
    ids, rest = b"".join((memoryview(data)[match.end() : end], b",")), data[: match.end()] + data[end:]
    if ids == sent:
        return rest, sent
    if other := ids.translate(None, b"0123456789,"):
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
    return one.rfind(b",", 0, shared_prefix(one, other)) + 1
