"""A request split into its fields and messages, which stay unparsed.

An agent sends its whole history with every call, so parsing it would be most of the proxy's cost.
"""

import hashlib
from typing import Any

import msgspec

from rollyard.dialects.values import parse


class Part:
    """One JSON value of a request: a top-level field, or one message of its history."""

    __slots__ = ("data", "digest")

    def __init__(self, data: msgspec.Raw) -> None:
        self.data = data
        self.digest = hashlib.sha256(data).digest()

    @classmethod
    def of(cls, value: object) -> "Part":
        return cls(msgspec.Raw(msgspec.json.encode(value)))


class Request(msgspec.Struct):
    """`history` is None if the dialect's field for it holds no list. It is then among `fields`."""

    fields: dict[str, Part]
    history: list[Part] | None

    def field(self, name: str) -> Any:
        return parse(self.fields[name].data) if name in self.fields else None

    @property
    def streamed(self) -> bool:
        return self.field("stream") is True

    @property
    def size(self) -> int:
        """In bytes, without the punctuation between its parts."""
        return sum(len(part.data) for part in (*self.fields.values(), *(self.history or ())))
