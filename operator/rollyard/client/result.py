"""A rollout's verdict, with its files one call away."""

import contextlib
from collections.abc import AsyncIterator
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from rollyard.client.connection import Connection
from rollyard.formats.result import Result
from rollyard.record.journal import Journal
from rollyard.record.samples import Sample
from rollyard.record.stored import load_samples, load_trajectory, open_journal
from rollyard.reports.explain import explanation
from rollyard.storage.layout import Artifacts
from rollyard.storage.store import Store

# Type checkers see the record's fields as inherited. They are not, since `samples` is a method here.
if TYPE_CHECKING:
    _Fields = Result
else:
    _Fields = object


class RolloutResult(_Fields):
    """`rollyard.Result`: every field of result.json, and methods that need the Client to be open."""

    def __init__(self, record: Result, connection: Connection, store: Store | None = None) -> None:
        self.record, self._connection, self._store = record, connection, store or connection.store

    @property
    def explanation(self) -> str | None:
        """Why it is doubtful or tampered, and what to do about that."""
        return explanation(self.record)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RolloutResult) and self.record == other.record

    def __repr__(self) -> str:
        shown = ("name", "task", "agent", "outcome", "reward", "score")
        return f"Result({', '.join(f'{name}={getattr(self, name)!r}' for name in shown)})"

    async def samples(self) -> list[Sample]:  # type: ignore[override, misc]
        """The token rows of the attempt that counted. Empty unless `capture.mode` is Tokens."""
        return await self._connection.retried(lambda: load_samples(self._store, self._attempt()))

    async def trajectory(self) -> dict[str, Any] | None:
        """As ATIF. None if the agent never started."""
        return await self._connection.retried(lambda: load_trajectory(self._store, self._attempt()))

    @contextlib.asynccontextmanager
    async def calls(self) -> AsyncIterator[Journal]:
        """Every model call of the attempt that counted, whole. Use it with `async with`."""
        async with contextlib.AsyncExitStack() as stack:
            yield await self._connection.retried(
                lambda: stack.enter_async_context(open_journal(self._store, self._attempt()))
            )

    async def read(self, file: str) -> bytes | None:
        """A file of the attempt that counted, such as grader.log, or None if it has none by that name."""
        return await self._connection.retried(lambda: self._store.find(self._attempt(file)))

    def _attempt(self, *parts: str) -> str:
        return Artifacts(self.artifacts).attempt(self.attempt, *parts)


for _name in set(Result.__struct_fields__) - set(vars(RolloutResult)):
    setattr(RolloutResult, _name, property(attrgetter(f"record.{_name}")))
