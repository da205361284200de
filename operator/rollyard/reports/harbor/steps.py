"""A task's steps, which Harbor keeps in a folder each and we keep in one trajectory and one log."""

import re
from collections.abc import Sequence
from typing import Any

from rollyard.formats.result import StepScore

Json = dict[str, Any]


def step_results(steps: Sequence[StepScore]) -> list[Json] | None:
    """Those that ran. How the rollout ended is the trial's error alone, so that Harbor counts it once."""
    results = [
        {
            "step_name": step.name,
            "agent_result": {"n_input_tokens": step.input_tokens, "n_output_tokens": step.output_tokens},
            "verifier_result": _graded(step),
        }
        for step in steps
        if step.outcome
    ]
    return results or None


def _graded(step: StepScore) -> Json | None:
    rewards = step.rewards | ({} if step.reward is None else {"reward": step.reward})
    return {"rewards": rewards} if rewards else None


def split_log(log: bytes, names: Sequence[str]) -> dict[str, bytes]:
    """Each step's part, by the line that heads it."""
    headings = {f"[rollyard: step {name}]\n".encode(): name for name in names}
    pieces = re.split(b"(%b)" % b"|".join(map(re.escape, headings)), log) if names else [log]
    parts: dict[str, bytes] = {}
    for heading, text in zip(pieces[1::2], pieces[2::2], strict=True):
        parts[headings[heading]] = parts.get(headings[heading], b"") + text
    return parts


def split_trajectory(trajectory: Json, names: Sequence[str]) -> dict[str, Json]:
    """Each step's turns as a trajectory of their own, numbered from 1."""
    parts: dict[str, list[Json]] = {}
    turns: list[Json] = []
    for turn in trajectory.get("steps", ()):
        if (name := (turn.get("extra") or {}).get("step", "")) in names:
            turns = parts.setdefault(name, [])
        turns.append(turn | {"step_id": len(turns) + 1})
    shared = {key: value for key, value in trajectory.items() if key != "final_metrics"}
    return {name: shared | {"steps": steps} for name, steps in parts.items()}
