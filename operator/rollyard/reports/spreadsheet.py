"""The report as CSV: a row for each rollout, for each task and agent, or for each agent."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum

import msgspec

from rollyard.formats.capture import Usage
from rollyard.ledger.scores import Score
from rollyard.reports.columns import FLAT_COLUMNS, flat_columns
from rollyard.reports.metadata import labels
from rollyard.reports.results import RunResults
from rollyard.reports.summarize import PHASES
from rollyard.reports.summary import ReportSummary
from rollyard.reports.text import spreadsheet_text

_Row = Sequence[object]


class CsvRows(StrEnum):
    """What a CSV file has a row for."""

    ROLLOUTS = "rollouts"
    TASKS = "tasks"
    SCORES = "scores"


def to_csv(run: RunResults, summary: ReportSummary, rows: CsvRows = CsvRows.ROLLOUTS) -> bytes:
    """UTF-8. A figure that is unknown is an empty cell."""
    table = {CsvRows.ROLLOUTS: _rollouts, CsvRows.TASKS: _tasks, CsvRows.SCORES: _scores}[rows](run, summary)
    text = io.StringIO()
    # Quoted, since a spreadsheet set to split at semicolons would find a formula in the middle of a cell.
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows([_cell(value) for value in row] for row in table)
    return text.getvalue().encode()


def _cell(value: object) -> object:
    return spreadsheet_text(value) if isinstance(value, str) else value


def _keys(summary: ReportSummary) -> list[str]:
    return list(dict.fromkeys(group.by for group in summary.groups))


def _labels(run: RunResults, keys: Iterable[str]) -> dict[str, list[str]]:
    return {task.name: ["|".join(labels(task.metadata, key)) for key in keys] for task in run.plan.tasks}


def _rollouts(run: RunResults, summary: ReportSummary) -> Iterator[_Row]:
    keys, timed = _keys(summary), {f"{phase}_seconds": phase for phase in (*PHASES, "total")}
    groups = _labels(run, keys)
    first = [
        *("task", "agent", "replicate", "round", "outcome", "cause", "reward", "score", "context_limited"),
        *("attempts", "calls", "input_tokens", "output_tokens", *timed, "message", "artifacts"),
    ]
    columns = list(dict.fromkeys([*first, *FLAT_COLUMNS, *Usage.__struct_fields__, "first_outcome"]))
    yield _header(columns, keys)
    for rounds, (entry, result, _) in run.histories:
        cells = {
            **flat_columns(result),
            **msgspec.structs.asdict(result.usage),
            **{column: result.timings.get(phase) for column, phase in timed.items()},
            "task": entry.task,
            "replicate": entry.slot.replicate,
            "round": entry.slot.round,
            "attempts": len(result.attempts),
            "first_outcome": rounds[0].result.outcome if len(rounds) > 1 else None,
        }
        yield [*(cells[column] for column in columns), *groups[entry.task]]


def _header(columns: Sequence[str], keys: Iterable[str]) -> _Row:
    """A metadata key never takes a column's name, since readers keep only one of the two."""
    return [*columns, *(f"metadata.{key}" if key in columns else key for key in keys)]


def _tasks(run: RunResults, summary: ReportSummary) -> Iterator[_Row]:
    keys = _keys(summary)
    groups = _labels(run, keys)
    flips = {
        (flip.task, comparison.agent): word
        for comparison in summary.comparisons
        for word, flipped in (("gained", comparison.gained), ("lost", comparison.lost))
        for flip in flipped
    }
    yield _header(
        ["task", "agent", "scored", "unscored", "passed", "mean_reward", "flipped", "doubtful"], keys
    )
    for each in summary.tasks:
        figures = (each.scored, each.unscored, each.passed, each.mean_reward)
        yield [
            each.task,
            each.agent,
            *figures,
            flips.get((each.task, each.agent)),
            each.doubtful,
            *groups[each.task],
        ]


def _scores(_: RunResults, summary: ReportSummary) -> Iterator[_Row]:
    ks = sorted({int(k) for score in summary.scores for k in score.pass_at_k})
    keys = sorted({key for score in summary.scores for key in score.mean_rewards})
    changes = {
        each.agent: (each.difference, *(each.interval or (None, None))) for each in summary.comparisons
    }

    def figures(score: Score, change: Sequence[float | None] = (None,) * 3) -> list[object]:
        return [
            *(score.agent, score.tasks, score.scored, score.unscored, score.mean_reward, score.stderr),
            *(score.interval or (None, None)),
            *(score.lower_bound, score.upper_bound, *(score.pass_at_k.get(str(k)) for k in ks)),
            *(*change, score.doubtful, score.message, *map(score.mean_rewards.get, keys)),
        ]

    yield [
        *("by", "value", "agent", "tasks", "scored", "unscored", "mean_reward", "stderr"),
        *("interval_low", "interval_high", "lower_bound", "upper_bound", *(f"pass_at_{k}" for k in ks)),
        *("difference", "difference_low", "difference_high", "doubtful", "message"),
        *(f"mean_rewards.{key}" for key in keys),
    ]
    for score in summary.scores:
        yield [None, None, *figures(score, changes.get(score.agent, (None,) * 3))]
    for group in summary.groups:
        for estimate in group.scores:
            yield [group.by, group.value, *figures(estimate)]
