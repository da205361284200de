"""From a target to the files of one attempt."""

import difflib
from dataclasses import dataclass

from rollyard.client.connection import log
from rollyard.client.targets import Target
from rollyard.formats.benchmark import BenchmarkPlan, Slot
from rollyard.formats.result import Result
from rollyard.ledger.slots import UNREADABLE, Ledger, read_result, stored_attempts
from rollyard.storage.layout import Artifacts
from rollyard.storage.store import NotFound, Store
from rollyard.util.errors import RollyardError


class NothingStored(RollyardError):
    """None of the rollouts that are meant has written anything, so far."""


@dataclass(frozen=True)
class RolloutChoice:
    """Which rollouts of a Benchmark are meant."""

    task: str | None = None
    agent: str | None = None
    replicate: int | None = None


@dataclass(frozen=True)
class ChosenRollout:
    """One rollout's folder."""

    artifacts: Artifacts
    result: Result | None  # None while it runs
    slot: Slot | None = None


async def find(target: Target, choice: RolloutChoice) -> list[ChosenRollout]:
    """At least one rollout. Of a Benchmark's, those that ended, or else those that are running."""
    if target.kind == "rollout":
        if choice != RolloutChoice():
            raise RollyardError("--task, --agent and --replicate choose among a Benchmark's rollouts")
        artifacts = Artifacts(target.uri)
        return [ChosenRollout(artifacts, await read_result(target.store, artifacts))]
    ledger = await Ledger.salvage(target.store, target.uri)
    if ledger.damage:
        log.warning("%s", ledger.damage)
    positions = matching_positions(ledger.plan, choice)

    def wanted(slot: Slot) -> bool:
        return ledger.plan.position(slot) in positions

    counted = [history.counted async for history in ledger.histories(wanted)]
    found = [ChosenRollout(ledger.artifacts(each.slot), each.result, each.slot) for each in counted]
    found = found or [
        ChosenRollout(ledger.artifacts(slot), None, slot) for slot in filter(wanted, await ledger.started())
    ]
    if not found:
        raise NothingStored(f"benchmark/{ledger.plan.name} has stored nothing for that task yet")
    return found


async def find_current(target: Target, choice: RolloutChoice) -> ChosenRollout:
    """One rollout to follow: of those that match, one that is running, if any is."""
    if target.kind == "benchmark":
        try:
            ledger = await Ledger.salvage(target.store, target.uri)
        except NotFound:
            raise NothingStored(f"{target.uri} has no plan yet") from None
        positions = matching_positions(ledger.plan, choice)
        latest = {ledger.plan.position(slot): slot for slot in await ledger.started()}
        for slot in (slot for position, slot in latest.items() if position in positions):
            if not await ledger.read(slot):
                return ChosenRollout(ledger.artifacts(slot), None, slot)
    return (await find(target, choice))[0]


def matching_positions(plan: BenchmarkPlan, choice: RolloutChoice) -> set[int]:
    """The positions that a choice means. Raises if it names what the plan lacks."""
    for broken in plan.broken:
        if broken.name == choice.task:
            raise RollyardError(f"task {broken.name} did not run: {broken.reason}")
    if choice.task is None and len(plan.tasks) != 1:
        some = ", ".join(task.name for task in plan.tasks[:5])
        raise RollyardError(
            f"choose one of benchmark/{plan.name}'s {len(plan.tasks)} tasks with --task, as {some}"
        )
    if choice.replicate is not None and choice.replicate >= plan.rollouts_per_task:
        raise RollyardError(f"replicates run from 0 to {plan.rollouts_per_task - 1}")
    return {
        plan.position(Slot(task, agent, replicate))
        for task in _indexes("task", choice.task, [task.name for task in plan.tasks])
        for agent in _indexes("agent", choice.agent, [agent.name for agent in plan.agents])
        for replicate in range(plan.rollouts_per_task)
        if choice.replicate in (None, replicate)
    }


async def attempt_number(store: Store, found: ChosenRollout, asked: int | None) -> int | None:
    """The one asked for, or else the one that counted, or else the latest. None if there never was one."""
    if found.result and found.result.outcome != UNREADABLE and asked is None:
        return found.result.attempt or None
    stored = await stored_attempts(store, found.artifacts)
    if asked is not None and asked not in stored:
        raise RollyardError(
            f"attempt {asked} stored nothing; these did: {', '.join(map(str, stored)) or 'none'}"
        )
    return asked or max(stored, default=None)


def _indexes(noun: str, name: str | None, names: list[str]) -> range | list[int]:
    if name is None:
        return range(len(names))
    if name not in names:
        near = difflib.get_close_matches(name, names) or names[:5]
        raise RollyardError(f"the Benchmark has no {noun} {name!r}: try {', '.join(near)}")
    return [index for index, each in enumerate(names) if each == name]  # a plan may list a task twice
