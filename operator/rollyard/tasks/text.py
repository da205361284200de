"""Text as editors really save it. Only the files that the format defines come here; data never does."""

import codecs
from typing import TypeVar

from rollyard.formats import codec
from rollyard.tasks import tree as trees
from rollyard.tasks.errors import TaskError
from rollyard.util.documents import DocumentError, parse_json

T = TypeVar("T")

_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def decode(data: bytes, name: str) -> str:
    """Drops a byte order mark and keeps the line endings."""
    try:
        return data.decode("utf-16" if data.startswith(_UTF16_MARKS) else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise TaskError(f"{name} is not UTF-8 at line {line}: save it as UTF-8") from error


def plain(data: bytes, name: str) -> str:
    return decode(data, name).replace("\r\n", "\n").replace("\r", "\n")


def script(data: bytes, name: str) -> bytes:
    """A script that a shell can run.

    A script with Unix line endings may hold a carriage return on purpose, in a here-document for instance,
    so the endings change only if the first line, the last or most of them say that an editor wrote them.
    """
    if data.startswith(_UTF16_MARKS):
        data = decode(data, name).encode()
    data = data.removeprefix(codecs.BOM_UTF8)
    if b"\n" not in data:
        return data.replace(b"\r", b"\n")
    at_an_end = data.partition(b"\n")[0].endswith(b"\r") or data.endswith(b"\r\n")
    if b"\0" not in data and (at_an_end or 2 * data.count(b"\r\n") > data.count(b"\n")):
        return data.replace(b"\r\n", b"\n")
    return data


def encode_like(text: str, original: bytes) -> bytes:
    """The way back from `decode`, so that an edit changes nothing else in the file."""
    for mark, encoding in zip(
        (codecs.BOM_UTF8, *_UTF16_MARKS), ("utf-8", "utf-16-le", "utf-16-be"), strict=True
    ):
        if original.startswith(mark):
            return mark + text.encode(encoding)
    return text.encode()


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
