"""A report over several runs: their agents in one table, and a curve over checkpoints."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rollyard.formats.benchmark import BenchmarkPlan
from rollyard.formats.codec import Message
from rollyard.ledger.intervals import Interval
from rollyard.reports.summary import AgentSummary, ReportSummary
from rollyard.util.differences import changed_paths
from rollyard.util.errors import RollyardError
from rollyard.util.text import counted, listed

_USUAL_TAGS = ("step", "checkpoint", "global_step", "iteration", "epoch")


class CurvePoint(Message, kw_only=True):
    """One agent's score in one run."""

    at: float  # the tag's number, or else the run's place, from 1
    label: str
    run: str
    mean_reward: float | None
    interval: Interval | None


class Curve(Message, kw_only=True):
    """One agent from run to run."""

    agent: str
    points: list[CurvePoint]


class RunsSummary(Message, kw_only=True):
    """What `rollyard report -o json` prints for several runs."""

    format_version: int = 1
    checkpoint_tag: str | None  # None if the curves follow the order in which the runs were given
    curves: list[Curve]
    warnings: list[str]
    runs: list[ReportSummary]

    @property
    def rows(self) -> "list[ModelRow]":
        """The table of models."""
        named = zip(run_labels(self.runs), self.runs, strict=True)
        return [ModelRow(label, run, score) for label, run in named for score in run.scores]


class ModelRow(NamedTuple):
    """One agent of one run."""

    label: str
    run: ReportSummary
    score: AgentSummary


def summarize_runs(
    runs: Sequence[tuple[BenchmarkPlan, ReportSummary]], tag: str | None = None
) -> RunsSummary:
    """Orders the runs by a tag that is a number in each: `tag`, or else one that is found."""
    tag = _checked(tag, runs) if tag else _find_tag([summary for _, summary in runs])
    if tag:
        runs = sorted(runs, key=lambda run: float(run[1].tags[tag]))
    summaries = [summary for _, summary in runs]
    labels = run_labels(summaries)
    warnings = [
        *_differences([plan for plan, _ in runs], labels),
        *(f"{label}: {line}" for label, run in zip(labels, summaries, strict=True) for line in run.warnings),
    ]
    return RunsSummary(checkpoint_tag=tag, curves=_curves(summaries, tag), warnings=warnings, runs=summaries)


def run_labels(runs: Sequence[ReportSummary]) -> list[str]:
    """Their names, or their folders where runs share a name."""
    names = Counter(run.name for run in runs)
    return [run.name if names[run.name] == 1 else run.artifacts.rpartition("/")[2] for run in runs]


def _number(text: str | None) -> float | None:
    try:
        number = float(text or "")
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def _checked(tag: str, runs: Sequence[tuple[BenchmarkPlan, ReportSummary]]) -> str:
    if lacking := [run.name for _, run in runs if _number(run.tags.get(tag)) is None]:
        known = sorted({key for _, run in runs for key in run.tags})
        raise RollyardError(
            f"the tag {tag!r} is not a number in {listed(lacking)}: "
            + (f"these runs have {listed(known, 20)}" if known else f"run each with --tag {tag}=NUMBER")
        )
    return tag


def _find_tag(runs: Sequence[ReportSummary]) -> str | None:
    """Only a usual name: a line through seeds or temperatures would show a trend that is not there."""
    for tag in _USUAL_TAGS:
        values = {_number(run.tags.get(tag)) for run in runs}
        if None not in values and len(values) > 1:
            return tag
    return None


def _curves(runs: Sequence[ReportSummary], tag: str | None) -> list[Curve]:
    """An agent is followed by its name. Runs of one agent each, all named apart, make one curve."""
    names = Counter(score.agent for run in runs for score in run.scores)
    as_one = all(len(run.scores) == 1 for run in runs) and max(names.values()) == 1
    points = defaultdict(list)
    for place, (label, run) in enumerate(zip(run_labels(runs), runs, strict=True), 1):
        for score in run.scores:
            points["each run's agent" if as_one else score.agent].append(
                CurvePoint(
                    at=float(run.tags[tag]) if tag else place,
                    label=run.tags[tag] if tag else label,
                    run=label,
                    mean_reward=score.mean_reward,
                    interval=score.interval,
                )
            )
    return [Curve(agent=name, points=found) for name, found in points.items() if len(found) > 1]


def _differences(plans: Sequence[BenchmarkPlan], labels: Sequence[str]) -> Iterator[str]:
    """Why a run's mean may not be comparable with the first one's."""
    first = {task.name: task.digest for task in plans[0].tasks}
    for plan, label in zip(plans[1:], labels[1:], strict=True):
        tasks = {task.name: task.digest for task in plan.tasks}
        if apart := sorted(tasks.keys() ^ first.keys()):
            yield (
                f"{label} and {labels[0]} differ in {counted(len(apart), 'task')}, so their means do not "
                f"compare: {listed(apart, 3)}; --baseline pairs the tasks that they share"
            )
        if edited := [name for name, digest in tasks.items() if first.get(name, digest) != digest]:
            versions = f"other versions of {counted(len(edited), 'task')}"
            yield f"{label} ran {versions} than {labels[0]}: {listed(edited, 3)}"
        if (
            plan.template
            and plans[0].template
            and (paths := [*changed_paths(plan.template, plans[0].template)])
        ):
            yield f"the templates of {label} and {labels[0]} differ in {listed(paths)}"
