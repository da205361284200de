"""The report in a terminal, and the score table that `run` and `status` print too."""

import io
from collections.abc import Iterator, Mapping, Sequence

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from rollyard.ledger.scores import Score
from rollyard.reports.summary import Comparison, Group, Summary
from rollyard.reports.text import figure, span
from rollyard.util.text import counted, listed, printable


def plain(text: str, style: str = "") -> Text:
    """Rich reads markup in a str, but never in a Text."""
    return Text(printable(text), style=style)


def new_table(labels: Sequence[str], figures: Sequence[str]) -> Table:
    """Labels fold in a narrow terminal, so that no figure is cut short."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading in labels:
        table.add_column(plain(heading), overflow="fold")
    for heading in figures:
        table.add_column(plain(heading), justify="right", no_wrap=True)
    return table


def score_table(scores: Sequence[Score]) -> Table:
    """A row for each agent. An entry of `status.scores` converts with `msgspec.convert(entry, Score)`."""
    ks = sorted({int(k) for score in scores for k in score.pass_at_k})
    shown = sorted({*ks[:1], *ks[-1:]})
    bounded = any(score.unscored for score in scores)
    headings = ["mean", "stderr", *(f"pass@{k}" for k in shown), "scored", "unscored"]
    table = new_table(["agent"], [*headings, "bounds"] if bounded else headings)
    for score in scores:
        table.add_row(
            plain(score.agent),
            Text(figure(score.mean_reward), "bold"),
            figure(score.stderr),
            *(figure(score.pass_at_k.get(str(k))) for k in shown),
            f"{score.scored:,}",
            Text(f"{score.unscored:,}", "yellow" if score.unscored else ""),
            *([span(score.bounds)] if bounded else []),
        )
    return table


def outcome_line(outcomes: Mapping[str, int]) -> Text:
    commonest = sorted(outcomes.items(), key=lambda item: (-item[1], item[0]))
    return plain(", ".join(f"{count:,} {outcome}" for outcome, count in commonest))


def report_parts(summary: Summary) -> Iterator[RenderableType]:
    yield Text.assemble(
        plain(summary.name, "bold"), f": {summary.done:,} of {summary.total:,} rollouts ended"
    )
    yield outcome_line(summary.outcomes)
    yield ""
    yield score_table(summary.scores)
    for by in dict.fromkeys(group.by for group in summary.groups):
        yield ""
        yield _group_table(by, [group for group in summary.groups if group.by == by])
    for comparison in summary.comparisons:
        yield ""
        yield from _comparison_lines(comparison)
    if summary.warnings:
        yield ""
        yield from map(_warning, summary.warnings)


def report_text(summary: Summary) -> str:
    """Without colours or folded lines, for a file."""
    text = io.StringIO()
    Console(file=text, width=100_000, color_system=None).print(*report_parts(summary), sep="\n")
    return text.getvalue()


def _warning(text: str) -> Text:
    return Text.assemble(("warning: ", "yellow"), plain(text))


def _group_table(by: str, groups: Sequence[Group]) -> Table:
    table = new_table([by, "agent"], ["tasks", "mean", "95% interval", "scored", "unscored"])
    for group in groups:
        for score in group.scores:
            table.add_row(
                plain("(none)" if group.value is None else group.value),
                plain(score.agent),
                f"{group.tasks:,}",
                Text(figure(score.mean_reward), "bold"),
                span(score.interval),
                f"{score.scored:,}",
                f"{score.unscored:,}",
            )
    return table


def _comparison_lines(comparison: Comparison) -> Iterator[Text]:
    against = f"{comparison.agent} against {comparison.baseline_agent} in {comparison.baseline}"
    yield plain(f"{against}: {comparison.finding}", "bold")
    yield plain(
        f"{figure(comparison.baseline_mean_reward)} to {figure(comparison.mean_reward)} on "
        f"{counted(comparison.tasks, 'paired task')}: {figure(comparison.difference, signed=True)}, "
        f"95% interval {span(comparison.interval, signed=True)}"
    )
    for word, flips in (("gained", comparison.gained), ("lost", comparison.lost)):
        if flips:
            yield plain(f"{word} {len(flips):,}: {listed([flip.task for flip in flips], 10)}")
    yield from map(_warning, comparison.warnings)
