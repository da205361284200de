"""Everything that a report is drawn from, read into memory once."""

from collections.abc import Iterable

from rollyard.formats.benchmark import BenchmarkPlan, PlannedAgent, PlannedTask, Slot
from rollyard.ledger.entries import LedgerEntry
from rollyard.ledger.scoreboard import Scoreboard
from rollyard.ledger.slots import UNREADABLE, Ledger, SlotHistory, SlotResult, read_result
from rollyard.storage.layout import Artifacts
from rollyard.storage.store import NotFound, Store


class RunResults:
    """A Benchmark's plan and results."""

    def __init__(
        self, uri: str, plan: BenchmarkPlan, histories: Iterable[SlotHistory], plan_damage: str | None = None
    ) -> None:
        self.plan_damage = plan_damage
        self.uri, self.plan, self.histories = uri, plan, list(histories)
        self.ended = [history.counted for history in self.histories]  # in the plan's order
        self.board = Scoreboard(plan)
        for each in self.ended:
            self.board.record(each.entry)

    @property
    def damaged(self) -> list[str]:
        """What is wrong with each result.json that could not be read, in any round."""
        results = (each.result for history in self.histories for each in history.rounds)
        return [result.message for result in results if result.outcome == UNREADABLE]

    def of_agent(self, index: int) -> list[SlotResult]:
        return [each for each in self.ended if each.slot.agent == index]


async def read_benchmark(store: Store, uri: str) -> RunResults:
    """Every round of every slot."""
    ledger = await Ledger.salvage(store, uri)
    return RunResults(
        ledger.uri, ledger.plan, [history async for history in ledger.histories()], ledger.damage
    )


async def read_rollout(store: Store, uri: str) -> RunResults:
    """One rollout, as a run with a single slot."""
    result = await read_result(store, Artifacts(uri))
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
    only = SlotResult(LedgerEntry.of(plan, Slot(0, 0, 0), result), result)
    return RunResults(uri, plan, [SlotHistory([only], only)])
