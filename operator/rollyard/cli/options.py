"""The options that several commands share."""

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
