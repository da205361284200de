"""Works out a run's figures. Pure: `results.run` does the reading."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import msgspec

from rollyard.ledger.scores import PASS_REWARD, tally
from rollyard.reports.intervals import interval
from rollyard.reports.metadata import group_tasks
from rollyard.reports.provenance import distinct_values
from rollyard.reports.run import Ended, Run
from rollyard.reports.summary import AgentSummary, Estimate, Group, Summary, TaskScore
from rollyard.util.text import counted, listed

PHASES = ("pending", "setup", "agent", "grading", "upload")


def summarize(run: Run, by: Sequence[str] = ()) -> Summary:
    plan = run.plan
    scores = [_agent(agent.name, run.of_agent(index)) for index, agent in enumerate(plan.agents)]
    return Summary(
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
        replaced=len(run.replaced),
        outcomes=_outcomes(run.ended),
        scores=scores,
        groups=[group for key in dict.fromkeys(by) for group in _groups(run, key)],
        warnings=list(_warnings(run, scores)),
        broken=plan.broken,
        tasks=task_scores(run),
    )


def task_scores(run: Run) -> list[TaskScore]:
    """One for each task and agent, whether or not it has a result yet."""
    cells = _cells(run)
    scores = []
    for row, task in enumerate(run.plan.tasks):
        for column, agent in enumerate(run.plan.agents):
            ended = cells[row, column]
            values = [each.value for each in ended if each.value is not None]
            scores.append(
                TaskScore(
                    task=task.name,
                    agent=agent.name,
                    scored=len(values),
                    unscored=len(ended) - len(values),
                    passed=sum(value >= PASS_REWARD for value in values),
                    mean_reward=statistics.mean(values) if values else None,
                    outcomes=_outcomes(ended),
                )
            )
    return scores


def in_unit_range(ended: Sequence[Ended]) -> bool:
    return all(0 <= (each.value or 0) <= 1 for each in ended)


def _cells(run: Run) -> dict[tuple[int, int], list[Ended]]:
    cells = defaultdict(list)
    for each in run.ended:
        cells[each.slot.task, each.slot.agent].append(each)
    return cells


def _outcomes(ended: Sequence[Ended]) -> dict[str, int]:
    return dict(Counter(each.result.outcome for each in ended).most_common())


def _estimate(name: str, ended: Sequence[Ended]) -> Estimate:
    scores = tally(each.result for each in ended).scores()
    if not scores:
        return Estimate(agent=name)
    score = scores[0]
    ends = interval(score.mean_reward, score.stderr, score.tasks, (0, 1) if in_unit_range(ended) else None)
    return Estimate(**{**msgspec.structs.asdict(score), "agent": name}, interval=ends)


def _agent(name: str, ended: Sequence[Ended]) -> AgentSummary:
    timed = [each.result.timings for each in ended if "total" in each.result.timings]
    totals = sorted(timings["total"] for timings in timed)
    usage = [msgspec.to_builtins(each.result.usage) for each in ended]
    summary = AgentSummary(
        **msgspec.structs.asdict(_estimate(name, ended)),
        outcomes=_outcomes(ended),
        mean_usage={key: statistics.fmean(each[key] for each in usage) for key in usage[0]} if usage else {},
        provenance=distinct_values(ended),
    )
    if timed:
        summary.mean_seconds = {
            phase: statistics.fmean(timings.get(phase, 0) for timings in timed)
            for phase in (*PHASES, "total")
        }
        summary.median_total_seconds = statistics.median(totals)
        summary.p95_total_seconds = totals[math.ceil(0.95 * len(totals)) - 1]
    return summary


def _groups(run: Run, by: str) -> Iterator[Group]:
    cells = _cells(run)
    for label, tasks in group_tasks(run.plan.tasks, by).items():
        scores = [
            _estimate(agent.name, [each for task in tasks for each in cells[task, index]])
            for index, agent in enumerate(run.plan.agents)
        ]
        yield Group(by=by, value=label, tasks=len(tasks), scores=scores)


def _warnings(run: Run, scores: Sequence[AgentSummary]) -> Iterator[str]:
    if missing := run.plan.total - len(run.ended):
        yield f"{missing:,} of {counted(run.plan.total, 'rollout')} with no result: the scores are partial"
    if run.damaged:
        yield f"{counted(len(run.damaged), 'damaged result')} left out: {listed(run.damaged, 3)}"
    if unscored := [each for each in run.ended if each.value is None]:
        kinds = ", ".join(f"{count:,} {outcome}" for outcome, count in _outcomes(unscored).items())
        yield f"{counted(len(unscored), 'unscored rollout')} left out of the means: {kinds}"
    if broken := [task.name for task in run.plan.broken]:
        yield f"{counted(len(broken), 'selected task')} could not run: {listed(broken)}"
    if not in_unit_range(run.ended):
        yield "some rewards lie outside 0..1, so the bounds, which assume that range, may be too narrow"
    for score in scores:
        k, tasks = [("1", score.tasks), *score.pass_at_k_tasks.items()][-1]
        if tasks < score.tasks:
            yield f"{score.agent}'s pass@{k} rests on the {tasks:,} of {score.tasks:,} tasks scored {k} times"
        for name, values in score.provenance.items():
            if len(values) > 1:
                yield f"{score.agent}'s rollouts do not share one {name}: {listed(values)}"
