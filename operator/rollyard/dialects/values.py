"""JSON that an agent or a server wrote: one decoder, and readers that take a value of any type."""

import re
from typing import Any

import msgspec

Json = dict[str, Any]

_SURROGATE = re.compile(rb"\\(?:\\|ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(ud[89a-f][0-9a-f]{2}))", re.I)


def mend(data: bytes) -> bytes:
    """Makes JSON valid UTF-8 with no byte order mark.

    Half a character, as JavaScript leaves when it truncates a tool's output, becomes U+FFFD.
    """
    text = data.decode("utf-8-sig", "replace").encode()
    return _SURROGATE.sub(lambda match: rb"\ufffd" if match[1] else match[0], text)


def parse(data: bytes | msgspec.Raw) -> Any:
    """The value, or None for what is not JSON or is more than Python can hold, such as 1e999."""
    for decodable in (bytes, mend):
        try:
            return msgspec.json.decode(decodable(bytes(data)))
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            continue
    return None


def as_dict(value: Any) -> Json:
    """The value if it is an object, and otherwise an empty one."""
    return value if isinstance(value, dict) else {}


def as_arguments(text: str) -> Json:
    """A tool call's arguments as an object. Text that is not one is kept as it came, under `_raw`."""
    value = parse(text.encode() or b"{}")
    return value if isinstance(value, dict) else {"_raw": text}


def as_text(value: Any) -> str:
    """The value if it is a string, and otherwise an empty one."""
    return value if isinstance(value, str) else ""


def objects(value: Any) -> list[Json]:
    """The objects in an array."""
    return [entry for entry in value if isinstance(entry, dict)] if isinstance(value, list) else []


def count(value: Any, *path: str) -> int:
    """The count at a path of keys, or 0 if there is none."""
    for name in path:
        value = as_dict(value).get(name)
    return value if isinstance(value, int) and 0 <= value < 1 << 40 else 0
