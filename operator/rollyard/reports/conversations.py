"""A trajectory as Chat Completions messages, the form that supervised fine-tuning tools read."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

_Object = dict[str, Any]


def conversations(trajectory: Mapping[str, Any]) -> Iterator[_Object]:
    """One for each session in which the model spoke."""
    sessions = [trajectory, *(trajectory.get("subagent_trajectories") or [])]
    for index, session in enumerate(sessions):
        messages = [message for step in session.get("steps") or [] for message in _messages(step)]
        if any(message.get("weight") for message in messages):
            yield {
                "session": (session.get("extra") or {}).get("session") or ("subagent" if index else "main"),
                "session_index": index,
                "messages": messages,
                "tools": (session.get("agent") or {}).get("tool_definitions") or [],
            }


def _messages(step: Mapping[str, Any]) -> Iterator[_Object]:
    if (step.get("extra") or {}).get("event"):  # the record's own remark, which no model saw
        return
    if step["source"] != "agent":
        yield {"role": step["source"], "content": step["message"]}
        return
    # A copied turn was put into the prompt by the agent, so it is context and not something to learn.
    message = {
        "role": "assistant",
        "content": step["message"],
        "weight": int(not step.get("is_copied_context")),
    }
    if step.get("reasoning_content"):
        message["reasoning_content"] = step["reasoning_content"]
    if step.get("tool_calls"):
        message["tool_calls"] = [_tool_call(call) for call in step["tool_calls"]]
    yield message
    for result in (step.get("observation") or {}).get("results") or []:
        if result.get("content") is not None:
            yield {"role": "tool", "content": result["content"], "tool_call_id": result.get("source_call_id")}


def _tool_call(call: Mapping[str, Any]) -> _Object:
    function = {"name": call["function_name"], "arguments": json.dumps(call["arguments"], ensure_ascii=False)}
    return {"id": call["tool_call_id"], "type": "function", "function": function}
