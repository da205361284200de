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
from rollyard.reports.columns import result_columns
from rollyard.util.errors import RollyardError

CONTEXT_LIMITED = "contextLimited"
UNSCORED = "unscored"
DOUBTFUL = "doubtful"

Row = dict[str, Any]


class RowKind(StrEnum):
    """What an exported row holds."""

    SAMPLES = "samples"
    CONVERSATIONS = "conversations"


def parse_conditions(texts: Iterable[str]) -> list[str]:
    """A typing error would silently train on what was meant to be masked, so an unknown name is refused."""
    known = [*Outcome, CONTEXT_LIMITED, UNSCORED, DOUBTFUL]
    names = [name.strip() for text in texts for name in text.split(",") if name.strip()]
    for name in names:
        if name not in known:
            close = difflib.get_close_matches(name, known, 2)
            advice = f"did you mean {' or '.join(close)}?" if close else f"choose from {', '.join(known)}"
            raise RollyardError(f"{name!r} is neither an outcome nor another condition: {advice}")
    return names


def first_met(conditions: Sequence[str], row: Mapping[str, Any]) -> str | None:
    """The first condition that holds of a row."""
    facts = {
        row["outcome"]: True,
        CONTEXT_LIMITED: row["context_limited"],
        UNSCORED: row["score"] is None,
        DOUBTFUL: row["doubt"] is not None,
    }
    return next((condition for condition in conditions if facts.get(condition)), None)


def group_id(result: Result, origin: str) -> str:
    """Shared by rollouts whose rewards can be compared: one agent, one task, one Benchmark.

    Outside a Benchmark the tags take its place, so that `step: "12"` keeps two training steps apart.
    `origin` is where the rollout was first stored, so that a copy of a run keeps its ids.
    """
    *folder, parent, name = ["", "", *origin.rstrip("/").split("/")]
    if parent == SLOTS and (slot := Slot.parse(name)):
        return f"{folder[-1]}/t{slot.task}-a{slot.agent}"
    agent = result.provenance.agent_digest or result.agent
    identity = [result.namespace, result.provenance.task_digest or result.task, agent, result.tags]
    return hashlib.sha256(msgspec.json.encode(identity, order="sorted")).hexdigest()[:16]


def shared_columns(result: Result, origin: str, attempt: AttemptSummary, *, counted: bool) -> Row:
    """What all rows of one attempt have in common. One that does not count has no reward."""
    columns = result_columns(result if attempt.number == result.attempt else _of_attempt(result, attempt))
    return {
        "formatVersion": 1,
        **columns,
        **({} if counted else {"reward": None, "score": None, "rewards": {}}),
        "counted": counted,
        "group_id": group_id(result, origin),
        "task_digest": result.provenance.task_digest,
    }


def _of_attempt(result: Result, attempt: AttemptSummary) -> Result:
    """An earlier attempt, of which only the outcome and the message are known."""
    outcome = attempt.outcome or Outcome.DISRUPTED
    cause = next((rule.cause for name, rule in RULES.items() if name == outcome), Cause.SYSTEM)
    kept = {
        field.name: getattr(result, field.name) for field in msgspec.structs.fields(Result) if field.required
    }
    own: Row = {"outcome": str(outcome), "cause": str(cause), "message": attempt.message or ""}
    return Result(**kept | own, attempt=attempt.number, tags=result.tags)


def join(shared: Row, index: int, captured: Row, masked_by: str | None) -> Row:
    """A masked row keeps its place in its group, and gives no gradient."""
    row = {**shared, "index": index, "masked": masked_by is not None, "masked_by": masked_by, **captured}
    if masked_by and "loss_mask" in row:
        row["loss_mask"] = [0] * len(row["loss_mask"])
    elif masked_by:
        row["messages"] = [{**each, "weight": 0} if "weight" in each else each for each in row["messages"]]
    return row
