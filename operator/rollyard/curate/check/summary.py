"""What `tasks check` prints, as data. Pure."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from rollyard.curate.check.run import Trial
from rollyard.curate.check.variants import CheckedTask
from rollyard.curate.check.verdicts import TaskVerdict
from rollyard.formats.benchmark import PlannedTask
from rollyard.formats.codec import Message
from rollyard.reports.metadata import group_tasks


class CheckRow(Message, kw_only=True):
    """One task's verdict."""

    name: str
    verdict: TaskVerdict  # under several isolations, the first that is not Passed
    detail: str
    dependency: str | None = None
    nop_reward: float | None = None  # the most that doing nothing got
    solution: str | None = None  # the file that was chosen
    oracle: str | None = None  # artifacts, for `rollyard show`
    nop: str | None = None
    isolations: dict[str, TaskVerdict] = {}  # only under several
    metadata: dict[str, Any] = {}


class VerdictCounts(Message, kw_only=True):
    """The verdicts of a group of tasks."""

    total: int
    pass_rate: float
    pass_rate_with_solution: float | None  # None if no task has one
    verdicts: dict[TaskVerdict, int]


class CheckSummary(Message, kw_only=True):
    """A whole check."""

    format_version: int = 1
    overall: VerdictCounts
    by: dict[str, dict[str, VerdictCounts]] = {}  # by metadata key and then by value; "" is no value
    missing_dependencies: dict[str, int] = {}  # how many tasks lack each, commonest first
    disagreements: list[str] = []
    rollouts_started: int = 0
    rollouts_reused: int = 0
    repeats: int = 1
    kept: str | None = None
    removed: list[str] = []  # from that dataset, since they failed
    replaced: list[str] = []  # there, by a new version
    tasks: list[CheckRow]


def group(tasks: Sequence[CheckedTask], key: str) -> dict[str, list[int]]:
    """The tasks' indexes by their value of a metadata key. Raises for a key that no task has."""
    planned = [PlannedTask(name=task.name, digest="", metadata=task.metadata) for task in tasks]
    return {label or "": members for label, members in group_tasks(planned, key).items()}


def summarize(
    tasks: Sequence[CheckedTask], trials: Mapping[str, Mapping[str, Trial]], by: Sequence[str] = ()
) -> CheckSummary:
    """`trials` are by isolation and then by task. `by` names metadata keys."""
    rows = [_row(task, {label: tried[task.name] for label, tried in trials.items()}) for task in tasks]
    return CheckSummary(
        overall=_tally(rows),
        by={
            key: {
                label: _tally([rows[index] for index in members])
                for label, members in group(tasks, key).items()
            }
            for key in by
        },
        missing_dependencies=dict(Counter(row.dependency for row in rows if row.dependency).most_common()),
        disagreements=[row.name for row in rows if len(set(row.isolations.values())) > 1],
        tasks=rows,
    )


def _row(task: CheckedTask, trials: Mapping[str, Trial]) -> CheckRow:
    trial = min(
        trials.values(),
        key=lambda each: (each.finding.verdict == TaskVerdict.PASSED, -(each.finding.nop_reward or 0)),
    )
    return CheckRow(
        name=task.name,
        verdict=trial.finding.verdict,
        detail=trial.finding.detail,
        dependency=trial.finding.dependency,
        nop_reward=trial.finding.nop_reward,
        solution=trial.variant.solution if trial.variant else None,
        oracle=trial.oracle,
        nop=trial.nop,
        isolations={label: each.finding.verdict for label, each in trials.items() if len(trials) > 1},
        metadata=task.metadata,
    )


def _tally(rows: Sequence[CheckRow]) -> VerdictCounts:
    counts = Counter(row.verdict for row in rows)
    passed, with_solution = counts[TaskVerdict.PASSED], len(rows) - counts[TaskVerdict.NO_SOLUTION]
    return VerdictCounts(
        total=len(rows),
        pass_rate=passed / len(rows),
        pass_rate_with_solution=passed / with_solution if with_solution else None,
        verdicts={verdict: counts[verdict] for verdict in TaskVerdict if counts[verdict]},
    )
