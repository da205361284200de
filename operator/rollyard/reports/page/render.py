"""Fills the template. The figures are plain HTML; the grid and the viewer are drawn from embedded JSON.

Users' text meets three guards: the template escapes it, the scripts only ever set it as text, and the
page's content security policy runs no script but ours and allows no request.
"""

import base64
import hashlib
import shlex
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib import resources
from typing import Any

import jinja2

from rollyard import __version__
from rollyard.formats.outcomes import RULES
from rollyard.ledger.entries import PASS_SCORE
from rollyard.ledger.slots import SlotResult
from rollyard.reports import text
from rollyard.reports.metadata import labels
from rollyard.reports.results import RunResults
from rollyard.reports.summarize import PHASES
from rollyard.reports.summary import ReportSummary
from rollyard.util.durations import format_duration
from rollyard.util.text import counted

_RULES = {str(outcome): rule for outcome, rule in RULES.items()}
_COLOURS = 6  # for outcomes that count, and as many for those that do not: see page.css


@dataclass(frozen=True)
class _Axis:
    low: float
    high: float

    def at(self, value: float) -> str:
        """Halved first, since the distance between two floats may not be one."""
        share = (value / 2 - self.low / 2) / (self.high / 2 - self.low / 2)
        return f"{100 * min(max(share, 0), 1):.2f}%"


def _axis(values: Iterable[float | None], low: float, high: float) -> _Axis:
    known = [value for value in values if value is not None]
    return _Axis(min([low, *known]), max([high, *known]))


def render(run: RunResults, summary: ReportSummary, transcripts: Mapping[str, str]) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters.update(figure=text.figure, duration=format_duration, counted=counted)
    script = "".join(map(_asset, ("dom.js", "viewer.js", "grid.js")))
    estimates = [*summary.scores, *(score for group in summary.groups for score in group.scores)]
    changes = [abs(end) for each in summary.comparisons for end in each.interval or [each.difference or 0]]
    reach = max([0.1, *changes])
    page = environment.get_template("page.html").render(
        summary=summary,
        version=__version__,
        task_count=len(run.plan.tasks),
        ks=sorted({int(k) for score in summary.scores for k in score.pass_at_k}),
        axis=_axis((end for each in estimates for end in each.interval or [each.mean_reward]), 0, 1),
        change_axis=_Axis(-reach, reach),
        outcomes=_outcomes(run, summary),
        phases=PHASES,
        longest=max(sum(score.mean_seconds.get(phase, 0) for phase in PHASES) for score in summary.scores),
        data=_data(run, summary),
        transcripts=transcripts,
        style=_asset("page.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return page.encode(errors="replace")


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text("utf-8")


def _outcomes(run: RunResults, summary: ReportSummary) -> list[dict[str, Any]]:
    """Those that count first. The others are hatched, so the difference does not rest on colour."""
    causes = {each.result.outcome: each.result.cause for each in run.ended}
    scored = {each.result.outcome for each in run.ended if each.entry.scored}
    order = {name: index for index, name in enumerate(_RULES)}
    rows = []
    for counts in (True, False):
        names = [name for name in summary.outcomes if (name in scored) == counts]
        for index, name in enumerate(sorted(names, key=lambda name: order.get(name, len(order)))):
            rows.append(
                {
                    "name": name,
                    "count": summary.outcomes[name],
                    "cause": causes[name],
                    "scored": counts,
                    "meaning": _RULES[name].meaning.replace("`", "") if name in _RULES else "",
                    "colour": f"c{index % _COLOURS}" if counts else f"hatched u{index % _COLOURS}",
                }
            )
    return rows


def _data(run: RunResults, summary: ReportSummary) -> dict[str, Any]:
    keys = list(dict.fromkeys(group.by for group in summary.groups))
    earlier = defaultdict(list)
    for each in (each for history in run.histories for each in history.rounds if each is not history.counted):
        entry = f"Round {each.slot.round}: {each.result.outcome}. {each.result.message}"
        earlier[run.plan.position(each.slot)].append(entry)
    return {
        "agents": [agent.name for agent in run.plan.agents],
        "tasks": [
            {"name": task.name, "labels": [label for key in keys for label in labels(task.metadata, key)]}
            for task in run.plan.tasks
        ],
        "perTask": run.plan.rollouts_per_task,
        "passReward": PASS_SCORE,
        "flipped": [flip.task for each in summary.comparisons for flip in (*each.gained, *each.lost)],
        "advice": {name: rule.advice.replace("`", "") for name, rule in _RULES.items()},
        "rollouts": [_rollout(each, earlier[run.plan.position(each.slot)]) for each in run.ended],
    }


def _rollout(each: SlotResult, earlier: list[str]) -> dict[str, Any]:
    slot, result, usage = each.slot, each.result, each.result.usage
    retried = [
        f"Attempt {attempt.number}: {attempt.outcome}. {attempt.message or ''}"
        for attempt in result.attempts
        if attempt.number != result.attempt
    ]
    return {
        "id": slot.name,
        "at": (slot.task, slot.agent, slot.replicate),
        "outcome": result.outcome,
        "cause": result.cause,
        "reward": result.reward,
        "value": result.score,
        "message": result.message,
        "notes": [*earlier, *retried, *result.warnings],
        "rewards": result.rewards if len(result.rewards) > 1 else {},
        "usage": (usage.calls, usage.input_tokens, usage.output_tokens),
        "timings": {
            phase: format_duration(result.timings[phase]) for phase in PHASES if phase in result.timings
        },
        "uri": shlex.quote(result.artifacts),
    }
