"""What the commands share: their common options, their exit codes, and printing other people's text."""

import asyncio
import sys
from collections.abc import Coroutine
from enum import IntEnum, StrEnum
from typing import Annotated, Any, TypeVar

import typer
from rich.console import Console

from rollyard.formats import codec
from rollyard.util.text import printable

T = TypeVar("T")


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


class Exit(IntEnum):
    OK = 0
    ERROR = 1  # any RollyardError
    USAGE = 2
    RUN_FAILED = 3  # the Benchmark failed, stalled or was cancelled
    TOO_FEW = 4  # a threshold such as --min-graded was missed
    INTERRUPTED = 130


Namespace = Annotated[
    str | None, typer.Option("--namespace", "-n", help="The namespace. The default is the context's.")
]
Context = Annotated[str | None, typer.Option("--context", help="The kubeconfig context.")]
Output = Annotated[Format, typer.Option("--output", "-o", help="How to print the data.")]

TargetArgument = Annotated[
    str,
    typer.Argument(metavar="TARGET", help="rollout/NAME, benchmark/NAME, or the URI in status.artifacts."),
]
TaskChoice = Annotated[str | None, typer.Option("--task", help="Of a Benchmark: the task.")]
AgentChoice = Annotated[str | None, typer.Option("--agent", help="Of a Benchmark: the agent.")]
ReplicateChoice = Annotated[
    int | None,
    typer.Option("--replicate", min=0, help="Of a Benchmark: which of the task's rollouts, from 0."),
]
AttemptChoice = Annotated[
    int | None, typer.Option("--attempt", min=1, help="An attempt other than the one that counted.")
]


def run(coroutine: Coroutine[Any, Any, T]) -> T:
    """Runs a command's coroutine. Ctrl-C cancels it and exits with 130."""
    try:
        return asyncio.run(coroutine)
    except KeyboardInterrupt:
        raise typer.Exit(Exit.INTERRUPTED) from None


def console(*, stderr: bool = False) -> Console:
    """Reads no markup in strings, and off a terminal never folds a line. Style with `rich.text.Text`."""
    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else 100_000
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def plain(text: object) -> str:
    """Spells out whatever a terminal would obey, so that an agent's or a task's text stays text."""
    return printable(str(text).replace("\r\n", "\n"), keep="\n\t")


def note(text: str) -> None:
    """A line for a person, kept out of the data on stdout."""
    print(plain(text), file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    """Takes plain data, dataclasses and the wire formats."""
    sys.stdout.buffer.write(codec.encode(value, pretty=True))
    sys.stdout.buffer.flush()
