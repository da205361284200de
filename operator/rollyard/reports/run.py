"""Everything that a report is drawn from, read into memory once."""

from dataclasses import dataclass, field
from typing import NamedTuple

from rollyard.formats.benchmark import BenchmarkPlan, PlannedAgent, PlannedTask, Slot
from rollyard.formats.outcomes import score as scored_value
from rollyard.formats.result import Result
from rollyard.ledger.slots import Ledger
from rollyard.storage.layout import Artifacts
from rollyard.storage.store import NotFound, Store


class Ended(NamedTuple):
    slot: Slot
    result: Result
    artifacts: Artifacts

    @property
    def value(self) -> float | None:
        return scored_value(self.result.reward, self.result.cause)


@dataclass(frozen=True)
class Run:
    uri: str
    plan: BenchmarkPlan
    ended: list[Ended]  # the results that count, in the plan's order
    replaced: list[Ended] = field(default_factory=list)  # those of earlier retry rounds
    damaged: list[str] = field(default_factory=list)  # what is wrong with each result.json that was left out

    def of_agent(self, index: int) -> list[Ended]:
        return [each for each in self.ended if each.slot.agent == index]


async def read_benchmark(store: Store, uri: str) -> Run:
    ledger = await Ledger.open(store, uri)
    ended: list[Ended] = []
    replaced: list[Ended] = []
    damaged: dict[Slot, str] = {}
    async for (slot, result), counts in ledger.marked_history(damaged):
        (ended if counts else replaced).append(Ended(slot, result, ledger.artifacts(slot)))
    return Run(ledger.uri, ledger.plan, ended, replaced, [damaged[slot] for slot in sorted(damaged)])


async def read_rollout(store: Store, uri: str) -> Run:
    """One rollout, as a run with a single slot."""
    result = await store.load(Artifacts(uri).result, Result)
    if result is None:
        raise NotFound(f"{uri} has no result.json yet: wait until the rollout has ended")
    digest = result.provenance.task_digest or ""
    plan = BenchmarkPlan(
        namespace=result.namespace,
        name=result.name,
        uid=result.uid,
        created=result.start_time or result.completion_time,
        dataset="",
        agents=[PlannedAgent(name=result.agent, spec={})],
        tasks=[PlannedTask(name=result.task, digest=digest, metadata=result.metadata)],
    )
    return Run(uri, plan, [Ended(Slot(0, 0, 0), result, Artifacts(uri))])
