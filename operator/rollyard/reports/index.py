"""A run's results in SQLite, so that a report can go through them again without holding them in memory."""

import contextlib
import sqlite3
import weakref
from array import array
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from rollyard.formats.benchmark import BenchmarkPlan
from rollyard.formats.result import Result
from rollyard.ledger.entries import LedgerEntry
from rollyard.ledger.slots import UNREADABLE, SlotHistory, SlotResult
from rollyard.reports.explain import explanation
from rollyard.util.errors import RollyardError

_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS slots (position INTEGER PRIMARY KEY, whole INTEGER, words TEXT, rounds BLOB);
CREATE INDEX IF NOT EXISTS wholes ON slots (whole);
CREATE TABLE IF NOT EXISTS notes (key TEXT PRIMARY KEY, value BLOB);
"""
# Counts the rows that changed, so that what was drawn from the index can tell that it is out of date.
_RAISE_REVISION = """
INSERT INTO notes VALUES ('revision', ?1) ON CONFLICT (key) DO UPDATE SET value = value + ?1
"""
_PUT = """
INSERT INTO slots VALUES (?1, ?2, ?3, ?4)
ON CONFLICT (position) DO UPDATE SET whole = ?2, words = ?3, rounds = ?4 WHERE rounds != ?4
"""
_ROUNDS = msgspec.json.Decoder(list[tuple[int, Result]])


class ResultIndex:
    """A row for each slot that has a result. Without a path it is a temporary file, gone with this object."""

    def __init__(self, plan: BenchmarkPlan, path: Path | None = None) -> None:
        self.plan, self._path = plan, path
        with self._errors():
            self._db = sqlite3.connect(path or "", timeout=60, check_same_thread=False)
            weakref.finalize(self, self._db.close)
            self._db.executescript(_SCHEMA)

    def put(self, histories: Iterable[SlotHistory]) -> None:
        rows = (
            (
                self.plan.position(counted.slot),
                sum(each.result.outcome != UNREADABLE for each in rounds),
                _words(counted.result),
                msgspec.json.encode([(each.slot.round, each.result) for each in rounds]),
            )
            for rounds, counted in histories
        )
        with self._errors(), self._db:
            self._db.execute(_RAISE_REVISION, [self._db.executemany(_PUT, rows).rowcount])

    def histories(self) -> Iterator[SlotHistory]:
        """In the plan's order."""
        with self._errors():
            for position, rounds in self._db.execute("SELECT position, rounds FROM slots ORDER BY position"):
                yield self._history(position, rounds)

    def history(self, position: int) -> SlotHistory | None:
        rounds = self._value("SELECT rounds FROM slots WHERE position = ?", position)
        return self._history(position, rounds) if isinstance(rounds, bytes) else None

    def whole_rounds(self) -> "array[int]":
        """By position, how many rounds were read undamaged, and so never change. -1 is for no result."""
        counts = array("i", [-1]) * self.plan.total
        with self._errors():
            for position, count in self._db.execute("SELECT position, whole FROM slots INDEXED BY wholes"):
                counts[position] = count
        return counts

    def search(self, text: str) -> list[int]:
        """The positions of the slots whose verdict holds the text, in either case."""
        with self._errors():
            rows = self._db.execute("SELECT position FROM slots WHERE instr(words, ?)", [text.lower()])
            return [position for (position,) in rows]

    @property
    def revision(self) -> str:
        return str(self._value("SELECT value FROM notes WHERE key = 'revision'") or 0)

    def note(self, key: str) -> bytes | None:
        """Something that was worked out from the results, and kept beside them."""
        value = self._value("SELECT value FROM notes WHERE key = ?", key)
        return value if isinstance(value, bytes) else None

    def put_note(self, key: str, value: bytes) -> None:
        with self._errors(), self._db:
            self._db.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", [key, value])

    @contextlib.contextmanager
    def frozen(self) -> Iterator[None]:
        """Within the block, what other connections write stays unseen."""
        self._db.execute("BEGIN")
        try:
            yield
        finally:
            self._db.rollback()

    def _value(self, query: str, *arguments: object) -> object:
        with self._errors():
            rows = self._db.execute(query, arguments).fetchall()
        return rows[0][0] if rows else None

    def _history(self, position: int, data: bytes) -> SlotHistory:
        return SlotHistory.of(
            [
                SlotResult(LedgerEntry.of(self.plan, self.plan.slot(position, number), result), result)
                for number, result in _ROUNDS.decode(data)
            ]
        )

    @contextlib.contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            fix = (
                f"delete {self._path}, which is only a cache" if self._path else "point TMPDIR at a free disk"
            )
            raise RollyardError(f"cannot index the results of {self.plan.name} ({error}): {fix}") from error


def _words(result: Result) -> str:
    texts = [result.name, result.outcome, result.message, explanation(result), result.agent_error]
    return "\n".join(filter(None, [*texts, *result.warnings])).lower()
