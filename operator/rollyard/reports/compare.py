"""The paired difference from a baseline. Pairing by task cancels how hard each task is."""

from collections.abc import Iterator
from fractions import Fraction

from rollyard.ledger.scores import Moments, tally
from rollyard.reports.intervals import interval
from rollyard.reports.provenance import differences
from rollyard.reports.run import Run
from rollyard.reports.summarize import in_unit_range, task_scores
from rollyard.reports.summary import Comparison, Flip
from rollyard.util.errors import RollyardError
from rollyard.util.text import counted, listed


def compare(run: Run, baseline: Run, baseline_agent: str | None = None) -> list[Comparison]:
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


def _pairs(run: Run, baseline: Run, chosen: str | None) -> Iterator[tuple[int, int]]:
    """Each agent meets the chosen one, or else the baseline's only agent, or else its namesake."""
    names = [agent.name for agent in baseline.plan.agents]
    if chosen is not None and chosen not in names:
        raise RollyardError(f"{baseline.plan.name} has no agent {chosen!r}: it has {listed(names, 20)}")
    for index, agent in enumerate(run.plan.agents):
        name = chosen or (names[0] if len(names) == 1 else agent.name)
        if name in names and (run.uri, agent.name) != (baseline.uri, name):
            yield index, names.index(name)


def _means(run: Run, agent: int) -> dict[str, Fraction]:
    name = run.plan.agents[agent].name
    return tally((each.result for each in run.of_agent(agent)), [name]).task_means(name)


def _solved(run: Run, agent: int) -> set[str]:
    own = Run(run.uri, run.plan, run.of_agent(agent))
    return {score.task for score in task_scores(own) if score.solved}


def _compare(run: Run, agent: int, baseline: Run, other: int) -> Comparison:
    now, before = _means(run, agent), _means(baseline, other)
    paired = now.keys() & before.keys()
    new, old, change = Moments(), Moments(), Moments()
    for task in paired:
        new.add(now[task])
        old.add(before[task])
        change.add(now[task] - before[task])

    def flips(tasks: set[str]) -> list[Flip]:
        largest = sorted(tasks & paired, key=lambda task: (-abs(now[task] - before[task]), task))
        return [
            Flip(task=task, baseline=float(before[task]), mean_reward=float(now[task])) for task in largest
        ]

    warnings = list(differences(run, agent, baseline, other, paired))
    if unpaired := sorted(now.keys() ^ before.keys()):
        warnings.append(f"{counted(len(unpaired), 'task')} scored on one side only: {listed(unpaired)}")
    if baseline.damaged and baseline is not run:
        left_out = counted(len(baseline.damaged), "damaged result")
        warnings.append(f"{left_out} left out of the baseline: {listed(baseline.damaged, 3)}")
    solved, solved_before = _solved(run, agent), _solved(baseline, other)
    limits = (-1, 1) if in_unit_range([*run.of_agent(agent), *baseline.of_agent(other)]) else None
    return Comparison(
        agent=run.plan.agents[agent].name,
        baseline=baseline.plan.name,
        baseline_agent=baseline.plan.agents[other].name,
        baseline_artifacts=baseline.uri,
        tasks=len(paired),
        mean_reward=new.mean,
        baseline_mean_reward=old.mean,
        difference=change.mean,
        stderr=change.stderr,
        interval=interval(change.mean, change.stderr, len(paired), limits),
        gained=flips(solved - solved_before),
        lost=flips(solved_before - solved),
        warnings=warnings,
    )
