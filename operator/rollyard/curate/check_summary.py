"""What `tasks check` prints, as data. Pure."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from rollyard.curate.check import Trial
from rollyard.curate.check_subjects import Subject
from rollyard.curate.check_verdicts import Verdict
from rollyard.formats.benchmark import PlannedTask
from rollyard.formats.codec import Message
from rollyard.reports.metadata import group_tasks


class Row(Message, kw_only=True):
    name: str
    verdict: Verdict  # under several isolations, the first that is not Passed
    detail: str
    dependency: str | None = None
    solution: str | None = None  # the file that was chosen
    oracle: str | None = None  # artifacts, for `rollyard show`
    nop: str | None = None
    isolations: dict[str, Verdict] = {}  # only under several
    metadata: dict[str, Any] = {}


class Tally(Message, kw_only=True):
    total: int
    pass_rate: float
    pass_rate_with_solution: float | None  # None if no task has one
    verdicts: dict[Verdict, int]


class Summary(Message, kw_only=True):
    format_version: int = 1
    overall: Tally
    by: dict[str, dict[str, Tally]] = {}  # by metadata key and then by value; "" is no value
    missing_dependencies: dict[str, int] = {}  # how many tasks lack each, commonest first
    disagreements: list[str] = []
    rollouts_started: int = 0
    rollouts_reused: int = 0
    kept: str | None = None
    tasks: list[Row]


def group(subjects: Sequence[Subject], key: str) -> dict[str, list[int]]:
    """Raises for a key that no task has, so call it before any pod is spent."""
    planned = [PlannedTask(name=subject.name, digest="", metadata=subject.metadata) for subject in subjects]
    return {label or "": members for label, members in group_tasks(planned, key).items()}


def summarize(
    subjects: Sequence[Subject], trials: Mapping[str, Mapping[str, Trial]], by: Sequence[str] = ()
) -> Summary:
    rows = [
        _row(subject, {label: tried[subject.name] for label, tried in trials.items()}) for subject in subjects
    ]
    return Summary(
        overall=_tally(rows),
        by={
            key: {
                label: _tally([rows[index] for index in members])
                for label, members in group(subjects, key).items()
            }
            for key in by
        },
        missing_dependencies=dict(Counter(row.dependency for row in rows if row.dependency).most_common()),
        disagreements=[row.name for row in rows if len(set(row.isolations.values())) > 1],
        tasks=rows,
    )


def _row(subject: Subject, trials: Mapping[str, Trial]) -> Row:
    trial = min(trials.values(), key=lambda trial: trial.finding.verdict == Verdict.PASSED)
    return Row(
        name=subject.name,
        verdict=trial.finding.verdict,
        detail=trial.finding.detail,
        dependency=trial.finding.dependency,
        solution=trial.variant.solution if trial.variant else None,
        oracle=trial.oracle,
        nop=trial.nop,
        isolations={label: each.finding.verdict for label, each in trials.items() if len(trials) > 1},
        metadata=subject.metadata,
    )


def _tally(rows: Sequence[Row]) -> Tally:
    counts = Counter(row.verdict for row in rows)
    passed, with_solution = counts[Verdict.PASSED], len(rows) - counts[Verdict.NO_SOLUTION]
    return Tally(
        total=len(rows),
        pass_rate=passed / len(rows),
        pass_rate_with_solution=passed / with_solution if with_solution else None,
        verdicts={verdict: counts[verdict] for verdict in Verdict if counts[verdict]},
    )
