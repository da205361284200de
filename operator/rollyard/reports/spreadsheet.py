"""The report as CSV: a row for each rollout, for each task and agent, or for each agent."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum

from rollyard.ledger.scores import Score
from rollyard.reports.metadata import labels
from rollyard.reports.results import RunResults
from rollyard.reports.summarize import PHASES
from rollyard.reports.summary import ReportSummary
from rollyard.reports.text import spreadsheet_text

_Row = Sequence[object]


class Rows(StrEnum):
    ROLLOUTS = "rollouts"
    TASKS = "tasks"
    SCORES = "scores"


def to_csv(run: RunResults, summary: ReportSummary, rows: Rows = Rows.ROLLOUTS) -> bytes:
    table = {Rows.ROLLOUTS: _rollouts, Rows.TASKS: _tasks, Rows.SCORES: _scores}[rows](run, summary)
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
    keys, phases = _keys(summary), (*PHASES, "total")
    groups = _labels(run, keys)
    yield [
        *("task", "agent", "replicate", "round", "outcome", "cause", "reward", "score", "context_limited"),
        *("attempts", "calls", "input_tokens", "output_tokens", *(f"{phase}_seconds" for phase in phases)),
        *("message", "artifacts", *keys),
    ]
    for each in run.ended:
        slot, result, usage = each.slot, each.result, each.result.usage
        task = run.plan.tasks[slot.task].name
        yield [
            *(task, result.agent, slot.replicate, slot.round, result.outcome, result.cause),
            *(result.reward, result.score, result.context_limited, len(result.attempts)),
            *(usage.calls, usage.input_tokens, usage.output_tokens, *map(result.timings.get, phases)),
            *(result.message, result.artifacts, *groups[task]),
        ]


def _tasks(run: RunResults, summary: ReportSummary) -> Iterator[_Row]:
    keys = _keys(summary)
    groups = _labels(run, keys)
    flips = {
        (flip.task, comparison.agent): word
        for comparison in summary.comparisons
        for word, flipped in (("gained", comparison.gained), ("lost", comparison.lost))
        for flip in flipped
    }
    yield ["task", "agent", "scored", "unscored", "passed", "mean_reward", "flipped", *keys]
    for each in summary.tasks:
        figures = (each.scored, each.unscored, each.passed, each.mean_reward)
        yield [each.task, each.agent, *figures, flips.get((each.task, each.agent)), *groups[each.task]]


def _scores(_: RunResults, summary: ReportSummary) -> Iterator[_Row]:
    ks = sorted({int(k) for score in summary.scores for k in score.pass_at_k})
    changes = {
        each.agent: (each.difference, *(each.interval or (None, None))) for each in summary.comparisons
    }

    def figures(score: Score) -> list[object]:
        return [
            *(score.agent, score.tasks, score.scored, score.unscored, score.mean_reward, score.stderr),
            *(score.interval or (None, None)),
            *(score.lower_bound, score.upper_bound, *(score.pass_at_k.get(str(k)) for k in ks)),
        ]

    yield [
        *("by", "value", "agent", "tasks", "scored", "unscored", "mean_reward", "stderr"),
        *("interval_low", "interval_high", "lower_bound", "upper_bound", *(f"pass_at_{k}" for k in ks)),
        *("difference", "difference_low", "difference_high"),
    ]
    for score in summary.scores:
        yield [None, None, *figures(score), *changes.get(score.agent, (None,) * 3)]
    for group in summary.groups:
        for estimate in group.scores:
            yield [group.by, group.value, *figures(estimate), *(None,) * 3]
