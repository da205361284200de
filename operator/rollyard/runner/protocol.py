"""The socket protocol between a sidecar and a runner, which always come from the same image.

A frame is a kind, a length and a payload. The sidecar sends one REQUEST at a time and gets one REPLY.
Files travel as an ENTRY each, followed by a file's DATA: towards the runner after a `put` and up to an END,
and from it before the REPLY to a `get`. OUTPUT, EXIT and MEMORY come from the runner at any time.
"""

import fnmatch
import json
import struct

TYPE_CHECKING = False  # importing typing would be a sixth of the runner's start
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any, BinaryIO

REQUEST, REPLY, ENTRY, DATA, END, OUTPUT, EXIT, MEMORY = range(8)

HEADER = struct.Struct("!BI")
MAX_PAYLOAD = 2 << 20
CHUNK = 128 << 10
WALK_SECONDS = 20  # the longest that a look for changed files takes

# A longer output loses its middle: how it began and how it ended are what people read.
OUTPUT_HEAD = 4 << 20
OUTPUT_TAIL = 1 << 20

Fields = dict[str, "Any"]
Frame = tuple[int, bytes]


class Refusal(Exception):
    """The runner could not do what was asked. It says why in its reply, and carries on."""


def frame(kind: int, payload: bytes = b"") -> bytes:
    return HEADER.pack(kind, len(payload)) + payload


def read_frames(file: "BinaryIO") -> "Iterator[Frame]":
    """The frames that were written to a file, one after the other."""
    while header := file.read(HEADER.size):
        kind, size = HEADER.unpack(header)
        yield kind, file.read(size)


def encode(fields: Fields) -> bytes:
    """ASCII with escapes, so that file names that are not UTF-8 survive."""
    return json.dumps(fields).encode()


def decode(payload: bytes) -> Fields:
    fields = json.loads(payload)
    if not isinstance(fields, dict):
        raise ValueError("a message is not an object")
    return fields


def is_plain(path: str) -> bool:
    """Whether an entry's path stays below its root, which is the empty path."""
    return path == "" or ("\0" not in path and not {"", ".", ".."} & set(path.split("/")))


def is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def without(env: dict[str, str], globs: list[str]) -> dict[str, str]:
    """The variables whose names match none of the globs."""
    return {name: env[name] for name in env if not any(fnmatch.fnmatchcase(name, glob) for glob in globs)}
