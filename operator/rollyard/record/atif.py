"""Writes trajectory.json from the call graph, a step at a time."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import BinaryIO

import msgspec

from rollyard.record.calls import ANSWERED, shared_prefix
from rollyard.record.graph import CallGraph
from rollyard.record.items import Item, merged
from rollyard.record.prompts import Mark, Prompts
from rollyard.record.sessions import Session, Turn
from rollyard.record.trajectory import (
    SCHEMA_VERSION,
    StepMetrics,
    StepNotes,
    StepResult,
    StepResults,
    Trajectory,
    TrajectoryAgent,
    TrajectoryStep,
    TrajectoryTotals,
)

# Sessions can repeat one stored message without end, so the file needs a bound of its own.
_MOST_BYTES = 512 << 20
_CUT = "Steps are missing because this file reached 512 MiB. The journal has every call."

_Children = dict[tuple[Turn, str | None], list[Session]]


class Heading(msgspec.Struct, frozen=True):
    """What a trajectory says of its run beyond the calls."""

    run: str
    agent: str
    version: str | None = None
    model: str | None = None
    # Of the task's steps that the trajectory is to hold. Each is all there is of an agent that made no call.
    instructions: dict[str | None, str] = {}


def write_trajectory(out: BinaryIO, heading: Heading, graph: CallGraph) -> None:
    """Writes a `Trajectory` without ever holding it whole."""
    sessions = [
        each for each in graph.sessions() if not heading.instructions or each.step in heading.instructions
    ]
    mains = {session.step: session for session in sessions if session.kind == "main"}
    others = sessions[len(mains) :]
    children: _Children = defaultdict(list)
    for session in others:
        if session.opened_by and session.kind == "subagent":
            children[session.opened_by].append(session)
    steps = _main_steps(heading, graph.prompts, mains, children)
    _open(out, heading, graph.prompts, sessions[0] if sessions else None, steps)
    if others:
        out.write(b',\n"subagent_trajectories":[')
        for session in others:
            out.write(b"\n" if session is others[0] else b",\n")
            _open(out, heading, graph.prompts, session, _Steps(graph.prompts, children).of(session))
            out.write(b',\n"final_metrics":%b}' % msgspec.json.encode(_totals([session])))
            if out.tell() > _MOST_BYTES:
                break
        out.write(b"]")
    if out.tell() > _MOST_BYTES:
        out.write(b',\n"notes":%b' % msgspec.json.encode(_CUT))
    out.write(b',\n"final_metrics":%b}\n' % msgspec.json.encode(_totals(sessions)))


def _main_steps(
    heading: Heading, prompts: Prompts, mains: dict[str | None, Session], children: _Children
) -> Iterator[TrajectoryStep]:
    """The main session of each of the task's steps, one after another."""
    for name in heading.instructions or mains:
        if name is not None:
            notes = StepNotes(event="new_history", step=name)
            yield TrajectoryStep(source="system", message=f"Step {name} of the task began.", extra=notes)
        if name in mains:
            yield from _Steps(prompts, children).of(mains[name])
        else:
            yield TrajectoryStep(source="user", message=heading.instructions[name])


def _open(
    out: BinaryIO,
    heading: Heading,
    prompts: Prompts,
    session: Session | None,
    steps: Iterator[TrajectoryStep],
) -> None:
    """Writes one trajectory up to the end of its steps."""
    agent = TrajectoryAgent(heading.agent, heading.version or "unknown", heading.model or None)
    head, count = Trajectory(SCHEMA_VERSION, heading.run, agent), 0
    if session:
        head.trajectory_id, head.extra = _name(session), {"session": session.kind}
        agent.tool_definitions = prompts.tools(session.turns[0].setup)
    out.write(msgspec.json.encode(head)[:-1] + b',\n"steps":[\n')
    for count, step in enumerate(steps, 1):
        step.step_id = count
        out.write((b",\n" if count > 1 else b"") + msgspec.json.encode(step))
        if out.tell() > _MOST_BYTES:
            break
    if not count:
        out.write(
            msgspec.json.encode(
                TrajectoryStep(step_id=1, source="user", message=heading.instructions.get(None, ""))
            )
        )
    out.write(b"]")


def _name(session: Session) -> str:
    return f"{session.kind}-{session.index}" if session.index else session.kind


def _totals(sessions: list[Session]) -> TrajectoryTotals:
    replies = [_metrics(turn) for s in sessions for turn in s.turns if turn.facts.ending == ANSWERED]

    def total(name: str) -> int | None:
        counts = [getattr(metrics, name) for metrics in replies]
        return None if None in counts else sum(counts)

    return TrajectoryTotals(*map(total, StepMetrics.__struct_fields__))


def _metrics(turn: Turn) -> StepMetrics:
    facts = turn.facts
    if not (facts.input_tokens or facts.output_tokens):  # version 1 wrote 0 for no usage
        return StepMetrics()
    return StepMetrics(facts.input_tokens, facts.output_tokens, facts.cached_tokens)


def _time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


def _remark(turn: Turn, previous: Turn, *, grew: bool) -> tuple[str, str] | None:
    """An event and its sentence, if a call's prompt is not simply the steps before it."""
    if cause := turn.compacted_after:
        number = cause.facts.number
        if cause.received:
            return (
                "compaction",
                f"The context was compacted. The reply to call {number} replaced earlier messages.",
            )
        return (
            "compaction",
            f"The context was compacted. Call {number} did not fit, and the next was shorter.",
        )
    if grew and (turn.parent or not previous.counts or turn.size == previous.size):
        return None
    if not turn.resumed:
        return "new_history", "The agent began a new history. The model saw none of the steps above."
    if turn.parent is previous:  # the server kept the history
        return None
    return "history_rewritten", "The agent changed or left out earlier messages."


class _Steps:
    """Each message once, when it was first sent. An agent's step waits for its tools' results."""

    def __init__(self, prompts: Prompts, children: _Children) -> None:
        self._prompts = prompts
        self._children = children
        self._seen: set[int] = set()
        self._answered: set[str] = set()
        self._held: list[TrajectoryStep] = []  # the last agent step, and what came after it
        self._when = ""

    def of(self, session: Session) -> Iterator[TrajectoryStep]:
        before: list[int] = []
        previous: Turn | None = None
        for turn in session.turns:
            prompt, self._when = self._prompts.prompt(turn.facts.number), _time(turn.facts.started_at)
            now = [mark.fingerprint for mark in prompt.turns]
            shared = shared_prefix(before, now)
            if previous and (remark := _remark(turn, previous, grew=shared == len(before))):
                self._say("system", remark[1], StepNotes(event=remark[0]))
                if remark[0] == "new_history":
                    yield from self._held
                    self._held, self._seen, self._answered, previous = [], set(), set(), None
                    before, shared = [], 0
            if prompt.system and (previous is None or previous.setup.system != turn.setup.system):
                self._say("system", "\n\n".join(self._prompts.item(mark).text for mark in prompt.system))
            for mark in self._new(prompt.turns[shared:], turn, grew=shared == len(before)):
                yield from self._take(self._prompts.item(mark))
            self._seen.update(now[shared:])
            yield from self._held
            self._held = [self._reply(turn)] if turn.counts else []
            before, previous = now, turn
        yield from self._held

    def _say(self, source: str, message: str, notes: StepNotes | None = None) -> None:
        self._held.append(TrajectoryStep(timestamp=self._when, source=source, message=message, extra=notes))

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

    def _take(self, item: Item) -> Iterator[TrajectoryStep]:
        results = self._held[0].results if self._held else []
        if item.role == "assistant":
            if item.text or item.calls:
                yield from self._copy(item)
        elif item.role != "tool":
            self._say(item.role, item.text)
        elif result := next(
            (r for r in results if r.source_call_id == item.call_id and r.content is None), None
        ):
            result.content = item.text
            self._answered.add(item.call_id)
        elif item.call_id not in self._answered:
            self._say("user", item.text, StepNotes(role="tool"))

    def _copy(self, item: Item) -> Iterator[TrajectoryStep]:
        """A dialect may spread one turn's calls over several items, whose results follow them all."""
        step = _agent_step(item, self._when)
        step.is_copied_context = True
        last = self._held[0] if len(self._held) == 1 else None
        if (
            item.calls
            and last
            and last.is_copied_context
            and last.results
            and last.results[0].content is None
        ):
            last.tool_calls += step.tool_calls
            last.results.extend(step.results)
        else:
            yield from self._held
            self._held = [step]

    def _reply(self, turn: Turn) -> TrajectoryStep:
        facts, items = turn.facts, self._prompts.reply(turn.facts.number)
        self._seen.update(item.fingerprint() for item in items)
        step = _agent_step(merged(items), _time(facts.started_at + facts.seconds))
        for call, result in zip(step.tool_calls, step.results, strict=True):
            children = self._children.get((turn, call.tool_call_id), [])
            result.subagent_trajectory_ref = [{"trajectory_id": _name(child)} for child in children]
        step.model_name, step.metrics, step.llm_call_count = (
            facts.served_model or facts.model,
            _metrics(turn),
            1,
        )
        step.extra = StepNotes(call=facts.number, stop_reason=facts.stop_reason)
        return step


def _agent_step(item: Item, when: str) -> TrajectoryStep:
    return TrajectoryStep(
        timestamp=when,
        source="agent",
        message=item.text,
        reasoning_content=item.reasoning,
        tool_calls=list(item.calls),
        observation=StepResults([StepResult(call.tool_call_id) for call in item.calls])
        if item.calls
        else None,
    )
