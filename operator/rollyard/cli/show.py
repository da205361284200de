"""rollyard show"""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
import typer
from rich.text import Text

from rollyard.cli import options, printing, show_follow, transcript
from rollyard.cli.exits import run_command
from rollyard.client.attempts import ChosenRollout, RolloutChoice, attempt_number, find
from rollyard.client.targets import KindName, Target, open_target
from rollyard.formats.codec import FormatError
from rollyard.record.stored import load_trajectory
from rollyard.record.trajectory import Trajectory
from rollyard.reports.explain import explanation
from rollyard.reports.terminal import warning_line
from rollyard.storage import layout
from rollyard.storage.store import Store
from rollyard.util.text import printable

_LOG_LINES = 40


@dataclass
class _Files:
    agent_log: str | None = None
    grader_log: str | None = None
    atif: dict[str, Any] | None = None  # the trajectory as it is stored
    trajectory: Trajectory | None = None
    damaged: str | None = None  # why there is no trajectory


def command(
    target: options.TargetArgument,
    task: options.TaskChoice = None,
    agent: options.AgentChoice = None,
    replicate: options.ReplicateChoice = None,
    attempt: options.AttemptChoice = None,
    full: Annotated[bool, typer.Option("--full", help="Clip no long message or log.")] = False,
    follow: Annotated[
        bool,
        typer.Option("--follow", "-f", help="Print each turn as it is made, and the verdict at the end."),
    ] = False,
    output: options.Output = options.Format.TEXT,
    namespace: options.Namespace = None,
    context: options.Context = None,
) -> None:
    """Print a rollout's verdict, its turns and the grader's output.

    It reads the store, so it works after the Rollout is gone. Of a running one, it prints the turns so far.
    """
    if follow and (attempt or output is options.Format.JSON):
        raise typer.BadParameter(
            "it prints the current attempt as text: drop --attempt and -o", param_hint="--follow"
        )
    choice = RolloutChoice(task, agent, replicate)
    default: KindName = "benchmark" if task else "rollout"

    async def follow_turns() -> None:
        async with contextlib.AsyncExitStack() as stack:
            refresh = await show_follow.opened(target, namespace, context, default, stack)
            opened, found = await show_follow.follow(refresh, choice, full=full)
            number = await attempt_number(opened.store, found, None)
            files = await _read(opened.store, found.artifacts.attempt(number)) if number else _Files()
        for line in (*_logs(files, full=full), Text(), *_verdict(opened, found, None)):
            printing.console().print(line, soft_wrap=True)

    async def show() -> None:
        async with open_target(target, namespace, context, default) as opened:
            found, *others = await find(opened, choice)
            number = await attempt_number(opened.store, found, attempt)
            files = await _read(opened.store, found.artifacts.attempt(number)) if number else _Files()
        if output == options.Format.JSON:
            printing.print_json(
                {
                    "result": found.result,
                    "explanation": found.result and explanation(found.result),
                    "attempt": number,
                    "trajectory": files.atif,
                    "damaged": files.damaged,
                    "agentLog": files.agent_log,
                    "graderLog": files.grader_log,
                    "others": [other.result for other in others if other.result],
                }
            )
            return
        console = printing.console()
        for line in (*_verdict(opened, found, attempt), *_body(files, full=full), *_others(others)):
            console.print(line, soft_wrap=True)

    run_command(follow_turns() if follow else show())


async def _read(store: Store, folder: str) -> _Files:
    logs = [await store.find(layout.join(folder, name)) for name in (layout.AGENT_LOG, layout.GRADER_LOG)]
    agent_log, grader_log = (None if log is None else log.decode(errors="backslashreplace") for log in logs)
    try:
        atif = await load_trajectory(store, folder)
        return _Files(agent_log, grader_log, atif, msgspec.convert(atif, Trajectory | None))
    except FormatError as error:
        return _Files(agent_log, grader_log, damaged=str(error))
    except msgspec.ValidationError as error:
        return _Files(agent_log, grader_log, damaged=f"{layout.join(folder, layout.TRAJECTORY)}: {error}")


def _verdict(target: Target, found: ChosenRollout, attempt: int | None) -> Iterator[Text]:
    if found.result is None:
        message = (target.resource or {}).get("status", {}).get("message", "")
        yield Text.assemble(("No verdict yet  ", "bold"), printable(message))
        return
    yield from transcript.verdict(found.result)
    if attempt and found.result.attempt not in (0, attempt):
        yield Text(f"\nBelow is attempt {attempt}, which did not count.", "yellow")


def _body(files: _Files, *, full: bool) -> Iterator[Text]:
    if files.damaged:
        yield warning_line(f"the turns cannot be read: {files.damaged}")
    if files.trajectory:
        yield transcript.heading("Turns")
        yield from transcript.turns(files.trajectory, full=full)
    yield from _logs(files, full=full)


def _logs(files: _Files, *, full: bool) -> Iterator[Text]:
    steps = files.trajectory.steps if files.trajectory else []
    # Without a model, as with the oracle, the log is all there is to read.
    if files.agent_log and (
        full or not any(step.metrics or step.tool_calls or step.llm_call_count for step in steps)
    ):
        yield transcript.heading("Agent's output")
        yield from transcript.block(files.agent_log, full=full, keep=_LOG_LINES)
    if files.grader_log is not None:
        yield transcript.heading("Grader's output")
        yield from transcript.block(files.grader_log or "(nothing)", full=full, keep=_LOG_LINES)


def _others(others: list[ChosenRollout]) -> Iterator[Text]:
    if others:
        yield transcript.heading("Other rollouts of this task")
    for other in others:
        if other.result and other.slot:
            flags = printable(f"  --agent {other.result.agent} --replicate {other.slot.replicate}  ")
            yield Text.assemble(flags, transcript.headline(other.result))
