"""trajectory.json, in the Agent Trajectory Interchange Format, written a step at a time."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, BinaryIO

import msgspec

from rollyard.dialects.items import Item, merged, read_tools
from rollyard.record.calls import ANSWERED, shared_prefix
from rollyard.record.prompts import Mark, Prompts
from rollyard.record.sessions import Session, Turn

SCHEMA_VERSION = "ATIF-v1.8"
# Sessions can repeat one stored message without end, so the file needs a bound of its own.
_MOST_BYTES = 512 << 20
_CUT = "Steps are missing because this file reached 512 MiB. The journal has every call."

Step = dict[str, Any]


class Heading(msgspec.Struct, frozen=True):
    run: str
    agent: str
    version: str | None = None
    model: str | None = None
    instruction: str = ""  # the only step of an agent that made no call


def write_trajectory(out: BinaryIO, heading: Heading, prompts: Prompts, sessions: list[Session]) -> None:
    children: dict[tuple[Turn, str], list[Session]] = defaultdict(list)
    for session in sessions[1:]:
        if session.opened_by and session.kind == "subagent":
            children[session.opened_by].append(session)
    _open(out, heading, prompts, sessions[:1], children)
    if sessions[1:]:
        out.write(b',\n"subagent_trajectories":[')
        for session in sessions[1:]:
            out.write(b",\n" if session.index > 1 else b"\n")
            _open(out, heading, prompts, [session], children)
            out.write(b',\n"final_metrics":%b}' % msgspec.json.encode(_totals([session])))
            if out.tell() > _MOST_BYTES:
                break
        out.write(b"]")
    if out.tell() > _MOST_BYTES:
        out.write(b',\n"notes":%b' % msgspec.json.encode(_CUT))
    out.write(b',\n"final_metrics":%b}\n' % msgspec.json.encode(_totals(sessions)))


def _open(
    out: BinaryIO,
    heading: Heading,
    prompts: Prompts,
    sessions: list[Session],
    children: dict[tuple[Turn, str], list[Session]],
) -> None:
    """Writes one trajectory up to the end of its steps. `sessions` holds it, or is empty."""
    agent: dict[str, Any] = {"name": heading.agent, "version": heading.version or "unknown"}
    head: dict[str, Any] = {"schema_version": SCHEMA_VERSION, "session_id": heading.run, "agent": agent}
    if heading.model:
        agent["model_name"] = heading.model
    count = 0
    for session in sessions:
        head |= {"trajectory_id": _name(session), "extra": {"session": session.kind}}
        if (tools := session.turns[0].setup[1]) is not None:
            agent["tool_definitions"] = read_tools(prompts.journal.part(tools))
    out.write(msgspec.json.encode(head)[:-1] + b',\n"steps":[\n')
    for session in sessions:
        for count, step in enumerate(_Steps(prompts, children).of(session), 1):
            out.write((b",\n" if count > 1 else b"") + msgspec.json.encode({"step_id": count} | step))
            if out.tell() > _MOST_BYTES:
                break
    if not count:
        out.write(msgspec.json.encode({"step_id": 1, "source": "user", "message": heading.instruction}))
    out.write(b"]")


def _name(session: Session) -> str:
    return f"{session.kind}-{session.index}" if session.index else session.kind


def _totals(sessions: list[Session]) -> dict[str, int]:
    calls = [turn.facts for session in sessions for turn in session.turns if turn.facts.ending == ANSWERED]
    return {
        "total_prompt_tokens": sum(call.input_tokens or 0 for call in calls),
        "total_completion_tokens": sum(call.output_tokens or 0 for call in calls),
        "total_cached_tokens": sum(call.cached_tokens for call in calls),
    }


def _time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


class _Steps:
    """Each message once, when it was first sent. An agent's step waits for its tools' results."""

    def __init__(self, prompts: Prompts, children: dict[tuple[Turn, str], list[Session]]) -> None:
        self._prompts = prompts
        self._children = children
        self._seen: set[int] = set()
        self._answered: set[str] = set()
        self._held: list[Step] = []  # the last agent step, and what came after it

    def of(self, session: Session) -> Iterator[Step]:
        before: list[int] = []
        previous: Turn | None = None
        for turn in session.turns:
            prompt = self._prompts.prompt(turn.facts.number)
            when = {"timestamp": _time(turn.facts.started_at)}
            if previous and turn.compactions != previous.compactions:
                note = {"message": "The context was compacted.", "extra": {"event": "compaction"}}
                self._held.append(when | {"source": "system"} | note)
            if prompt.system and (previous is None or previous.setup[0] != turn.setup[0]):
                text = "\n\n".join(self._prompts.item(mark).text for mark in prompt.system)
                self._held.append(when | {"source": "system", "message": text})
            now = [mark.fingerprint for mark in prompt.turns]
            shared = shared_prefix(before, now)
            for mark in self._new(prompt.turns[shared:], turn, grew=shared == len(before)):
                yield from self._take(self._prompts.item(mark), when)
            self._seen.update(now[shared:])
            if turn.counts:
                yield from self._hold(self._reply(turn))
            else:
                yield from self._held
                self._held = []
            before, previous = now, turn
        yield from self._held

    def _new(self, marks: list[Mark], turn: Turn, *, grew: bool) -> list[Mark]:
        """Leaves out the echo of the last reply and, where history was rewritten, what was already told."""
        start = 0
        while grew and turn.parent and start < len(marks) and marks[start].role == "assistant":
            start += 1
        return [
            mark
            for mark in marks[start:]
            if mark.fingerprint not in self._seen or (grew and mark.role != "assistant")
        ]

    def _take(self, item: Item, when: Step) -> Iterator[Step]:
        if item.role == "assistant":
            if item.text or item.calls:
                yield from self._hold(when | _agent_step(item) | {"is_copied_context": True})
        elif item.role != "tool":
            self._held.append(when | {"source": item.role, "message": item.text})
        elif result := next((r for r in self._results() if r["source_call_id"] == item.call_id), None):
            result.setdefault("content", item.text)
            self._answered.add(item.call_id)
        elif item.call_id not in self._answered:
            self._held.append(when | {"source": "user", "message": item.text, "extra": {"role": "tool"}})

    def _results(self) -> list[dict[str, Any]]:
        return self._held[0].get("observation", {}).get("results", []) if self._held else []

    def _hold(self, step: Step) -> Iterator[Step]:
        # Responses spreads one copied turn over several items, whose results follow them all.
        last = self._held[0] if len(self._held) == 1 else {}
        copied = last.get("is_copied_context") and step.get("is_copied_context")
        if copied and self._results() and "tool_calls" in step and "content" not in self._results()[0]:
            last["tool_calls"] += step["tool_calls"]
            self._results().extend(step["observation"]["results"])
            return
        yield from self._held
        self._held = [step]

    def _reply(self, turn: Turn) -> Step:
        facts, items = turn.facts, self._prompts.reply(turn.facts.number)
        self._seen.update(item.fingerprint() for item in items)
        step: Step = {"timestamp": _time(facts.started_at + facts.seconds)} | _agent_step(merged(items))
        for result in step.get("observation", {}).get("results", []):
            if children := self._children.get((turn, result["source_call_id"])):
                result["subagent_trajectory_ref"] = [{"trajectory_id": _name(child)} for child in children]
        return step | {
            "model_name": facts.served_model or facts.model,
            "metrics": {
                "prompt_tokens": facts.input_tokens,
                "completion_tokens": facts.output_tokens,
                "cached_tokens": facts.cached_tokens,
            },
            "llm_call_count": 1,
            "extra": {"call": facts.number, "stop_reason": facts.stop_reason},
        }


def _agent_step(item: Item) -> Step:
    step: Step = {"source": "agent", "message": item.text}
    if item.reasoning:
        step["reasoning_content"] = item.reasoning
    if item.calls:
        step["tool_calls"] = [
            {"tool_call_id": call.id, "function_name": call.name, "arguments": call.arguments}
            for call in item.calls
        ]
        step["observation"] = {"results": [{"source_call_id": call.id} for call in item.calls]}
    return step
