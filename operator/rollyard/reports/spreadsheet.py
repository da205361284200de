"""The report as CSV: a row for each rollout, for each task and agent, or for each agent."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple

import msgspec

from rollyard.formats.capture import Usage
from rollyard.ledger.scores import Score
from rollyard.reports.columns import FLAT_COLUMNS, flat_columns
from rollyard.reports.metadata import labels
from rollyard.reports.results import RunResults
from rollyard.reports.several import run_labels
from rollyard.reports.summarize import PHASES
from rollyard.reports.summary import ReportSummary
from rollyard.reports.text import spreadsheet_text

_Cells = Mapping[str, object]  # by column; one that is absent is empty
_Run = tuple[RunResults, ReportSummary]

_TIMED = {f"{phase}_seconds": phase for phase in (*PHASES, "total")}
_TASK_COLUMNS = ["task", "agent", "scored", "unscored", "passed", "mean_reward", "flipped", "doubtful"]
_SPENDING = ["model", "cost", "cost_per_rollout", "cost_per_solved", "tokens_per_solved"]


class CsvRows(StrEnum):
    """What a CSV file has a row for."""

    ROLLOUTS = "rollouts"
    TASKS = "tasks"
    SCORES = "scores"


class _Keys(NamedTuple):
    """What decides the columns that differ from one report to the next."""

    rewards: list[str]
    ks: list[int]
    by: list[str]


def csv_lines(runs: Sequence[_Run], rows: CsvRows = CsvRows.ROLLOUTS) -> Iterator[str]:
    """A figure that is unknown is an empty cell. With several runs, a first column names the run."""
    scores = [score for _, summary in runs for score in summary.scores]
    keys = _Keys(
        sorted({key for score in scores for key in score.mean_rewards}),
        sorted({int(k) for score in scores for k in score.pass_at_k}),
        [] if rows is CsvRows.SCORES else list(dict.fromkeys(group.by for group in runs[0][1].groups)),
    )
    columns = [*(["run"] if len(runs) > 1 else []), *_columns(rows, keys)]
    # A metadata key never takes a column's name, since readers keep only one of the two.
    yield _line([*columns, *(f"metadata.{key}" if key in columns else key for key in keys.by)])
    cells_of = {CsvRows.ROLLOUTS: _rollouts, CsvRows.TASKS: _tasks, CsvRows.SCORES: _scores}[rows]
    for label, (run, summary) in zip(run_labels([summary for _, summary in runs]), runs, strict=True):
        metadata = {task.name: task.metadata for task in run.plan.tasks if keys.by}
        for cells in cells_of(run, summary):
            groups = ("|".join(labels(metadata[str(cells["task"])], key)) for key in keys.by)
            yield _line([*(label if column == "run" else cells.get(column) for column in columns), *groups])


def _line(values: Iterable[object]) -> str:
    text = io.StringIO()
    # Quoted, since a spreadsheet set to split at semicolons would find a formula in the middle of a cell.
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerow(
        spreadsheet_text(value) if isinstance(value, str) else value for value in values
    )
    return text.getvalue()


def _columns(rows: CsvRows, keys: _Keys) -> list[str]:
    means = [f"mean_rewards.{key}" for key in keys.rewards]
    if rows is CsvRows.TASKS:
        return [*_TASK_COLUMNS, *means]
    if rows is CsvRows.SCORES:
        return [
            *("by", "value", "agent", "tasks", "scored", "unscored", "mean_reward", "stderr"),
            *("interval_low", "interval_high", "lower_bound", "upper_bound"),
            *(f"pass_at_{k}" for k in keys.ks),
            *("difference", "difference_low", "difference_high", "doubtful", "message", *_SPENDING, *means),
        ]
    first = [
        *("task", "agent", "replicate", "round", "outcome", "cause", "reward", "score", "context_limited"),
        *("attempts", "calls", "input_tokens", "output_tokens", *_TIMED, "message", "artifacts"),
    ]
    rest = [*FLAT_COLUMNS, *Usage.__struct_fields__, "first_outcome"]
    return list(dict.fromkeys([*first, *rest, *(f"rewards.{key}" for key in keys.rewards)]))


def _by_key(prefix: str, values: Mapping[str, float]) -> dict[str, float]:
    return {prefix + key: value for key, value in values.items()}


def _rollouts(run: RunResults, _: ReportSummary) -> Iterator[_Cells]:
    for rounds, (entry, result, _origin) in run.histories:
        yield {
            **flat_columns(result),
            **msgspec.structs.asdict(result.usage),
            **{column: result.timings.get(phase) for column, phase in _TIMED.items()},
            **_by_key("rewards.", result.rewards),
            "task": entry.task,
            "replicate": entry.slot.replicate,
            "round": entry.slot.round,
            "attempts": len(result.attempts),
            "first_outcome": rounds[0].result.outcome if len(rounds) > 1 else None,
        }


def _tasks(_: RunResults, summary: ReportSummary) -> Iterator[_Cells]:
    flips = {
        (flip.task, comparison.agent): word
        for comparison in summary.comparisons
        for word, flipped in (("gained", comparison.gained), ("lost", comparison.lost))
        for flip in flipped
    }
    for each in summary.tasks:
        yield {
            **msgspec.structs.asdict(each),
            **_by_key("mean_rewards.", each.mean_rewards),
            "flipped": flips.get((each.task, each.agent)),
        }


def _scores(_: RunResults, summary: ReportSummary) -> Iterator[_Cells]:
    changes = {
        each.agent: {"difference": each.difference, **_ends("difference", each.interval)}
        for each in summary.comparisons
    }
    for score in summary.scores:
        yield _figures(score) | changes.get(score.agent, {})
    for group in summary.groups:
        for estimate in group.scores:
            yield _figures(estimate) | {"by": group.by, "value": group.value}


def _figures(score: Score) -> dict[str, object]:
    return {
        **msgspec.structs.asdict(score),
        **_ends("interval", score.interval),
        **_by_key("pass_at_", score.pass_at_k),
        **_by_key("mean_rewards.", score.mean_rewards),
    }


def _ends(name: str, interval: tuple[float, float] | None) -> dict[str, object]:
    return {f"{name}_low": interval[0], f"{name}_high": interval[1]} if interval else {}
