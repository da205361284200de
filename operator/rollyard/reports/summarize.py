"""Works out a run's figures. Pure: `reports.results` does the reading."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

import msgspec

from rollyard.ledger.scores import AgentTotals
from rollyard.ledger.slots import SlotHistory, SlotResult
from rollyard.reports.explain import flagged_rollouts
from rollyard.reports.metadata import group_tasks
from rollyard.reports.provenance import distinct_values
from rollyard.reports.results import RunResults
from rollyard.reports.summary import AgentSummary, MetadataGroup, ReportSummary, TaskScore
from rollyard.reports.warnings import run_warnings

PHASES = ("pending", "setup", "agent", "grading", "upload")

_Cells = dict[tuple[int, int], list[SlotResult]]  # by task and agent


def summarize(run: RunResults, by: Sequence[str] = ()) -> ReportSummary:
    """All of a report but its comparisons. `by` names the metadata keys to group tasks by."""
    plan = run.plan
    scores = [_agent(run, index) for index in range(len(plan.agents))]
    cells: _Cells = defaultdict(list)
    for each in run.ended:
        cells[each.slot.task, each.slot.agent].append(each)
    flagged = flagged_rollouts((each.slot.replicate, each.result) for each in run.ended)
    return ReportSummary(
        namespace=plan.namespace,
        name=plan.name,
        artifacts=run.uri,
        created=plan.created,
        dataset=plan.dataset,
        git=plan.git,
        tags=plan.tags,
        rollouts_per_task=plan.rollouts_per_task,
        total=plan.total,
        done=len(run.ended),
        replaced=sum(len(history.rounds) - 1 for history in run.histories),
        outcomes=run.board.outcomes,
        scores=scores,
        groups=[group for key in dict.fromkeys(by) for group in _groups(run, cells, key)],
        warnings=list(run_warnings(run, scores)),
        broken=plan.broken,
        doubtful=flagged["doubtful"],
        tampered=flagged["tampered"],
        tasks=list(_task_scores(run, cells)),
    )


def _task_scores(run: RunResults, cells: _Cells) -> Iterator[TaskScore]:
    """One for each task and agent, whether or not it has a result yet."""
    for row, task in enumerate(run.plan.tasks):
        for column, agent in enumerate(run.board.agents):
            totals = agent.tasks[task.name]
            yield TaskScore(
                task=task.name,
                agent=agent.name,
                scored=totals.scored,
                unscored=totals.unscored,
                doubtful=totals.doubtful,
                passed=totals.passed,
                mean_reward=None if totals.mean is None else float(totals.mean),
                outcomes=_outcomes(cells[row, column]),
            )


def _outcomes(results: Iterable[SlotResult]) -> dict[str, int]:
    return dict(Counter(each.result.outcome for each in results).most_common())


def _agent(run: RunResults, index: int) -> AgentSummary:
    histories = [history for history in run.histories if history.counted.slot.agent == index]
    ended, totals = [history.counted for history in histories], run.board.agents[index]
    summary = AgentSummary(
        **msgspec.structs.asdict(totals.score()),
        outcomes=_outcomes(ended),
        retried=_outcomes(history.rounds[0] for history in histories if len(history.rounds) > 1),
        redrawn=sum(history.counted is not history.rounds[-1] for history in histories),
        mean_usage=_mean_usage(ended),
        provenance=distinct_values(ended),
    )
    if summary.redrawn:
        redraws = AgentTotals(totals.name, (_first_scored(history).entry for history in histories))
        summary.mean_reward_with_redraws = redraws.score().mean_reward
    if timed := [each.result.timings for each in ended if "total" in each.result.timings]:
        seconds = sorted(timings["total"] for timings in timed)
        summary.mean_seconds = {
            phase: statistics.fmean(timings.get(phase, 0) for timings in timed)
            for phase in (*PHASES, "total")
        }
        summary.median_total_seconds = statistics.median(seconds)
        summary.p95_total_seconds = seconds[math.ceil(0.95 * len(seconds)) - 1]
    return summary


def _first_scored(history: SlotHistory) -> SlotResult:
    return next((each for each in history.rounds if each.entry.scored), history.counted)


def _mean_usage(ended: Sequence[SlotResult]) -> dict[str, float]:
    known = defaultdict(list)
    for each in ended:
        for key, value in msgspec.to_builtins(each.result.usage).items():
            if value is not None:
                known[key].append(value)
    return {key: statistics.fmean(values) for key, values in known.items()}


def _groups(run: RunResults, cells: _Cells, by: str) -> Iterator[MetadataGroup]:
    for label, tasks in group_tasks(run.plan.tasks, by).items():
        scores = [
            AgentTotals(agent.name, (each.entry for task in tasks for each in cells[task, index])).score()
            for index, agent in enumerate(run.plan.agents)
        ]
        yield MetadataGroup(by=by, value=label, tasks=len(tasks), scores=scores)
