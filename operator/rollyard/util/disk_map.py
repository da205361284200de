"""A mapping that takes disk in place of memory, for what grows with the size of a dataset."""

import pickle
import sqlite3
import weakref
from collections.abc import Iterable, Iterator, MutableMapping
from typing import Any, TypeVar

from rollyard.util.errors import RollyardError

V = TypeVar("V")

_CACHE_KIB = 512


class DiskMap(MutableMapping[str, V]):
    """It iterates in the order of its keys. Its file is private and temporary, and goes with the object."""

    def __init__(self, items: Iterable[tuple[str, V]] = ()) -> None:
        self._db = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._db.close)
        self._run(f"PRAGMA cache_size = -{_CACHE_KIB}")
        self._run("CREATE TABLE items (key BLOB PRIMARY KEY, value BLOB)")
        self.update(items)

    def __getitem__(self, key: str) -> V:
        if not (found := self._run("SELECT value FROM items WHERE key = ?", _bytes(key)).fetchone()):
            raise KeyError(key)
        value: V = pickle.loads(found[0])
        return value

    def __setitem__(self, key: str, value: V) -> None:
        self._run("INSERT OR REPLACE INTO items VALUES (?, ?)", _bytes(key), pickle.dumps(value))

    def __delitem__(self, key: str) -> None:
        if not self._run("DELETE FROM items WHERE key = ?", _bytes(key)).rowcount:
            raise KeyError(key)

    def __iter__(self) -> Iterator[str]:
        keys = self._run("SELECT key FROM items ORDER BY key")
        return (key.decode(errors="surrogatepass") for (key,) in keys)

    def __len__(self) -> int:
        return int(self._run("SELECT count(*) FROM items").fetchone()[0])

    def _run(self, statement: str, *values: Any) -> sqlite3.Cursor:
        try:
            return self._db.execute(statement, values)
        except sqlite3.OperationalError as error:
            raise RollyardError(f"cannot use a temporary file ({error}): make room, or set TMPDIR") from error


def _bytes(key: str) -> bytes:
    return key.encode(errors="surrogatepass")
