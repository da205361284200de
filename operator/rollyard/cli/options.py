"""The options that several commands share."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Annotated

import typer


class Format(StrEnum):
    """How a command prints its data."""

    TEXT = "text"
    JSON = "json"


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


def key_values(pairs: Iterable[str], flag: str) -> dict[str, str]:
    """Reads a repeatable KEY=VALUE option. A key with two values is refused, since one would be lost."""
    found: dict[str, str] = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not (key and equals):
            raise typer.BadParameter(f"write {pair!r} as KEY=VALUE", param_hint=flag)
        if found.setdefault(key, value) != value:
            raise typer.BadParameter(f"{key} is given twice: keep one", param_hint=flag)
    return found
