"""A Benchmark's results, from the store alone: it works after the Rollouts, or the cluster, are gone."""

import contextlib
from collections.abc import AsyncGenerator, Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

from rollyard.formats.benchmark import PLAN, SLOTS, BenchmarkPlan, Slot
from rollyard.formats.codec import FormatError
from rollyard.formats.result import Result
from rollyard.ledger.scores import Scoreboard
from rollyard.storage import layout
from rollyard.storage.store import NotFound, Store
from rollyard.util.concurrency import prefetched

READS_AT_ONCE = 32


class Entry(NamedTuple):
    slot: Slot
    result: Result


@dataclass(frozen=True)
class Ledger:
    store: Store
    uri: str  # the Benchmark's `status.artifacts`
    plan: BenchmarkPlan

    @classmethod
    async def open(cls, store: Store, uri: str) -> Self:
        plan = await store.load(layout.join(uri, PLAN), BenchmarkPlan)
        if plan is None:
            raise NotFound(f"{uri} has no {PLAN}: name a Benchmark's status.artifacts, once it has started")
        return cls(store, uri.rstrip("/"), plan)

    def artifacts(self, slot: Slot) -> layout.Artifacts:
        """Prefer this to `Result.artifacts`, which is stale in a run that was copied elsewhere."""
        return layout.Artifacts(layout.slot_folder(self.uri, slot.name))

    async def read(self, slot: Slot) -> Result | None:
        """None until that round of the slot has ended."""
        return await self.store.load(self.artifacts(slot).result, Result)

    async def started(self) -> list[Slot]:
        """Every round of every slot that has written anything, in the plan's order and oldest first."""
        names = await self.store.folders(layout.join(self.uri, SLOTS))
        return sorted(slot for slot in map(self.plan.parse_slot, names) if slot is not None)

    async def latest(self, wanted: Callable[[Slot], bool] | None = None) -> AsyncGenerator[Entry, None]:
        """The result that counts for each slot that has one: that of the highest round that has ended."""
        rounds: dict[int, list[Slot]] = {}
        for slot in filter(wanted, await self.started()):
            rounds.setdefault(self.plan.position(slot), []).insert(0, slot)
        async with contextlib.aclosing(self._entries(rounds.values())) as entries:
            async for entry in entries:
                yield entry

    async def history(self, wanted: Callable[[Slot], bool] | None = None) -> AsyncGenerator[Entry, None]:
        """Every result, those that a later round replaced included, oldest first within a slot."""
        slots = filter(wanted, await self.started())
        async with contextlib.aclosing(self._entries([slot] for slot in slots)) as entries:
            async for entry in entries:
                yield entry

    async def marked_history(self, damaged: dict[Slot, str]) -> AsyncGenerator[tuple[Entry, bool], None]:
        """The history, with whether each result is the one that counts.

        A result that cannot be read goes into `damaged`. It is taken as absent, as the operator takes it.
        """
        held = None
        reads = prefetched(partial(self._intact, damaged), await self.started(), READS_AT_ONCE)
        async with contextlib.aclosing(reads) as entries:
            async for entry in entries:
                if entry is None:
                    continue
                if held:
                    yield held, self.plan.position(held.slot) != self.plan.position(entry.slot)
                held = entry
        if held:
            yield held, True

    async def scoreboard(self) -> Scoreboard:
        """Keyed by `plan.position`."""
        board = Scoreboard(agent.name for agent in self.plan.agents)
        async for slot, result in self.latest():
            board.record(self.plan.position(slot), result)
        return board

    async def _entries(self, choices: Iterable[list[Slot]]) -> AsyncGenerator[Entry, None]:
        async with contextlib.aclosing(prefetched(self._first, choices, READS_AT_ONCE)) as entries:
            async for entry in entries:
                if entry is not None:
                    yield entry

    async def _intact(self, damaged: dict[Slot, str], slot: Slot) -> Entry | None:
        try:
            return await self._first([slot])
        except FormatError as error:
            damaged[slot] = str(error)
            return None

    async def _first(self, slots: list[Slot]) -> Entry | None:
        for slot in slots:
            if result := await self.read(slot):
                return Entry(slot, result)
        return None
