"""One pass over a run's results, which keeps a few sums for each task and nothing else of a rollout."""

import itertools
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import msgspec

from rollyard.formats.benchmark import BenchmarkPlan
from rollyard.formats.result import Provenance, Result
from rollyard.ledger.entries import is_pass
from rollyard.ledger.scores import AgentTotals, KeyMeans, TaskTotals
from rollyard.ledger.slots import UNREADABLE, SlotHistory
from rollyard.reports.explain import flagged_rollouts
from rollyard.reports.summary import FlaggedRollout, TaskScore

# The fields of `Provenance` that belong to the whole run, by their names in result.json.
_PROVENANCE = {
    field.encode_name: field.name
    for field in msgspec.structs.fields(Provenance)
    if field.name not in ("task_digest", "image_id", "agent_digest", "regrade_of")
}


@dataclass(slots=True)
class Spent:
    """Money or tokens, over the scored rollouts for which it is known."""

    total: float = 0
    rollouts: int = 0
    passes: int = 0

    def add(self, amount: float | None, score: float | None) -> None:
        if amount is not None and score is not None:
            self.total += amount
            self.rollouts += 1
            self.passes += is_pass(score)

    @property
    def per_rollout(self) -> float | None:
        return self.total / self.rollouts if self.rollouts else None

    @property
    def per_pass(self) -> float | None:
        """What one solved task takes, the failures on the way included."""
        return self.total / self.passes if self.passes else None


class AgentTally:
    """One agent's part of the pass."""

    def __init__(self, name: str) -> None:
        self.totals = AgentTotals(name)
        self.outcomes: Counter[str] = Counter()
        self.endings: Counter[tuple[bool, str, str]] = Counter()  # by whether it is scored, outcome and cause
        self.retried: Counter[str] = Counter()
        self.redrawn = self.charged = self.unmetered = self.unpriced = 0
        self.seconds: dict[str, float] = defaultdict(float)
        self.durations = array("d")
        self.usage: dict[str, float] = defaultdict(float)
        self.usage_known: Counter[str] = Counter()
        self.cost: float | None = None  # of every round
        self.money, self.tokens = Spent(), Spent()
        self.images: dict[str, tuple[str, ...]] = {}  # by task: digests, so that a mirror's copy is the same
        self._provenance: dict[str, set[str]] = defaultdict(set)

    @property
    def provenance(self) -> dict[str, list[str]]:
        """What the rollouts recorded in each field."""
        return {name: sorted(self._provenance[name]) for name in _PROVENANCE if name in self._provenance}

    def add(self, history: SlotHistory) -> None:
        entry, result, _ = history.counted
        self.totals.add(entry)
        self.outcomes[result.outcome] += 1
        self.endings[entry.scored, result.outcome, result.cause] += 1
        self.charged += entry.doubtful and entry.scored
        if len(history.rounds) > 1:
            self.retried[history.rounds[0].result.outcome] += 1
            self.redrawn += history.counted is not history.rounds[-1]
        if "total" in result.timings:
            self.durations.append(result.timings["total"])
            for phase, seconds in result.timings.items():
                self.seconds[phase] += seconds
        for each in history.rounds:
            if (cost := each.result.usage.cost) is not None:
                self.cost = (self.cost or 0) + cost
            else:
                self.unpriced += bool(each.result.usage.calls or each.entry.scored)
        self._add_usage(result)
        self._add_provenance(entry.task, result.provenance)

    def _add_usage(self, result: Result) -> None:
        usage = result.usage
        for key, value in msgspec.to_builtins(usage).items():
            if value is not None:
                self.usage[key] += value
                self.usage_known[key] += 1
        self.money.add(usage.cost, result.score)
        if usage.input_tokens is None or usage.output_tokens is None:
            self.unmetered += 1
        elif usage.calls:
            self.tokens.add(usage.input_tokens + usage.output_tokens, result.score)

    def _add_provenance(self, task: str, provenance: Provenance) -> None:
        for name, attribute in _PROVENANCE.items():
            if value := getattr(provenance, attribute):
                self._provenance[name].update(value if isinstance(value, list) else [str(value)])
        if provenance.image_id:
            digest = provenance.image_id.rpartition("@")[2]
            self.images[task] = tuple(sorted({digest, *self.images.get(task, ())}))


class RunTally:
    """The sums of a whole run. It takes the histories in the plan's order."""

    def __init__(self, plan: BenchmarkPlan, histories: Iterable[SlotHistory]) -> None:
        self.agents = [AgentTally(agent.name) for agent in plan.agents]
        self.done = self.replaced = 0
        self.damaged: list[str] = []
        self.flagged: dict[str, list[FlaggedRollout]] = flagged_rollouts([])
        self.tasks = [
            TaskScore(task=task.name, agent=agent.name) for task in plan.tasks for agent in plan.agents
        ]
        for (task, agent), cell in itertools.groupby(histories, lambda each: each.counted.slot[:2]):
            self._add_cell(self.agents[agent], self.tasks[task * len(plan.agents) + agent], cell)

    @property
    def outcomes(self) -> Counter[str]:
        return sum((agent.outcomes for agent in self.agents), Counter())

    def _add_cell(self, agent: AgentTally, score: TaskScore, histories: Iterable[SlotHistory]) -> None:
        totals, keys = TaskTotals(), KeyMeans()
        outcomes: Counter[str] = Counter()
        for history in histories:
            agent.add(history)
            totals.add(history.counted.entry)
            keys.add(history.counted.entry)
            outcomes[history.counted.result.outcome] += 1
            self._add_history(history)
        score.scored, score.unscored = totals.scored, totals.unscored
        score.doubtful, score.passed = totals.doubtful, totals.passed
        score.mean_reward = None if totals.mean is None else float(totals.mean)
        score.mean_rewards, score.outcomes = keys.means(), commonest(outcomes)

    def _add_history(self, history: SlotHistory) -> None:
        counted = history.counted
        self.done += 1
        self.replaced += len(history.rounds) - 1
        self.damaged += [each.result.message for each in history.rounds if each.result.outcome == UNREADABLE]
        for word, rollouts in flagged_rollouts([(counted.slot.replicate, counted.result)]).items():
            self.flagged[word] += rollouts


def commonest(counts: Counter[str]) -> dict[str, int]:
    """The commonest first, and then by name."""
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))
