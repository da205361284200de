"""Everything that a report is drawn from: a plan, and its results read once into an index on disk."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator

from rollyard.formats.benchmark import BenchmarkPlan, PlannedAgent, PlannedTask, Slot
from rollyard.formats.result import Result
from rollyard.ledger.entries import LedgerEntry
from rollyard.ledger.slots import Ledger, SlotHistory, SlotResult, read_result
from rollyard.reports.index import ResultIndex
from rollyard.reports.tally import RunTally
from rollyard.storage.layout import Artifacts
from rollyard.storage.store import NotFound, Store
from rollyard.util.concurrency import taking_turns

_WRITTEN_AT_ONCE = 500

OnProgress = Callable[[int, int], None]  # slots read, and slots to read


class RunResults:
    """A Benchmark's plan and results."""

    def __init__(self, uri: str, index: ResultIndex, plan_damage: str | None = None) -> None:
        self.uri, self.index, self.plan, self.plan_damage = uri, index, index.plan, plan_damage

    @property
    def histories(self) -> Iterator[SlotHistory]:
        """One pass over the slots that have a result, in the plan's order."""
        return self.index.histories()

    @property
    def ended(self) -> Iterator[SlotResult]:
        """As `histories`, but only the round that counts."""
        return (history.counted for history in self.histories)

    @functools.cached_property
    def tally(self) -> RunTally:
        return RunTally(self.plan, self.histories)

    @property
    def damaged(self) -> list[str]:
        """What is wrong with each result.json that could not be read, in any round."""
        return self.tally.damaged


async def read_benchmark(store: Store, uri: str, progress: OnProgress | None = None) -> RunResults:
    """Every round of every slot."""
    ledger = await Ledger.salvage(store, uri)
    index = ResultIndex(ledger.plan)
    await update_index(ledger, index, progress)
    return RunResults(ledger.uri, index, ledger.damage)


async def update_index(ledger: Ledger, index: ResultIndex, progress: OnProgress | None = None) -> list[Slot]:
    """Reads the results that the index lacks. Returns the slots that have begun and have no result."""
    started = await ledger.started()
    wanted: list[Slot] = []
    whole = index.whole_rounds()
    async for position, group in taking_turns(itertools.groupby(started, ledger.plan.position)):
        if len(rounds := list(group)) != whole[position]:
            wanted += rounds
    batch, done = [], 0
    async with contextlib.aclosing(ledger.histories_of(wanted)) as histories:
        async for history in histories:
            batch.append(history)
            done += len(history.rounds)
            if len(batch) == _WRITTEN_AT_ONCE:
                index.put(batch)
                batch.clear()
            if progress:
                progress(done, len(wanted))
    index.put(batch)
    whole = index.whole_rounds() if done else whole
    return [slot for slot in wanted if whole[ledger.plan.position(slot)] < 0]


async def read_rollout(store: Store, uri: str) -> RunResults:
    """One rollout, as a run with a single slot."""
    result = await read_result(store, Artifacts(uri))
    if result is None:
        raise NotFound(f"{uri} has no result.json yet: wait until the rollout has ended")
    index = ResultIndex(plan_of_one(result))
    index.put([history_of_one(index.plan, result)])
    return RunResults(uri, index)


def plan_of_one(result: Result) -> BenchmarkPlan:
    """The plan that a lone rollout would have had."""
    digest = result.provenance.task_digest or ""
    return BenchmarkPlan(
        namespace=result.namespace,
        name=result.name,
        uid=result.uid,
        created=result.start_time or result.completion_time,
        dataset="",
        agents=[PlannedAgent(name=result.agent, spec={})],
        tasks=[PlannedTask(name=result.task, digest=digest, metadata=result.metadata)],
        tags=result.tags,
    )


def history_of_one(plan: BenchmarkPlan, result: Result) -> SlotHistory:
    """A lone rollout, as the only slot of `plan_of_one`."""
    return SlotHistory.of([SlotResult(LedgerEntry.of(plan, Slot(0, 0, 0), result), result)])
