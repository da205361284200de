"""Fills the template. The figures are plain HTML; the grid and the viewer are drawn from embedded JSON.

Users' text meets three guards: the template escapes it, the scripts only ever set it as text, and the
page's content security policy runs no script but ours and allows no request.
"""

import base64
import hashlib
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib import resources
from typing import Any

import jinja2

from rollyard import __version__
from rollyard.formats.outcomes import RULES
from rollyard.ledger.entries import PASS_SCORE
from rollyard.ledger.slots import SlotHistory
from rollyard.reports import text
from rollyard.reports.columns import other_facts
from rollyard.reports.explain import explanation, score_words, usage_words
from rollyard.reports.metadata import labels
from rollyard.reports.results import RunResults
from rollyard.reports.summarize import PHASES
from rollyard.reports.summary import ReportSummary
from rollyard.util.durations import format_duration
from rollyard.util.text import counted, printable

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
    """The page. `transcripts` are the packed ones, by slot name."""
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
        keys=sorted({key for score in summary.scores for key in score.mean_rewards}),
        ks=sorted({int(k) for score in summary.scores for k in score.pass_at_k}),
        axis=_axis((end for each in estimates for end in each.interval or [each.mean_reward]), 0, 1),
        change_axis=_Axis(-reach, reach),
        outcomes=_outcomes(run, summary),
        phases=PHASES,
        longest=max(sum(score.mean_seconds.get(phase, 0) for phase in PHASES) for score in summary.scores),
        data=_spelled_out(_data(run, summary)),
        transcripts=transcripts,
        style=_asset("page.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return printable(page, keep="\n").encode()  # a name may hold what a terminal obeys, and pages get `cat`


def _spelled_out(data: Any) -> Any:
    """The scripts' texts, with control characters spelled out as they are in the rest of the page."""
    if isinstance(data, list | tuple):
        return list(map(_spelled_out, data))
    if isinstance(data, dict):
        return {key: _spelled_out(value) for key, value in data.items()}
    return printable(data, keep="\n") if isinstance(data, str) else data


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text("utf-8")


def _outcomes(run: RunResults, summary: ReportSummary) -> list[dict[str, Any]]:
    """Those that count first. The others are hatched, so the difference does not rest on colour.

    An outcome can be in both parts, since a doubtful rollout keeps its outcome and may be unscored.
    """
    agents: dict[tuple[bool, str], Counter[str]] = defaultdict(Counter)
    causes = {}
    for entry in run.board.counted.values():
        agents[entry.scored, entry.outcome][entry.agent] += 1
        causes[entry.scored, entry.outcome] = entry.cause
    order = {name: index for index, name in enumerate(_RULES)}
    rows = []
    for counts in (True, False):
        names = [name for name in summary.outcomes if (counts, name) in agents]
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


def _data(run: RunResults, summary: ReportSummary) -> dict[str, Any]:
    keys = list(dict.fromkeys(group.by for group in summary.groups))
    return {
        "agents": [agent.name for agent in run.plan.agents],
        "tasks": [
            {"name": task.name, "labels": [label for key in keys for label in labels(task.metadata, key)]}
            for task in run.plan.tasks
        ],
        "perTask": run.plan.rollouts_per_task,
        "passScore": PASS_SCORE,
        "flipped": [flip.task for each in summary.comparisons for flip in (*each.gained, *each.lost)],
        "means": [text.figure(each.mean_reward, places=2) for each in summary.tasks],
        "advice": {name: rule.advice.replace("`", "") for name, rule in _RULES.items()},
        "rollouts": list(map(_rollout, run.histories)),
    }


def _rollout(history: SlotHistory) -> dict[str, Any]:
    slot, result = history.counted.slot, history.counted.result
    rounds = [
        f"Round {entry.slot.round} (not counted): {other.outcome}, {score_words(other)}. {other.message}"
        for entry, other, _ in history.rounds
        if entry.slot != slot
    ]
    attempts = [
        f"Attempt {attempt.number}: {attempt.outcome}. {attempt.message or ''}"
        for attempt in result.attempts
        if attempt.number != result.attempt
    ]
    rewards = result.rewards if result.rewards.keys() - {"reward"} else {}
    return {
        "id": slot.name,
        "at": (slot.task, slot.agent, slot.replicate),
        "outcome": result.outcome,
        "cause": result.cause,
        "score": result.score,
        "words": score_words(result),
        "flag": "tampered" if result.tampering else "doubtful" if result.doubt else None,
        "message": result.message,
        "notes": [*filter(None, [explanation(result)]), *rounds, *attempts, *result.warnings],
        "facts": [
            *((key, text.short_figure(value)) for key, value in rewards.items()),
            *((phase, format_duration(result.timings[phase])) for phase in PHASES if phase in result.timings),
            *([("usage", usage_words(result.usage))] if result.usage.calls else []),
            *other_facts(result),
        ],
        "uri": shlex.quote(result.artifacts),
    }
