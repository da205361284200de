"""Prints data and notes, in which other people's text stays text."""

import sys
from collections.abc import Iterable

from rich.console import Console

from rollyard.formats import codec
from rollyard.util.text import printable


def console(*, stderr: bool = False) -> Console:
    """Reads no markup in strings, and off a terminal never folds a line. Style with `rich.text.Text`."""
    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else 100_000
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def plain(text: object) -> str:
    """Spells out whatever a terminal would obey, so that an agent's or a task's text stays text."""
    return printable(str(text).replace("\r\n", "\n"), keep="\n\t")


def note(text: str) -> None:
    """A line for a person, kept out of the data on stdout."""
    print(plain(text), file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    """Takes plain data, dataclasses and the stored formats."""
    sys.stdout.buffer.write(codec.encode(value, pretty=True))
    sys.stdout.buffer.flush()


def print_json_with(key: str, items: Iterable[object], rest: object) -> None:
    """Prints the object `rest`, with a list of any length under `key`, an item to a line."""
    out = sys.stdout.buffer
    out.write(b"{\n  " + codec.encode(key) + b": [")
    for number, item in enumerate(items):
        out.write((b",\n    " if number else b"\n    ") + codec.encode(item))
    out.write(b"\n  ]," + codec.encode(rest, pretty=True).removeprefix(b"{"))
    out.flush()
