"""A rollout's verdict, with its files one call away."""

from dataclasses import dataclass, field, fields
from typing import Any, Self

from rollyard.client.patience import Patience
from rollyard.formats import result as wire
from rollyard.formats.capture import Usage
from rollyard.ledger.slots import read_result
from rollyard.record.samples import Sample
from rollyard.record.stored import load_samples, load_trajectory
from rollyard.storage.layout import Artifacts
from rollyard.storage.store import Store


@dataclass(frozen=True, slots=True)
class Result:
    """The fields that a trainer reads; `record` is the whole result.json. Methods need the Client open."""

    name: str  # the Rollout's
    task: str
    agent: str
    phase: str
    outcome: str
    cause: str
    message: str
    reward: float | None  # None unless graded
    rewards: dict[str, float]
    context_limited: bool
    usage: Usage
    tags: dict[str, str]
    metadata: dict[str, Any]  # the task's
    artifacts: str
    record: wire.Result = field(repr=False)
    _store: Store = field(repr=False, compare=False)
    _patience: Patience = field(repr=False, compare=False)

    @classmethod
    async def load(cls, store: Store, artifacts: Artifacts, patience: Patience) -> Self | None:
        record = await patience(lambda: read_result(store, artifacts))
        return cls.of(record, store, patience) if record else None

    @classmethod
    def of(cls, record: wire.Result, store: Store, patience: Patience) -> Self:
        shared = {each.name: getattr(record, each.name) for each in fields(cls) if hasattr(record, each.name)}
        return cls(**shared, record=record, _store=store, _patience=patience)

    async def samples(self) -> list[Sample]:
        """The token rows of the attempt that counted. Empty unless `capture.mode` is Tokens."""
        return await self._patience(lambda: load_samples(self._store, self._attempt()))

    async def trajectory(self) -> dict[str, Any] | None:
        """As ATIF. None if the agent never started."""
        return await self._patience(lambda: load_trajectory(self._store, self._attempt()))

    async def read(self, file: str) -> bytes | None:
        """A file of the attempt that counted, such as grader.log, or None if it has none by that name."""
        return await self._patience(lambda: self._store.find(self._attempt(file)))

    def _attempt(self, *parts: str) -> str:
        return Artifacts(self.artifacts).attempt(self.record.attempt, *parts)
