"""A rollout's verdict, with its files one call away."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from operator import attrgetter
from typing import TYPE_CHECKING, Any, TypeVar

from rollyard.client.connection import Connection, connect
from rollyard.formats.result import Result
from rollyard.record.journal import Journal
from rollyard.record.samples import Sample
from rollyard.record.stored import load_samples, load_trajectory, open_journal
from rollyard.reports.explain import explanation
from rollyard.storage.layout import Artifacts
from rollyard.storage.store import Store

T = TypeVar("T")

# Type checkers see the record's fields as inherited. They are not, since `samples` is a method below.
if TYPE_CHECKING:
    _Fields = Result
else:
    _Fields = object


class ResultFields(_Fields):
    """Every field of result.json."""

    def __init__(self, record: Result) -> None:
        self.record = record

    @property
    def explanation(self) -> str | None:
        """Why it is doubtful or tampered, and what to do about that."""
        return explanation(self.record)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ResultFields) and self.record == other.record

    def __repr__(self) -> str:
        shown = ("name", "task", "agent", "outcome", "reward", "score")
        return f"Result({', '.join(f'{name}={getattr(self, name)!r}' for name in shown)})"


class RolloutResult(ResultFields):
    """`rollyard.Result`. It pickles, with no key in it, and once its client is gone it connects by itself."""

    def __init__(self, record: Result, connection: Connection, store: Store | None = None) -> None:
        super().__init__(record)
        self._address = connection.address
        self._open: tuple[Connection, Store] | None = connection, store or connection.store

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_open": None}

    async def samples(self) -> list[Sample]:  # type: ignore[override, misc]
        """The token rows of the attempt that counted. Empty unless `capture.mode` is Tokens."""
        return await self._load(load_samples)

    async def trajectory(self) -> dict[str, Any] | None:
        """As ATIF. None if the agent never started."""
        return await self._load(load_trajectory)

    @contextlib.asynccontextmanager
    async def calls(self) -> AsyncIterator[Journal]:
        """Every model call of the attempt that counted, whole. Use it with `async with`."""
        async with contextlib.AsyncExitStack() as stack:
            yield await self._load(lambda store, uri: stack.enter_async_context(open_journal(store, uri)))

    async def read(self, file: str) -> bytes | None:
        """A file of the attempt that counted, such as grader.log, or None if it has none by that name."""
        return await self._load(lambda store, uri: store.find(uri), file)

    async def _load(self, load: Callable[[Store, str], Awaitable[T]], *parts: str) -> T:
        uri = Artifacts(self.artifacts).attempt(self.attempt, *parts)
        if self._open and not self._open[0].closed:
            connection, store = self._open
            return await connection.retried(lambda: load(store, uri))
        namespace, context, kubeconfig = self._address
        async with connect(namespace, context, kubeconfig=kubeconfig) as own:
            return await own.retried(lambda: load(own.store_for(uri), uri))


for _name in Result.__struct_fields__:
    setattr(ResultFields, _name, property(attrgetter(f"record.{_name}")))
