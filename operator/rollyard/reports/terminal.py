"""The report in a terminal, and the score table that `run` and `status` print too."""

import io
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from rollyard.ledger.scores import Score
from rollyard.reports.summary import AgentSummary, Comparison, FlaggedRollout, MetadataGroup, ReportSummary
from rollyard.reports.text import amount, figure, span, tallied, whole
from rollyard.util.text import counted, listed, printable

_FLAGGED_SHOWN = 10
_KEYS_SHOWN = 100
_KEY_COLUMNS = 56  # leaves room for the agent's name in 80

Labels = dict[str, list[str]]  # the columns that name a table's rows, by heading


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
    return agent_table(scores, None, score_columns(scores))


def score_columns(scores: Sequence[Score]) -> dict[str, list[RenderableType]]:
    """The cells of `score_table`, by heading."""
    ks = sorted({int(k) for score in scores for k in score.pass_at_k})
    columns: dict[str, list[RenderableType]] = {
        "mean": [Text(figure(score.mean_reward), "bold") for score in scores],
        "95% interval": [span(score.interval) for score in scores],
        **{f"pass@{k}": [figure(score.pass_at_k.get(str(k))) for score in scores] for k in ks[:1] + ks[-1:]},
        "scored": [f"{score.scored:,}" for score in scores],
        "unscored": [_count(score.unscored) for score in scores],
    }
    if any(score.doubtful for score in scores):
        columns["doubtful"] = [_count(score.doubtful) for score in scores]
    if any(score.unscored or score.doubtful for score in scores):
        columns["bounds"] = [span(score.bounds) for score in scores]
    return columns


def key_lines(scores: Sequence[Score], labels: Labels | None = None) -> Iterator[RenderableType]:
    """A column for the mean of each key of reward.json, in as many tables as it takes to fit a terminal."""
    keys = sorted({key for score in scores for key in score.mean_rewards})
    tables: list[dict[str, list[RenderableType]]] = []
    for key in keys[:_KEYS_SHOWN]:
        if not tables or sum(max(len(each), 5) + 2 for each in [*tables[-1], key]) > _KEY_COLUMNS:
            tables.append({})
        tables[-1][key] = [figure(score.mean_rewards.get(key)) for score in scores]
    for columns in tables:
        yield ""
        yield agent_table(scores, labels, columns)
    if len(keys) > _KEYS_SHOWN:
        yield plain(
            f"and {len(keys) - _KEYS_SHOWN:,} more keys: `rollyard report -o csv --rows scores` has all"
        )


def cost_lines(scores: Sequence[AgentSummary], labels: Labels | None = None) -> Iterator[RenderableType]:
    """What the agents spent, if any called a model."""
    if any(score.cost is not None or score.mean_usage.get("calls") for score in scores):
        columns: dict[str, list[RenderableType]] = {
            "cost": [amount(score.cost) for score in scores],
            "cost/rollout": [_known(score.cost_per_rollout) for score in scores],
            "cost/solved": [_known(score.cost_per_solved) for score in scores],
            "tokens/solved": [whole(score.tokens_per_solved) for score in scores],
        }
        yield ""
        yield agent_table(scores, labels, columns)


def _known(cost: float | None) -> str:
    return "-" if cost is None else amount(cost)


def agent_table(
    scores: Sequence[Score], labels: Labels | None, columns: dict[str, list[RenderableType]]
) -> Table:
    """A row for each score, named by `labels` or else by its agent."""
    labels = labels or {"agent": [score.agent for score in scores]}
    table = new_table(list(labels), list(columns))
    for cells in zip(*(map(plain, names) for names in labels.values()), *columns.values(), strict=True):
        table.add_row(*cells)
    return table


def flagged_lines(word: str, rollouts: Sequence[FlaggedRollout]) -> Iterator[Text]:
    """Why each is doubtful or tampered. Rollouts that end alike share a line."""
    if not rollouts:
        return
    alike = defaultdict(list)
    for each in rollouts:
        alike[each.explanation].append(f"{each.task} ({each.agent} #{each.replicate})")
    yield Text()
    yield plain(counted(len(rollouts), f"{word} rollout"), "bold yellow")
    for why, names in list(alike.items())[:_FLAGGED_SHOWN]:
        yield plain(f"  {listed(names, 3)}: {why}")
    if rest := sum(map(len, list(alike.values())[_FLAGGED_SHOWN:])):
        yield plain(f"  and {rest:,} more: `rollyard report -o json` lists all")
    yield plain(f"  rollyard show {shlex.quote(rollouts[0].artifacts)}", "dim")


def report_parts(summary: ReportSummary) -> Iterator[RenderableType]:
    """The whole report, a line or a table at a time."""
    yield Text.assemble(
        plain(summary.name, "bold"), f": {summary.done:,} of {summary.total:,} rollouts ended"
    )
    yield plain(tallied(summary.outcomes))
    if summary.regrade_of:
        yield plain(f"a regrade of {summary.regrade_of}")
    yield ""
    yield score_table(summary.scores)
    yield from key_lines(summary.scores)
    yield from cost_lines(summary.scores)
    yield from detail_parts(summary)
    if summary.warnings:
        yield ""
        yield from map(warning_line, summary.warnings)


def detail_parts(summary: ReportSummary) -> Iterator[RenderableType]:
    """A run's groups, comparisons and flagged rollouts."""
    for by in dict.fromkeys(group.by for group in summary.groups):
        yield ""
        yield _group_table(by, [group for group in summary.groups if group.by == by])
    for comparison in summary.comparisons:
        yield ""
        yield from _comparison_lines(comparison)
    yield from flagged_lines("tampered", summary.tampered)
    yield from flagged_lines("doubtful", summary.doubtful)


def as_text(parts: Iterable[RenderableType]) -> str:
    """Without colours or folded lines, for a file."""
    text = io.StringIO()
    Console(file=text, width=100_000, color_system=None).print(*parts, sep="\n")
    return text.getvalue()


def warning_line(text: str) -> Text:
    """A sentence, marked as a warning."""
    return Text.assemble(("warning: ", "yellow"), plain(text))


def _count(number: int) -> Text:
    return Text(f"{number:,}", "yellow" if number else "")


def _group_table(by: str, groups: Sequence[MetadataGroup]) -> Table:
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
    yield from map(warning_line, comparison.warnings)
