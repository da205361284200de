"""The summary of `tasks check`, laid out for a terminal."""

from collections.abc import Iterator, Mapping

from rich.console import RenderableType

from rollyard.curate.check.summary import CheckRow, CheckSummary, VerdictCounts
from rollyard.curate.check.verdicts import TaskVerdict
from rollyard.reports.terminal import new_table, plain
from rollyard.reports.text import percent
from rollyard.util.text import counted, listed

_ROWS_A_VERDICT = 10


def describe(summary: CheckSummary) -> Iterator[RenderableType]:
    """The tasks that did not pass, and then the figures."""
    for verdict in summary.overall.verdicts:
        if verdict != TaskVerdict.PASSED:
            yield from _section(verdict, [row for row in summary.tasks if row.verdict == verdict])
    if credited := [row for row in summary.tasks if row.verdict == TaskVerdict.PASSED and row.detail]:
        yield from _section("Passed, though doing nothing earns credit", credited)
    for key, tallies in summary.by.items():
        yield _breakdown(key, tallies)
        yield ""
    if summary.tasks[0].isolations:
        yield from _disagreements(summary)
    if summary.missing_dependencies:
        needs = [f"{name} ({count:,})" for name, count in summary.missing_dependencies.items()]
        yield plain(f"Missing from the images: {listed(needs, 20)}")
    yield plain(", ".join(f"{count:,} {verdict}" for verdict, count in summary.overall.verdicts.items()))
    yield plain(_rates(summary.overall), "bold")
    reused = f", and reused {summary.rollouts_reused:,} of earlier checks (--fresh runs them again)"
    yield plain(
        f"Ran {counted(summary.rollouts_started, 'rollout')}{reused * bool(summary.rollouts_reused)}."
    )
    if summary.kept:
        yield plain(f"Kept the tasks that passed in {summary.kept}")
    for what, names in (("Removed from it", summary.removed), ("Replaced in it", summary.replaced)):
        if names:
            yield plain(f"{what}: {listed(names, 20)}")


def _section(title: str, rows: list[CheckRow]) -> Iterator[RenderableType]:
    yield plain(f"{title} ({len(rows):,})", "bold yellow")
    for row in rows[:_ROWS_A_VERDICT]:
        yield plain(f"  {row.name}").append(plain(f"  {row.detail[:300]}", "dim"))
    if len(rows) > _ROWS_A_VERDICT:
        yield f"  and {len(rows) - _ROWS_A_VERDICT:,} more: -o json lists all"
    if uri := next(filter(None, (row.nop or row.oracle for row in rows)), None):
        yield plain(f"  rollyard show {uri}", "dim")
    yield ""


def _breakdown(key: str, tallies: Mapping[str, VerdictCounts]) -> RenderableType:
    table = new_table([key], ["tasks", "passed", "rate"])
    table.add_column("others")
    for label, tally in tallies.items():
        others = [
            f"{count:,} {verdict}"
            for verdict, count in tally.verdicts.items()
            if verdict != TaskVerdict.PASSED
        ]
        passed = tally.verdicts.get(TaskVerdict.PASSED, 0)
        figures = [f"{tally.total:,}", f"{passed:,}", percent(tally.pass_rate, 0)]
        table.add_row(plain(label or "(none)"), *figures, ", ".join(others))
    return table


def _disagreements(summary: CheckSummary) -> Iterator[RenderableType]:
    isolations, names = list(summary.tasks[0].isolations), set(summary.disagreements)
    yield plain(f"{' and '.join(isolations)} disagree on {counted(len(names), 'task')}", "bold")
    if names:
        table = new_table(["task", *isolations], [])
        for row in summary.tasks:
            if row.name in names:
                table.add_row(plain(row.name), *row.isolations.values())
        yield table
    yield ""


def _rates(tally: VerdictCounts) -> str:
    passed = tally.verdicts.get(TaskVerdict.PASSED, 0)
    line = f"{passed:,} of {counted(tally.total, 'task')} passed: {percent(tally.pass_rate, 1)}"
    if tally.pass_rate_with_solution is not None and TaskVerdict.NO_SOLUTION in tally.verdicts:
        return f"{line}, or {percent(tally.pass_rate_with_solution, 1)} of those with a solution"
    return line
