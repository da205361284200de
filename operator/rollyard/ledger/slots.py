"""A Benchmark's results, from the store alone: it works after the Rollouts, or the cluster, are gone."""

import contextlib
import itertools
from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

from rollyard.formats.benchmark import PLAN, SLOTS, BenchmarkPlan, Slot
from rollyard.formats.capture import Usage
from rollyard.formats.codec import FormatError
from rollyard.formats.outcomes import Cause
from rollyard.formats.result import Provenance, Result
from rollyard.ledger.entries import LedgerEntry
from rollyard.storage import layout
from rollyard.storage.layout import Artifacts
from rollyard.storage.store import NotFound, Store
from rollyard.util.concurrency import prefetched

READS_AT_ONCE = 32
UNREADABLE = "ResultUnreadable"  # the outcome of a rollout whose result.json is damaged; it is never stored


async def read_result(store: Store, artifacts: Artifacts, agent: str = "", task: str = "") -> Result | None:
    """A rollout's result, or None until it has ended.

    A damaged file reads as an unscored result with the outcome UNREADABLE, whose message names the file.
    So it stops no reader, and every reader counts it. `artifacts` is where the file was found, since the
    stored value is stale in a run that was copied elsewhere.
    """
    try:
        result = await store.load(artifacts.result, Result)
    except FormatError as error:
        result = Result(
            namespace="",
            name=artifacts.uri.rpartition("/")[2],
            uid="",
            agent=agent,
            task=task,
            phase="Failed",
            outcome=UNREADABLE,
            cause=Cause.SYSTEM,
            message=str(error),
            usage=Usage(),
            artifacts="",
            completion_time="",
            provenance=Provenance(),
        )
    if result:
        result.artifacts = artifacts.uri
    return result


class SlotResult(NamedTuple):
    """One round of one slot."""

    entry: LedgerEntry
    result: Result

    @property
    def slot(self) -> Slot:
        return self.entry.slot


class SlotHistory(NamedTuple):
    """The rounds of one slot that have ended, oldest first, and the one of them that counts."""

    rounds: list[SlotResult]
    counted: SlotResult


@dataclass(frozen=True)
class Ledger:
    """Reads a Benchmark's folder."""

    store: Store
    uri: str  # the Benchmark's `status.artifacts`
    plan: BenchmarkPlan

    @classmethod
    async def open(cls, store: Store, uri: str) -> Self:
        plan = await store.load(layout.join(uri, PLAN), BenchmarkPlan)
        if plan is None:
            raise NotFound(f"{uri} has no {PLAN}: name a Benchmark's status.artifacts, once it has started")
        return cls(store, uri.rstrip("/"), plan)

    def artifacts(self, slot: Slot) -> Artifacts:
        return Artifacts(layout.slot_folder(self.uri, slot.name))

    async def read(self, slot: Slot) -> SlotResult | None:
        """None until that round of the slot has ended."""
        agent, task = self.plan.agents[slot.agent].name, self.plan.tasks[slot.task].name
        result = await read_result(self.store, self.artifacts(slot), agent, task)
        return SlotResult(LedgerEntry.of(self.plan, slot, result), result) if result else None

    async def started(self) -> list[Slot]:
        """Every round of every slot that has written anything, in the plan's order and oldest first."""
        names = await self.store.folders(layout.join(self.uri, SLOTS))
        return sorted(slot for slot in map(self.plan.parse_slot, names) if slot is not None)

    async def histories(
        self, wanted: Callable[[Slot], bool] | None = None
    ) -> AsyncGenerator[SlotHistory, None]:
        """One for each slot that has a result, in the plan's order."""

        async def read_rounds(slots: list[Slot]) -> list[SlotResult]:
            return [found for slot in slots if (found := await self.read(slot))]

        by_slot = itertools.groupby(filter(wanted, await self.started()), self.plan.position)
        reads = prefetched(read_rounds, (list(slots) for _, slots in by_slot), READS_AT_ONCE)
        async with contextlib.aclosing(reads):
            async for rounds in reads:
                if rounds:
                    yield SlotHistory(rounds, min(rounds, key=lambda each: each.entry.precedence))
