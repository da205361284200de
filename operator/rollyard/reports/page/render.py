"""Fills the templates. The figures are plain HTML; the grid and the rollouts are drawn from JSON.

Users' text meets three guards: the templates escape it, the scripts only ever set it as text, and the
page's content security policy runs no script but ours and allows no request to anyone else.
"""

import base64
import functools
import hashlib
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib import resources
from typing import Any

import jinja2

from rollyard import __version__
from rollyard.formats import codec
from rollyard.formats.outcomes import RULES
from rollyard.ledger.scores import Score
from rollyard.reports import text
from rollyard.reports.page.charts import Axis, cost_chart, curve_chart
from rollyard.reports.page.data import Side, grid_data
from rollyard.reports.results import RunResults
from rollyard.reports.several import RunsSummary
from rollyard.reports.summarize import PHASES
from rollyard.reports.summary import AgentSummary, ReportSummary
from rollyard.util.durations import format_duration
from rollyard.util.text import counted, printable

_RULES = {str(outcome): rule for outcome, rule in RULES.items()}
_COLOURS = 6  # for outcomes that count, and as many for those that do not: see page.css
_EVERY_PAGE = ("dom", "live")
_REPORT = (
    "dom",
    "address",
    "runs",
    "source",
    "transcript",
    "files",
    "pane",
    "filters",
    "grid",
    "dialog",
    "main",
    "live",
)


def report_page(
    sides: Sequence[Side],
    summary: ReportSummary,
    *,
    packed: Iterable[tuple[str, str]] = (),
    transcripts: int = 0,
    query: Mapping[str, str] | None = None,
) -> Iterator[str]:
    """One run, in pieces. A file gets what is `packed`, by name, and the viewer its address's `query`."""
    run = sides[0].run
    return fill(
        "report.html",
        _REPORT,
        served=sides[0].url is not None,
        summary=summary,
        plan=run.plan,
        baseline=sides[-1].run.plan,
        query=query,
        metadata_keys=sorted({key for task in run.plan.tasks for key in task.metadata}),
        **_score_columns([(score.agent, score) for score in summary.scores]),
        axis=_score_axis([summary]),
        change_axis=_change_axis([summary]),
        outcomes=_outcomes(run),
        phases=PHASES,
        longest=max(sum(score.mean_seconds.get(phase, 0) for phase in PHASES) for score in summary.scores),
        data=codec.encode(grid_data(sides, summary)).decode().replace("<", "\\u003c"),
        packed=packed,
        transcripts=transcripts,
        stored=sum(side.run.tally.done for side in sides),
        view_command=shlex.join(["rollyard", "view", *(side.run.uri for side in sides)]),
    )


def runs_page(summary: RunsSummary, urls: Mapping[str, str] | None = None) -> Iterator[str]:
    """Several runs, in pieces. The viewer gives each run's address, by its artifacts' URI."""
    rows = summary.rows
    return fill(
        "runs.html",
        served=urls is not None,
        summary=summary,
        rows=rows,
        urls=urls or {},
        **_score_columns([(f"{row.score.agent} in {row.label}", row.score) for row in rows]),
        axis=_score_axis(summary.runs),
        change_axis=_change_axis(summary.runs),
        curve=curve_chart(summary),
        view_command=shlex.join(["rollyard", "view", *(run.artifacts for run in summary.runs)]),
    )


def fill(template: str, scripts: Sequence[str] = _EVERY_PAGE, **values: Any) -> Iterator[str]:
    """Any of the pages."""
    script = "".join(_asset(f"scripts/{name}.js") for name in scripts)
    pieces = (
        _environment()
        .get_template(template)
        .generate(
            version=__version__,
            style=_asset("templates/page.css") + _asset("templates/rollout.css"),
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            **values,
        )
    )
    # A name may hold what a terminal obeys, and pages get `cat`.
    return (printable(str(piece), keep="\n") for piece in pieces)


@functools.cache
def fingerprint() -> str:
    """Changes whenever the same results would give another page."""
    folders = (resources.files(__package__).joinpath(name) for name in ("scripts", "templates"))
    assets = sorted(file.read_bytes() for folder in folders for file in folder.iterdir())
    return hashlib.sha256(b"".join([__version__.encode(), *assets])).hexdigest()[:16]


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        figure=text.figure, amount=text.amount, whole=text.whole, duration=format_duration, counted=counted
    )
    return environment


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text("utf-8")


def _score_axis(runs: Sequence[ReportSummary]) -> Axis:
    tables: list[Sequence[Score]] = [run.scores for run in runs]
    tables += [group.scores for run in runs for group in run.groups]
    return Axis.around(
        end for scores in tables for each in scores for end in each.interval or [each.mean_reward]
    )


def _change_axis(runs: Sequence[ReportSummary]) -> Axis:
    ends = [
        end for run in runs for each in run.comparisons for end in each.interval or [each.difference or 0]
    ]
    reach = max([0.1, *map(abs, ends)])
    return Axis(-reach, reach)


def _score_columns(named: Sequence[tuple[str, AgentSummary]]) -> dict[str, Any]:
    scores = [score for _, score in named]
    return {
        "named": named,
        "keys": sorted({key for score in scores for key in score.mean_rewards}),
        "ks": sorted({int(k) for score in scores for k in score.pass_at_k}),
        "spent": any(score.cost is not None or score.mean_usage.get("calls") for score in scores),
        "cost_chart": cost_chart(named),
    }


def _outcomes(run: RunResults) -> list[dict[str, Any]]:
    """Those that count first. The others are hatched, so the difference does not rest on colour.

    An outcome can be in both parts, since a doubtful rollout keeps its outcome and may be unscored.
    """
    agents: dict[tuple[bool, str], Counter[str]] = defaultdict(Counter)
    causes = {}
    for agent in run.tally.agents:
        for (scored, outcome, cause), count in agent.endings.items():
            agents[scored, outcome][agent.totals.name] += count
            causes[scored, outcome] = cause
    order = {name: index for index, name in enumerate(_RULES)}
    rows = []
    for counts in (True, False):
        names = [name for scored, name in agents if scored == counts]
        for index, name in enumerate(sorted(names, key=lambda name: order.get(name, len(order)))):
            rows.append(
                {
                    "name": name,
                    "agents": agents[counts, name],
                    "cause": causes[counts, name],
                    "scored": counts,
                    "meaning": _RULES[name].meaning.replace("`", "") if name in _RULES else "",
                    "colour": f"c{index % _COLOURS}" if counts else f"hatched u{index % _COLOURS}",
                }
            )
    return rows
