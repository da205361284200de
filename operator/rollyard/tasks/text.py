"""Text as editors really save it. Only the files that the format defines come here; data never does."""

import json
from typing import TypeVar

from rollyard.formats import codec
from rollyard.tasks import tree as trees
from rollyard.tasks.errors import TaskError
from rollyard.util.documents import DocumentError, parse_json
from rollyard.util.text import decode_text

T = TypeVar("T")


def decode(data: bytes, name: str, errors: str = "strict") -> str:
    """Drops a byte order mark and keeps the line endings."""
    try:
        return decode_text(data, errors)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise TaskError(f"{name} is not UTF-8 at line {line}: save it as UTF-8") from error


def plain(data: bytes, name: str) -> str:
    """With Unix line endings."""
    return decode(data, name).replace("\r\n", "\n").replace("\r", "\n")


def script(data: bytes, name: str) -> bytes:
    """A script that a shell can run.

    A script with Unix line endings may hold a carriage return on purpose, in a here-document for instance,
    so the endings change only if the first line, the last or most of them say that an editor wrote them.
    """
    data = decode(data, name, "surrogateescape").encode(errors="surrogateescape")
    if b"\n" not in data:
        return data.replace(b"\r", b"\n")
    at_an_end = data.partition(b"\n")[0].endswith(b"\r") or data.endswith(b"\r\n")
    if b"\0" not in data and (at_an_end or 2 * data.count(b"\r\n") > data.count(b"\n")):
        return data.replace(b"\r\n", b"\n")
    return data


def encode_like(text: str, original: bytes) -> bytes:
    """The way back from `decode`, so that an edit changes nothing else in the file."""
    return text.encode(json.detect_encoding(original))


def read_json(task: trees.Tree, name: str, kind: type[T]) -> T:
    """One of our own files in a task's folder, or its defaults if there is none."""
    data = trees.read(task, name, 256 << 10)
    try:
        if data is None:
            return kind()
        parse_json(text := decode(data, name), name)  # for its checks, since people edit these files
        return codec.decode(text, kind, name)
    except (codec.FormatError, DocumentError) as error:
        raise TaskError(str(error)) from error


def refuse_foreign(task: trees.Tree, name: str, kind: type[codec.Message]) -> None:
    """Before one of our own files is written: the task may have a file of that name with other content."""
    data = trees.read(task, name, 256 << 10)
    if data is not None and json.loads(decode(data, name)).keys() - set(kind.__struct_encode_fields__):
        raise TaskError(f"it has a {name} that Rollyard did not write, and needs that name: rename the file")
