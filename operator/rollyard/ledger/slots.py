"""A Benchmark's results, from the store alone: it works after the Rollouts, or the cluster, are gone."""

import contextlib
import itertools
from array import array
from collections.abc import AsyncGenerator, Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

from msgspec.structs import replace

from rollyard.formats.benchmark import PLAN, SLOTS, BenchmarkPlan, PlannedAgent, PlannedTask, Slot
from rollyard.formats.capture import Usage
from rollyard.formats.codec import FormatError
from rollyard.formats.outcomes import Cause
from rollyard.formats.result import Provenance, Result
from rollyard.ledger.entries import LedgerEntry
from rollyard.ledger.scoreboard import Scoreboard
from rollyard.storage import layout
from rollyard.storage.layout import Artifacts
from rollyard.storage.store import NotFound, Store
from rollyard.util.concurrency import prefetched, taking_turns

READS_AT_ONCE = 32
_ROUNDS = 10**9  # more than a slot's name can hold
UNREADABLE = "ResultUnreadable"  # the outcome of a rollout whose result.json is damaged; it is never stored


class StoredResult(NamedTuple):
    """`result.artifacts` is where it was found, and `origin` where it was written: a run can be copied."""

    result: Result
    origin: str


async def read_stored(
    store: Store, artifacts: Artifacts, agent: str = "", task: str = ""
) -> StoredResult | None:
    """A rollout's result, or None until it has ended.

    A damaged file reads as an unscored result with the outcome UNREADABLE, whose message names the file.
    So it stops no reader, and every reader counts it.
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
    return StoredResult(replace(result, artifacts=artifacts.uri), result.artifacts) if result else None


async def read_result(store: Store, artifacts: Artifacts) -> Result | None:
    """As `read_stored`, for those who need only the result."""
    stored = await read_stored(store, artifacts)
    return stored.result if stored else None


def control_folder(artifacts: Artifacts, task_digest: str | None, *, in_benchmark: bool) -> str:
    """Where a rollout's control is stored. A Benchmark's rollouts share one for each task and retry round."""
    slots, _, name = artifacts.uri.rpartition("/")
    if not (in_benchmark and (slot := Slot.parse(name))):
        return layout.join(artifacts.uri, "control")
    digest = (task_digest or name).removeprefix("sha256:")
    return layout.join(slots.rpartition("/")[0], "controls", f"{digest}-r{slot.round}")


async def stored_attempts(store: Store, artifacts: Artifacts) -> list[int]:
    """The numbers of a rollout's attempts that have written anything, in order."""
    names = [name.removeprefix("attempt-") for name in await store.folders(artifacts.uri)]
    return sorted(int(name) for name in names if name.isdecimal())


class SlotResult(NamedTuple):
    """One round of one slot."""

    entry: LedgerEntry
    result: Result
    origin: str = ""  # as in StoredResult

    @property
    def slot(self) -> Slot:
        return self.entry.slot


class SlotHistory(NamedTuple):
    """The rounds of one slot that have ended, oldest first, and the one of them that counts."""

    rounds: list[SlotResult]
    counted: SlotResult

    @classmethod
    def of(cls, rounds: list[SlotResult]) -> Self:
        return cls(rounds, min(rounds, key=lambda each: each.entry.precedence))


class PlanShape(NamedTuple):
    """What a Benchmark in the cluster says of its plan."""

    tasks: int
    agents: list[str]
    rollouts_per_task: int


@dataclass(frozen=True)
class Ledger:
    """Reads a Benchmark's folder."""

    store: Store
    uri: str  # the Benchmark's `status.artifacts`
    plan: BenchmarkPlan
    damage: str | None = None  # what is wrong with plan.json, if `plan` was rebuilt

    @classmethod
    async def open(cls, store: Store, uri: str) -> Self:
        plan = await store.load(layout.join(uri, PLAN), BenchmarkPlan)
        if plan is None:
            raise NotFound(f"{uri} has no {PLAN}: name a Benchmark's status.artifacts, once it has started")
        return cls(store, uri.rstrip("/"), plan)

    @classmethod
    async def salvage(cls, store: Store, uri: str, shape: PlanShape | None = None) -> Self:
        """As `open`, but a damaged plan.json is rebuilt from the slots, for those who only read results."""
        try:
            return await cls.open(store, uri)
        except FormatError as error:
            plan = await _rebuild_plan(store, uri, shape or PlanShape(0, [], 1))
            if not plan.total:
                raise
            damage = f"{error}; the plan was rebuilt from the results, so it may lack slots that never began"
            return cls(store, uri.rstrip("/"), plan, damage)

    def artifacts(self, slot: Slot) -> Artifacts:
        return Artifacts(layout.slot_folder(self.uri, slot.name))

    async def read(self, slot: Slot) -> SlotResult | None:
        """None until that round of the slot has ended."""
        agent, task = self.plan.agents[slot.agent].name, self.plan.tasks[slot.task].name
        stored = await read_stored(self.store, self.artifacts(slot), agent, task)
        return SlotResult(LedgerEntry.of(self.plan, slot, stored.result), *stored) if stored else None

    async def started(self) -> list[Slot]:
        """Every round of every slot that has written anything, in the plan's order and oldest first."""
        names = await self.store.folders(layout.join(self.uri, SLOTS))
        # Sorted as numbers, and with the names let go of first, so that a large run is in memory only once.
        numbers = array("Q")
        async for name in taking_turns(names.pop() for _ in range(len(names))):
            if slot := self.plan.parse_slot(name):
                numbers.append(self.plan.position(slot) * _ROUNDS + slot.round)
        names.clear()
        return [self.plan.slot(*divmod(number, _ROUNDS)) async for number in taking_turns(sorted(numbers))]

    async def histories(
        self, wanted: Callable[[Slot], bool] | None = None
    ) -> AsyncGenerator[SlotHistory, None]:
        """One for each slot that has a result, in the plan's order."""
        async with contextlib.aclosing(self.histories_of(filter(wanted, await self.started()))) as histories:
            async for history in histories:
                yield history

    async def histories_of(self, started: Iterable[Slot]) -> AsyncGenerator[SlotHistory, None]:
        """As `histories`, for a part of what `started` gave."""

        async def read_rounds(slots: list[Slot]) -> list[SlotResult]:
            return [found for slot in slots if (found := await self.read(slot))]

        by_slot = itertools.groupby(started, self.plan.position)
        reads = prefetched(read_rounds, (list(slots) for _, slots in by_slot), READS_AT_ONCE)
        async with contextlib.aclosing(reads):
            async for rounds in reads:
                if rounds:
                    yield SlotHistory.of(rounds)

    async def scoreboard(self) -> Scoreboard:
        """With every round of every slot recorded."""
        board = Scoreboard(self.plan)
        async for history in self.histories():
            for each in history.rounds:
                board.record(each.entry)
        return board


async def _rebuild_plan(store: Store, uri: str, shape: PlanShape) -> BenchmarkPlan:
    """A slot's name has its place in the plan, and its result has the names of its task and agent."""
    slots = sorted(filter(None, map(Slot.parse, await store.folders(layout.join(uri, SLOTS)))))
    tasks: dict[int, PlannedTask] = {}
    agents = {number: PlannedAgent(name=name, spec={}) for number, name in enumerate(shape.agents)}

    async def read(slot: Slot) -> tuple[Slot, Result | None]:
        return slot, await read_result(store, Artifacts(layout.slot_folder(uri, slot.name)))

    async for slot, result in prefetched(read, slots, READS_AT_ONCE):
        if result and result.outcome != UNREADABLE:
            digest, mode = result.provenance.task_digest or "", result.provenance.capture_mode
            tasks[slot.task] = PlannedTask(name=result.task, digest=digest, metadata=result.metadata)
            if mode or slot.agent not in agents:
                agents[slot.agent] = PlannedAgent(name=result.agent, spec={"capture": {"mode": mode}})
    task_count = max([shape.tasks, *(slot.task + 1 for slot in slots)])
    agent_count = max([len(shape.agents), *(slot.agent + 1 for slot in slots)])
    return BenchmarkPlan(
        namespace="",
        name=uri.rstrip("/").rpartition("/")[2],
        uid="",
        created="",
        dataset="",
        tasks=[tasks.get(n) or PlannedTask(name=f"(task {n})", digest="") for n in range(task_count)],
        agents=[agents.get(n) or PlannedAgent(name=f"(agent {n})", spec={}) for n in range(agent_count)],
        rollouts_per_task=max([shape.rollouts_per_task, *(slot.replicate + 1 for slot in slots)]),
    )
