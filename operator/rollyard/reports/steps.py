"""A trajectory as the flat list that a person reads, for `show` and for the page."""

import json
from collections.abc import Iterator
from typing import NamedTuple

from rollyard.record.trajectory import Trajectory, TrajectoryStep


class ReadableCall(NamedTuple):
    """A tool call. `result` is None if the model never saw one."""

    name: str
    arguments: list[tuple[str, str]]
    result: str | None


class ReadableStep(NamedTuple):
    """One message, with its tool calls."""

    number: int
    source: str
    text: str
    reasoning: str
    tokens: int | None
    calls: list[ReadableCall]


class Section(NamedTuple):
    """What follows is a side session, such as a subagent's, or the next step of a task that has several."""

    title: str


def readable_steps(trajectory: Trajectory) -> Iterator[ReadableStep | Section | str]:
    """The main session, and then each other one. A string is a note on what is missing."""
    for index, session in enumerate(trajectory.sessions()):
        if index:
            yield Section(f"Session {index} ({session.kind})")
        if session.notes:
            yield session.notes
        for step in session.steps:
            yield Section(f"Step {step.extra.step}") if step.extra and step.extra.step else _step(step)


def _step(step: TrajectoryStep) -> ReadableStep:
    calls = [
        ReadableCall(
            call.function_name, [(key, _text(value)) for key, value in call.arguments.items()], result
        )
        for call, result in step.calls()
    ]
    tokens = step.metrics.completion_tokens if step.metrics else None
    return ReadableStep(step.step_id, step.source, step.message, step.reasoning_content, tokens, calls)


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
