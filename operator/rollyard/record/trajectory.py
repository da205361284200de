"""trajectory.json as types: the part of the Agent Trajectory Interchange Format (ATIF) that we write."""

from itertools import zip_longest
from typing import Any

import msgspec

SCHEMA_VERSION = "ATIF-v1.8"


class _Atif(msgspec.Struct, omit_defaults=True):
    """Its keys are ATIF's own, and what is empty is left out."""


class StepCall(_Atif):
    """A tool call. Arguments that were not a JSON object are under `_raw`."""

    tool_call_id: str
    function_name: str
    arguments: dict[str, Any]


class StepResult(_Atif):
    """A tool call's result. It has no `content` if it was never sent to the model."""

    source_call_id: str | None = None
    content: str | None = None
    subagent_trajectory_ref: list[dict[str, str]] = []


class StepResults(_Atif):
    """One result for each of a step's calls, in their order."""

    results: list[StepResult]


class StepMetrics(_Atif):
    """The tokens of one reply. None if the server reported none."""

    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    cached_tokens: int | None = None


class StepNotes(_Atif):
    """What we know of a step beyond ATIF's fields."""

    event: str | None = None  # compaction, new_history or history_rewritten: a remark that no model saw
    step: str | None = None  # on the new_history with which a step of the task begins
    role: str | None = None  # "tool" for a result whose call is not in the record
    call: int | None = None  # its number in the journal
    stop_reason: str | None = None


class TrajectoryStep(_Atif, kw_only=True):
    """One message. An agent's step is one reply, with its tool calls and their results."""

    step_id: int = 0  # from 1, given as it is written
    timestamp: str | None = None
    source: str  # system, user or agent
    message: str
    reasoning_content: str = ""
    tool_calls: list[StepCall] = []
    observation: StepResults | None = None
    is_copied_context: bool = False  # the agent put it into the prompt, and no call here produced it
    model_name: str | None = None
    metrics: StepMetrics | None = None
    llm_call_count: int | None = None
    extra: StepNotes | None = None

    @property
    def is_remark(self) -> bool:
        return bool(self.extra and self.extra.event)

    @property
    def results(self) -> list[StepResult]:
        return self.observation.results if self.observation else []

    def calls(self) -> list[tuple[StepCall, str | None]]:
        """Each tool call with its result's text."""
        texts = [result.content for result in self.results[: len(self.tool_calls)]]
        return list(zip_longest(self.tool_calls, texts))


class TrajectoryAgent(_Atif):
    """Who ran. Tools are in the shape of Chat Completions."""

    name: str
    version: str
    model_name: str | None = None
    tool_definitions: list[dict[str, Any]] = []


class TrajectoryTotals(_Atif):
    """The tokens of every reply. None if the server did not report them for all."""

    total_prompt_tokens: int | None = None
    total_completion_tokens: int | None = None
    total_cached_tokens: int | None = None


class Trajectory(_Atif):
    """One session. The main one holds all the others."""

    schema_version: str
    session_id: str
    agent: TrajectoryAgent
    trajectory_id: str | None = None
    extra: dict[str, Any] = {}
    steps: list[TrajectoryStep] = []
    subagent_trajectories: "list[Trajectory]" = []
    notes: str | None = None  # why steps are missing
    final_metrics: TrajectoryTotals | None = None

    @property
    def kind(self) -> str:
        """main, subagent or auxiliary."""
        return str(self.extra.get("session", "main"))

    def sessions(self) -> "list[Trajectory]":
        """This session and then the others, so that a session's place is its index in the samples."""
        return [self, *self.subagent_trajectories]
