"""What the page's scripts read, from the file or from the viewer: the grid, and one slot's verdicts."""

import shlex
from array import array
from collections.abc import Sequence
from typing import Any, NamedTuple

from rollyard.formats.benchmark import Slot
from rollyard.formats.outcomes import RULES, Outcome
from rollyard.ledger.entries import PASS_SCORE
from rollyard.ledger.slots import SlotHistory, SlotResult
from rollyard.reports import text
from rollyard.reports.columns import other_facts
from rollyard.reports.explain import explanation, score_words, step_words, usage_words
from rollyard.reports.metadata import labels
from rollyard.reports.results import RunResults
from rollyard.reports.summarize import PHASES
from rollyard.reports.summary import ReportSummary
from rollyard.util.durations import format_duration
from rollyard.util.text import printable

Document = dict[str, Any]

_ADVICE = {
    str(name): rule.advice.replace("`", "") for name, rule in RULES.items() if name is not Outcome.COMPLETED
}
_NO_RESULT, _RUNNING = -1, -2  # in place of an ending's index


class Side(NamedTuple):
    """A run on the page: the report's own, or its baseline."""

    run: RunResults
    url: str | None = None  # where the viewer serves it
    running: Sequence[Slot] = ()


def grid_data(sides: Sequence[Side], summary: ReportSummary) -> Document:
    """A few bytes for each rollout, so that the browser can filter a large run by itself."""
    plan, keys = sides[0].run.plan, list(dict.fromkeys(group.by for group in summary.groups))
    ours, theirs = ([agent.name for agent in sides[index].run.plan.agents] for index in (0, -1))
    return {
        "passScore": PASS_SCORE,
        "tasks": [spelled_out(task.name) for task in plan.tasks],
        "labels": [
            spelled_out([x for key in keys for x in labels(task.metadata, key)]) for task in plan.tasks
        ]
        if keys
        else None,
        "flipped": spelled_out(
            [flip.task for each in summary.comparisons for flip in each.gained + each.lost]
        ),
        "pairs": {ours.index(each.agent): theirs.index(each.baseline_agent) for each in summary.comparisons},
        "sides": [_side(side, sides[0].run) for side in sides],
    }


def _side(side: Side, main: RunResults) -> Document:
    plan = side.run.plan
    endings: dict[tuple[object, ...], int] = {}
    slots = array("i", [_NO_RESULT]) * plan.total
    for slot in side.running:
        slots[plan.position(slot)] = _RUNNING
    for each in side.run.ended:
        slots[plan.position(each.slot)] = endings.setdefault(tuple(_ending(each).values()), len(endings))
    places = {} if side.run is main else {task.name: index for index, task in enumerate(plan.tasks)}
    return {
        "name": spelled_out(plan.name),
        "url": side.url,
        "uri": spelled_out(shlex.quote(side.run.uri)),
        "agents": [spelled_out(agent.name) for agent in plan.agents],
        "perTask": plan.rollouts_per_task,
        "places": [places.get(task.name, -1) for task in main.plan.tasks] if places else None,
        "means": " ".join(text.figure(each.mean_reward, places=2) for each in side.run.tally.tasks),
        "endings": spelled_out(list(endings)),
        "slots": slots.tolist(),
    }


def _ending(each: SlotResult) -> Document:
    result = each.result
    flag = "tampered" if result.tampering else "doubtful" if result.doubt else None
    return {"outcome": result.outcome, "score": result.score, "words": score_words(result), "flag": flag}


def slot_data(history: SlotHistory) -> Document:
    """The verdict of each round."""
    rounds = [spelled_out(_verdict(each)) for each in history.rounds]
    return {"rounds": rounds, "counted": history.counted.slot.round}


def _verdict(each: SlotResult) -> Document:
    result, why = each.result, explanation(each.result)
    rewards = result.rewards if result.rewards.keys() - {"reward"} else {}
    return {
        **_ending(each),
        "round": each.slot.round,
        "cause": result.cause,
        "message": result.message,
        "advice": None if why else _ADVICE.get(result.outcome),
        "notes": [*filter(None, [why]), *result.warnings],
        "facts": [
            *((key, text.short_figure(value)) for key, value in rewards.items()),
            *((phase, format_duration(result.timings[phase])) for phase in PHASES if phase in result.timings),
            *([("usage", usage_words(result.usage))] if result.usage.calls else []),
            *other_facts(result),
        ],
        "steps": list(map(step_words, result.steps)),
        "attempt": result.attempt,
        "earlier": [
            {"number": attempt.number, "outcome": attempt.outcome, "message": attempt.message}
            for attempt in result.attempts
            if attempt.number != result.attempt
        ],
        "uri": shlex.quote(result.artifacts),
    }


def unended_verdict(number: int, uri: str) -> Document:
    """What stands in for the verdict of a round that is running."""
    words = {"outcome": "Running", "words": "no result yet", "score": None}
    return {**words, "round": number, "notes": [], "facts": [], "steps": [], "uri": uri}


def spelled_out(data: Any) -> Any:
    """The scripts' texts, with control characters spelled out as they are in the rest of the page."""
    if isinstance(data, str):
        return printable(data, keep="\n")
    if isinstance(data, list | tuple):
        return list(map(spelled_out, data))
    if isinstance(data, dict):
        return {key: spelled_out(value) for key, value in data.items()}
    return data
