"""A request as a list of fingerprints, each message being parsed once however often it is resent."""

from itertools import chain, islice, takewhile
from typing import NamedTuple

import msgspec

from rollyard.dialects.items import Item, read_message, read_reply, text_of
from rollyard.dialects.values import objects
from rollyard.record.journal import Journal

_SYSTEM_FIELDS = ("system", "instructions")
# One message can hold any number of tool results. Past these, the rest are in the journal alone.
_MOST_MARKS = 100_000
_MOST_IN_A_PROMPT = 40_000


class Mark(NamedTuple):
    """One item of a request, and where to read it again."""

    fingerprint: int
    role: str
    part: int
    place: int
    reading: str  # a dialect, or the role of a plain text field


class Prompt(msgspec.Struct, frozen=True):
    system: list[Mark]
    turns: list[Mark]
    tools: int | None  # the part, if it offers any


class Prompts:
    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self._marks: dict[tuple[int, str], list[Mark]] = {}
        self._marked = 0
        self._has_tools: dict[int, bool] = {}
        self._parsed: tuple[tuple[int, str], list[Item]] | None = None

    def prompt(self, number: int) -> Prompt:
        call = self.journal.call(number)
        parts = [(call.fields[name], "system") for name in _SYSTEM_FIELDS if name in call.fields]
        if call.facts.dialect == "responses" and "input" in call.fields:
            parts.append((call.fields["input"], "user"))
        parts += [(part, call.facts.dialect) for part in self.journal.history(number)]
        marks = list(islice(chain.from_iterable(map(self._mark, parts)), _MOST_IN_A_PROMPT))
        system = list(takewhile(lambda mark: mark.role == "system", marks))
        return Prompt(system, marks[len(system) :], self._tools(call.fields.get("tools")))

    def item(self, mark: Mark) -> Item:
        return self._items((mark.part, mark.reading))[mark.place]

    def reply(self, number: int) -> list[Item]:
        return read_reply(self.journal.call(number).facts.dialect, self.journal.reply(number))

    def _tools(self, part: int | None) -> int | None:
        if part is not None and part not in self._has_tools:
            self._has_tools[part] = bool(objects(self.journal.part(part)))
        return part if part is not None and self._has_tools[part] else None

    def _mark(self, key: tuple[int, str]) -> list[Mark]:
        if key not in self._marks:
            items = list(enumerate(self._items(key)[: max(1, _MOST_MARKS - self._marked)]))
            self._marked += len(items)
            self._marks[key] = [
                Mark(item.fingerprint(), item.role, key[0], place, key[1]) for place, item in items
            ]
        return self._marks[key]

    def _items(self, key: tuple[int, str]) -> list[Item]:
        if self._parsed is None or self._parsed[0] != key:
            value, reading = self.journal.part(key[0]), key[1]
            if reading in ("system", "user"):
                items = [Item(reading, text)] if (text := text_of(value)) else []
            else:
                items = read_message(reading, value)
            self._parsed = key, items
        return self._parsed[1]
