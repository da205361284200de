"""An exported row: what was captured, joined with how its rollout ended."""

import difflib
import hashlib
from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum
from typing import Any

import msgspec

from rollyard.formats.benchmark import SLOTS, Slot
from rollyard.formats.outcomes import RULES, Cause, Outcome
from rollyard.formats.result import AttemptSummary, Result
from rollyard.util.errors import RollyardError

CONTEXT_LIMITED = "contextLimited"
UNSCORED = "unscored"

Row = dict[str, Any]


class Kind(StrEnum):
    SAMPLES = "samples"
    CONVERSATIONS = "conversations"


def parse_conditions(texts: Iterable[str]) -> list[str]:
    """A typing error would silently train on what was meant to be masked, so an unknown name is refused."""
    known = [*Outcome, CONTEXT_LIMITED, UNSCORED]
    names = [name.strip() for text in texts for name in text.split(",") if name.strip()]
    for name in names:
        if name not in known:
            close = difflib.get_close_matches(name, known, 2)
            advice = f"did you mean {' or '.join(close)}?" if close else f"choose from {', '.join(known)}"
            raise RollyardError(f"{name!r} is not an outcome, {CONTEXT_LIMITED} or {UNSCORED}: {advice}")
    return names


def first_met(conditions: Sequence[str], verdict: Mapping[str, Any]) -> str | None:
    facts = {
        verdict["outcome"]: True,
        CONTEXT_LIMITED: verdict["context_limited"],
        UNSCORED: verdict["score"] is None,
    }
    return next((condition for condition in conditions if facts.get(condition)), None)


def group_id(result: Result) -> str:
    """Shared by rollouts whose rewards can be compared: one agent, one task, one Benchmark.

    Outside a Benchmark the tags take its place, so that `step: "12"` keeps two training steps apart.
    """
    *folder, parent, name = ["", "", *result.artifacts.rstrip("/").split("/")]
    if parent == SLOTS and (slot := Slot.parse(name)):
        return f"{folder[-1]}/t{slot.task}-a{slot.agent}"
    agent = result.provenance.agent_digest or result.agent
    identity = [result.namespace, result.provenance.task_digest or result.task, agent, result.tags]
    return hashlib.sha256(msgspec.json.encode(identity, order="sorted")).hexdigest()[:16]


def verdict(result: Result, uri: str, attempt: AttemptSummary, *, counted: bool) -> Row:
    """The columns that all rows of one attempt share. One that does not count has no reward."""
    outcome, cause = result.outcome, result.cause
    if attempt.number != result.attempt:
        outcome = attempt.outcome or Outcome.DISRUPTED
        cause = next((rule.cause for name, rule in RULES.items() if name == outcome), Cause.SYSTEM)
    return {
        "formatVersion": 1,
        "rollout": result.name,
        "rollout_uid": result.uid,
        "attempt": attempt.number,
        "counted": counted,
        "group_id": group_id(result),
        "task": result.task,
        "task_digest": result.provenance.task_digest,
        "agent": result.agent,
        "reward": result.reward if counted else None,
        "score": result.score if counted else None,
        "rewards": result.rewards if counted else {},
        "outcome": str(outcome),
        "cause": str(cause),
        "context_limited": result.context_limited and attempt.number == result.attempt,
        "tags": result.tags,
        "artifacts": uri,
    }


def join(shared: Row, index: int, captured: Row, masked_by: str | None) -> Row:
    """A masked row keeps its place in its group, and gives no gradient."""
    row = {**shared, "index": index, "masked": masked_by is not None, "masked_by": masked_by, **captured}
    if masked_by and "loss_mask" in row:
        row["loss_mask"] = [0] * len(row["loss_mask"])
    elif masked_by:
        row["messages"] = [{**each, "weight": 0} if "weight" in each else each for each in row["messages"]]
    return row
