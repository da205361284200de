"""rollyard retry"""

import re
from collections.abc import Iterator
from typing import Annotated

import typer

from rollyard.cli import options, printing
from rollyard.cli.exits import Exit, run_command
from rollyard.cli.follow import Detach, MinGraded, check_can_judge, follow, print_benchmark
from rollyard.client.client import Client
from rollyard.client.retries import ANY_AGENT, RetryPlan
from rollyard.client.targets import parse
from rollyard.reports.text import tallied
from rollyard.util.errors import RollyardError
from rollyard.util.text import counted


def command(
    target: Annotated[str, typer.Argument(metavar="benchmark/NAME")],
    base_url: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[AGENT=]URL",
            help="Where the model is served now, for every attempt that starts from here on. Repeatable.",
        ),
    ] = None,
    redraw: Annotated[
        bool,
        typer.Option(
            "--redraw",
            help="Also run the slots whose ending the agent may have caused, such as a failed grader. "
            "Their first results still count; the report gives the mean with the new ones beside it.",
        ),
    ] = False,
    min_graded: MinGraded = None,
    detach: Detach = False,
    output: options.Output = options.Format.TEXT,
    namespace: options.Namespace = None,
    context: options.Context = None,
) -> None:
    """Run again the slots that the cluster or the model server lost, and follow the Benchmark as `run` does.

    Scored rollouts and earlier results are kept. A Benchmark that halted goes on.
    """
    kind, name = parse(target, default="benchmark")
    if kind == "rollout":
        raise RollyardError("a Rollout's verdict is final: retry its Benchmark, or apply it under a new name")
    check_can_judge(min_graded, detach=detach)
    pairs = (text if re.match(r"[^:/=]+=", text) else f"{ANY_AGENT}={text}" for text in base_url or ())
    urls = options.key_values(pairs, "--base-url")

    async def retry() -> int:
        async with Client(namespace, context) as client:
            batch = await client.attach(name)
            for line in _describe(await batch.retry(redraw=redraw, base_url=urls), f"benchmark/{name}"):
                printing.note(line)
            if detach:
                print_benchmark(await batch.resource(), output)
                return Exit.OK
            return await follow(batch, output, min_graded, context)

    raise typer.Exit(run_command(retry()))


def _describe(retry: RetryPlan, target: str) -> Iterator[str]:
    for agent, endpoint in retry.changes.get("endpoints", {}).items():
        yield f"{agent} now calls {endpoint['baseURL']}"
    if retry.lost:
        yield f"Retrying {counted(retry.lost.total(), 'lost rollout')} of {target}: {tallied(retry.lost)}"
    if retry.redrawn:
        yield f"Redrawing {tallied(retry.redrawn)}. Their first results still count"
    if "retryRound" not in retry.changes:
        yield f"Nothing to retry: {target} has lost no rollout to the cluster or the model server"
    elif not (retry.lost or retry.redrawn):
        yield f"Resuming {target}"
