"""Reads a journal file. It indexes the file and leaves the text on disk, so memory stays small."""

import os
from array import array
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from rollyard.dialects import CHAT, DIALECTS
from rollyard.dialects.values import parse
from rollyard.formats import codec
from rollyard.record.calls import Call, Facts, History, Tokens

_CACHED = 12


class _Line(msgspec.Struct, frozen=True):
    start: int
    size: int
    facts: Facts


class Journal:
    """An attempt's model calls, each by its number."""

    def __init__(self, path: Path, source: str = "the journal") -> None:
        self.path = path
        self.line_ends: list[int] = []
        self._source = source
        self._lines: dict[int, _Line] = {}
        self._starts, self._sizes = array("Q"), array("Q")
        self._histories: dict[int, array[int]] = {}
        self._translations: dict[int, array[int]] = {}
        self._ids: dict[int, array[int]] = {}
        self._last: Call | None = None
        with path.open("rb") as file:
            for line in file:
                self._index(codec.decode(line, Call, source), line)

    @property
    def size(self) -> int:
        return self.line_ends[-1] if self.line_ends else 0

    @property
    def facts(self) -> list[Facts]:
        """Of every call, in order of arrival."""
        return [self._lines[number].facts for number in sorted(self._lines)]

    def call(self, number: int) -> Call:
        if self._last is None or self._last.facts.number != number:
            line = self._lines[number]
            self._last = codec.decode(self._read(line.start, line.size), Call, self._source)
        return self._last

    def part(self, number: int) -> Any:
        return parse(self._read(self._starts[number], self._sizes[number]))

    def part_size(self, number: int) -> int:
        return self._sizes[number]

    def history(self, number: int) -> "array[int]":
        """The part number of each message of a request."""
        return self._resolve(number, self._histories, lambda call: _delta(call.history))

    def ids(self, number: int) -> "array[int]":
        """The ids of a call's prompt, followed by those of its output."""

        def delta(call: Call) -> tuple[int | None, int, list[int]]:
            tokens = call.tokens or Tokens()
            return tokens.base, tokens.keep, tokens.append + tokens.output

        return self._resolve(number, self._ids, delta)

    def request(self, number: int) -> dict[str, Any]:
        """As the agent sent it."""
        call = self.call(number)
        return self._body(call, call.unpinned_fields, call.unpinned_messages)

    def upstream_request(self, number: int) -> dict[str, Any]:
        """As the model server received it: after pins, translation and overrides."""
        call = self.call(number)
        overrides = {} if call.overrides is None else self.part(call.overrides)
        body = (self._translation(number) or self._body(call, {}, {})) | overrides
        return {name: value for name, value in body.items() if overrides.get(name, True) is not None}

    def reply(self, number: int) -> Any:
        """The reply or error in the agent's dialect. A stream is given as the whole that it added up to."""
        return parse(self.call(number).reply)

    def upstream_reply(self, number: int) -> Any:
        """As `reply`, but before any translation."""
        call = self.call(number)
        return parse((call.translated or call).reply)

    def _translation(self, number: int) -> dict[str, Any] | None:
        if (translated := self.call(number).translated) is None:
            return None
        parts = self._resolve(
            number,
            self._translations,
            lambda call: _delta(call.translated.history if call.translated else None),
        )
        body = {name: self.part(part) for name, part in translated.fields.items()}
        return body | {CHAT.history_field: [self.part(part) for part in parts]}

    def _body(self, call: Call, fields: dict[str, int], messages: dict[int, int]) -> dict[str, Any]:
        body = {name: self.part(part) for name, part in (call.fields | fields).items()}
        if call.history is not None:
            parts = enumerate(self.history(call.facts.number))
            body[DIALECTS[call.facts.dialect].history_field] = [
                self.part(messages.get(i, part)) for i, part in parts
            ]
        return body

    def _resolve(
        self,
        number: int,
        cache: "dict[int, array[int]]",
        delta: Callable[[Call], tuple[int | None, int, list[int]]],
    ) -> "array[int]":
        """Walks back through the bases, keeping of each only the stretch that is still needed."""
        pieces: list[array[int]] = []
        base: int | None = number
        needed: int | None = None
        while base is not None and base not in cache:
            base, keep, append = delta(self.call(base))
            pieces.append(array("Q", append if needed is None else append[: max(0, needed - keep)]))
            needed = keep if needed is None else min(needed, keep)
        whole = array("Q") if base is None else cache[base][:needed]
        for piece in reversed(pieces):
            whole.extend(piece)
        cache.pop(number, None)
        cache[number] = whole
        if len(cache) > _CACHED:
            del cache[next(iter(cache))]
        return whole

    def _index(self, call: Call, line: bytes) -> None:
        deltas = call.history, call.tokens, call.translated.history if call.translated else None
        bases = [delta.base for delta in deltas if delta and delta.base is not None]
        if (
            call.first_part != len(self._starts)
            or call.facts.number in self._lines
            or any(base not in self._lines for base in bases)
        ):
            raise codec.FormatError(
                f"{self._source} is damaged: a line before call {call.facts.number} is missing"
            )
        start, position = self.size, 0
        for part in call.parts:
            position = line.index(bytes(part), position)
            self._starts.append(start + position)
            self._sizes.append(len(part))
            position += len(part)
        self._lines[call.facts.number] = _Line(start, len(line), call.facts)
        self.line_ends.append(start + len(line))
        self._last = call

    def _read(self, start: int, size: int) -> bytes:
        with self.path.open("rb", buffering=0) as file:
            return os.pread(file.fileno(), size, start)


def _delta(history: History | None) -> tuple[int | None, int, list[int]]:
    return (history.base, history.keep, history.append) if history else (None, 0, [])
