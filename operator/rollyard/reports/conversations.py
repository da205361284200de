"""A trajectory as Chat Completions messages, the form that supervised fine-tuning tools read."""

import json
from collections.abc import Iterator
from typing import Any

from rollyard.record.trajectory import StepCall, Trajectory, TrajectoryStep

_Object = dict[str, Any]


def conversations(trajectory: Trajectory) -> Iterator[_Object]:
    """One for each session in which the model spoke, and another wherever the agent began a new history."""
    for index, session in enumerate(trajectory.sessions()):
        histories: list[list[_Object]] = [[]]
        for step in session.steps:
            if not step.is_remark:
                histories[-1] += _messages(step)
            elif step.extra and step.extra.event == "new_history":
                histories.append([])
        for messages in histories:
            if any(message.get("weight") for message in messages):
                tools = session.agent.tool_definitions
                yield {"session": session.kind, "session_index": index, "messages": messages, "tools": tools}


def _messages(step: TrajectoryStep) -> Iterator[_Object]:
    if step.source != "agent":
        yield {"role": step.source, "content": step.message}
        return
    # A copied turn was put into the prompt by the agent, so it is context and not something to learn.
    message: _Object = {
        "role": "assistant",
        "content": step.message,
        "weight": int(not step.is_copied_context),
    }
    if step.reasoning_content:
        message["reasoning_content"] = step.reasoning_content
    if step.tool_calls:
        message["tool_calls"] = [_tool_call(call) for call in step.tool_calls]
    yield message
    for call, result in step.calls():
        if result is not None:
            yield {"role": "tool", "content": result, "tool_call_id": call.tool_call_id}


def _tool_call(call: StepCall) -> _Object:
    function = {"name": call.function_name, "arguments": json.dumps(call.arguments, ensure_ascii=False)}
    return {"id": call.tool_call_id, "type": "function", "function": function}
