"""The paired difference from a baseline. Pairing by task cancels how hard each task is."""

from collections import Counter
from collections.abc import Iterator
from fractions import Fraction

from rollyard.ledger.intervals import TaskMean, interval
from rollyard.ledger.scores import AgentTotals, Moments
from rollyard.reports.provenance import differences
from rollyard.reports.results import RunResults
from rollyard.reports.summary import Comparison, Flip
from rollyard.util.errors import RollyardError
from rollyard.util.text import counted, listed


def compare(run: RunResults, baseline: RunResults, baseline_agent: str | None = None) -> list[Comparison]:
    """`baseline` may be `run` itself, to set its agents against one of them."""
    if not {task.name for task in run.plan.tasks} & {task.name for task in baseline.plan.tasks}:
        raise RollyardError(
            f"{run.plan.name} and {baseline.plan.name} have no task name in common: "
            "a baseline must run the same tasks"
        )
    pairs = list(_pairs(run, baseline, baseline_agent))
    if not pairs:
        names = [agent.name for agent in baseline.plan.agents]
        advice = f"give --baseline-agent one of {listed(names, 20)}"
        raise RollyardError(
            f"no agent of {run.plan.name} has a counterpart in the baseline: "
            + (advice if len(names) > 1 else "give --baseline another Benchmark")
        )
    return [_compare(run, agent, baseline, other) for agent, other in pairs]


def _pairs(run: RunResults, baseline: RunResults, chosen: str | None) -> Iterator[tuple[int, int]]:
    """Each agent meets the chosen one, or else the baseline's only agent, or else its namesake."""
    names = [agent.name for agent in baseline.plan.agents]
    if chosen is not None and chosen not in names:
        raise RollyardError(f"{baseline.plan.name} has no agent {chosen!r}: it has {listed(names, 20)}")
    for index, agent in enumerate(run.plan.agents):
        name = chosen or (names[0] if len(names) == 1 else agent.name)
        if name in names and (run.uri, agent.name) != (baseline.uri, name):
            yield index, names.index(name)


def _means(agent: AgentTotals) -> dict[str, Fraction]:
    means = {task: totals.mean for task, totals in agent.tasks.items()}
    return {task: mean for task, mean in means.items() if mean is not None and agent.has_overall}


def _compare(run: RunResults, agent: int, baseline: RunResults, other: int) -> Comparison:
    ours, theirs = run.tally.agents[agent].totals, baseline.tally.agents[other].totals
    now, before = _means(ours), _means(theirs)
    changes = {task: now[task] - before[task] for task in now.keys() & before.keys()}
    new, old, change = Moments(), Moments(), Moments()
    for task in changes:
        new.add(now[task])
        old.add(before[task])
        change.add(changes[task])

    def flips(winner: AgentTotals, loser: AgentTotals) -> list[Flip]:
        tasks = [task for task in changes if winner.tasks[task].solved and not loser.tasks[task].solved]
        tasks.sort(key=lambda task: (-abs(changes[task]), task))
        return [Flip(task=task, baseline=float(before[task]), mean_reward=float(now[task])) for task in tasks]

    warnings = [*differences(run, agent, baseline, other, set(changes)), *_gaps(ours, theirs)]
    if baseline is not run and (damaged := baseline.damaged):
        warnings.append(
            f"{counted(len(damaged), 'damaged result')} left out of the baseline: {listed(damaged, 3)}"
        )
    if baseline is not run and baseline.plan_damage:
        warnings.append(baseline.plan_damage)
    ends = [*ours.limits, *theirs.limits]
    reach = Fraction(max(ends)) - Fraction(min(ends))
    return Comparison(
        agent=ours.name,
        baseline=baseline.plan.name,
        baseline_agent=theirs.name,
        baseline_artifacts=baseline.uri,
        tasks=len(changes),
        mean_reward=new.mean,
        baseline_mean_reward=old.mean,
        difference=change.mean,
        stderr=change.stderr,
        interval=interval(Counter(map(TaskMean, changes.values())).items(), (-reach, reach)),
        gained=flips(ours, theirs),
        lost=flips(theirs, ours),
        warnings=warnings,
    )


def _gaps(ours: AgentTotals, theirs: AgentTotals) -> Iterator[str]:
    """What the pairs leave out, or take on trust."""
    sides = {"this run": ours, "the baseline": theirs}
    if unscorable := [name for name, side in sides.items() if not side.has_overall]:
        yield from (f"in {name} {sides[name].score().message}" for name in unscorable)
    elif unpaired := sorted(_means(ours).keys() ^ _means(theirs).keys()):
        yield f"{counted(len(unpaired), 'task')} scored on one side only: {listed(unpaired)}"
    for name, side in sides.items():
        if doubtful := side.score().doubtful:
            yield f"{name} has {counted(doubtful, 'doubtful rollout')}, which the interval does not allow for"
    if theirs.limits != (0, 1):
        yield "the baseline has rewards outside 0..1: the interval assumes the range that was seen"
