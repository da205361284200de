"""The report over several runs, in a terminal."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from rollyard.reports import terminal
from rollyard.reports.several import Curve, CurvePoint, RunsSummary
from rollyard.reports.terminal import Labels, new_table, plain
from rollyard.reports.text import figure, span

_PLOT_COLUMNS = 31


def runs_parts(summary: RunsSummary) -> Iterator[RenderableType]:
    """The whole report, a line or a table at a time."""
    rows, runs = summary.rows, summary.runs
    done, total = sum(run.done for run in runs), sum(run.total for run in runs)
    scores = [row.score for row in rows]
    labels: Labels = {"run": [row.label for row in rows], "agent": [score.agent for score in scores]}
    models: Labels = {"model": [score.model or "-" for score in scores]}
    yield Text.assemble((f"{len(runs)} runs", "bold"), f": {done:,} of {total:,} rollouts ended")
    yield ""
    counts = terminal.score_columns(scores)  # in two tables, since one would not fit beside three names
    means = {name: counts.pop(name) for name in ("mean", "95% interval")}
    yield terminal.agent_table(scores, labels | (models if any(each.model for each in scores) else {}), means)
    yield ""
    yield terminal.agent_table(scores, labels, counts)
    yield from terminal.key_lines(scores, labels)
    yield from terminal.cost_lines(scores, labels)
    for curve in summary.curves:
        yield ""
        yield _curve_table(curve, summary.checkpoint_tag or "run")
    for label, run in {row.label: row.run for row in rows}.items():
        if details := list(terminal.detail_parts(run)):
            yield from ("", plain(label, "bold underline"), *details)
    if summary.warnings:
        yield ""
        yield from map(terminal.warning_line, summary.warnings)


def _curve_table(curve: Curve, along: str) -> Table:
    ends = [end for point in curve.points for end in point.interval or [point.mean_reward or 0]]
    low, high = min(0, *ends), max(1, *ends)
    table = new_table([along], [curve.agent, "95% interval", f"{low:<8.3g}{high:>{_PLOT_COLUMNS - 8}.3g}"])
    for point in curve.points:
        table.add_row(
            plain(point.label), figure(point.mean_reward), span(point.interval), _plot(point, low, high)
        )
    return table


def _plot(point: CurvePoint, low: float, high: float) -> str:
    def column(value: float) -> int:
        return round((value / 2 - low / 2) / (high / 2 - low / 2) * (_PLOT_COLUMNS - 1))

    cells = ["."] * _PLOT_COLUMNS
    if point.interval:
        first, last = map(column, point.interval)
        cells[first : last + 1] = "=" * (last + 1 - first)
    if point.mean_reward is not None:
        cells[column(point.mean_reward)] = "O"
    return "".join(cells)
