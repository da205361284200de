"""A request as a list of fingerprints, each message being parsed once however often it is resent."""

from itertools import chain, repeat, takewhile
from typing import NamedTuple

import msgspec

from rollyard.dialects import DIALECTS
from rollyard.dialects.values import Json, objects
from rollyard.record.items import Item, read_items, read_reply, read_tools
from rollyard.record.journal import Journal

# One message can hold any number of tool results. Past these, the rest are in the journal alone.
_MOST_MARKS = 100_000
_MOST_IN_A_PROMPT = 40_000
_MOST_PARSED_BYTES = 1 << 18  # of the messages that were last read, which are often read again

# A part of the journal, its dialect, and the field that it is the value of: None for a message.
_Source = tuple[int, str, str | None]


class Mark(NamedTuple):
    """One item of a request, and where to read it again."""

    fingerprint: int
    role: str
    source: _Source
    place: int


class Setup(NamedTuple):
    """What stays the same through a session: its system prompt, and the tools if it offers any."""

    system: tuple[int, ...]
    tools: _Source | None


class Prompt(msgspec.Struct, frozen=True):
    """One request's items: those of its system prompt, and the rest."""

    setup: Setup
    system: list[Mark]
    turns: list[Mark]


class Prompts:
    """Reads a journal's requests and replies as items."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._marks: dict[_Source, list[Mark]] = {}
        self._marked = 0
        self._has_tools: dict[int, bool] = {}
        self._parsed: dict[_Source, list[Item]] = {}
        self._parsed_bytes = 0

    def prompt(self, number: int) -> Prompt:
        call = self._journal.call(number)
        dialect = DIALECTS[call.facts.dialect]
        named = [name for name in (*dialect.system_fields, dialect.history_field) if name in call.fields]
        sources = chain(
            ((call.fields[name], dialect.name, name) for name in named),
            zip(self._journal.history(number), repeat(dialect.name), repeat(None)),
        )
        marks: list[Mark] = []
        for source in sources:
            marks += self._marks.get(source) or self._mark(source)
            if len(marks) >= _MOST_IN_A_PROMPT:
                del marks[_MOST_IN_A_PROMPT:]
                break
        tools = next((mark.source for mark in marks if mark.role == "tools"), None)
        marks = [mark for mark in marks if mark.role != "tools"] if tools else marks
        if (part := call.fields.get("tools")) is not None and self._offers_tools(part):
            tools = part, dialect.name, "tools"
        system = list(takewhile(lambda mark: mark.role == "system", marks))
        return Prompt(Setup(tuple(mark.fingerprint for mark in system), tools), system, marks[len(system) :])

    def item(self, mark: Mark) -> Item:
        return self._items(mark.source)[mark.place]

    def tools(self, setup: Setup) -> list[Json]:
        return read_tools(DIALECTS[setup.tools[1]], self._body(setup.tools)) if setup.tools else []

    def reply(self, number: int) -> list[Item]:
        return read_reply(DIALECTS[self._journal.call(number).facts.dialect], self._journal.reply(number))

    def _offers_tools(self, part: int) -> bool:
        if part not in self._has_tools:
            self._has_tools[part] = bool(objects(self._journal.part(part)))
        return self._has_tools[part]

    def _mark(self, source: _Source) -> list[Mark]:
        if (marks := self._marks.get(source)) is None:
            items = enumerate(self._items(source)[: max(1, _MOST_MARKS - self._marked)])
            marks = self._marks[source] = [Mark(it.fingerprint(), it.role, source, at) for at, it in items]
            self._marked += len(marks)
        return marks

    def _items(self, source: _Source) -> list[Item]:
        if source not in self._parsed:
            size = self._journal.part_size(source[0])
            if self._parsed_bytes + size > _MOST_PARSED_BYTES:
                self._parsed, self._parsed_bytes = {}, 0
            self._parsed[source] = read_items(DIALECTS[source[1]], self._body(source))
            self._parsed_bytes += size
        return self._parsed[source]

    def _body(self, source: _Source) -> Json:
        part, dialect, field = source
        value = self._journal.part(part)
        return {field: value} if field else {DIALECTS[dialect].history_field: [value]}
