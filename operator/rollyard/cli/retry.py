"""rollyard retry"""

from typing import Annotated

import typer

from rollyard.cli import options, printing
from rollyard.cli.exits import Exit, run_command
from rollyard.cli.follow import Detach, MinGraded, follow, print_benchmark
from rollyard.client.client import Client
from rollyard.client.targets import parse
from rollyard.util.errors import RollyardError
from rollyard.util.text import counted


def command(
    target: Annotated[str, typer.Argument(metavar="benchmark/NAME")],
    min_graded: MinGraded = None,
    detach: Detach = False,
    output: options.Output = options.Format.TEXT,
    namespace: options.Namespace = None,
    context: options.Context = None,
) -> None:
    """Run a Benchmark's unscored slots again, with the same agents and tasks, and follow it as `run` does.

    Scored rollouts and earlier results are kept. A Benchmark that halted goes on.
    """
    kind, name = parse(target, default="benchmark")
    if kind == "rollout":
        raise RollyardError("a Rollout's verdict is final: retry its Benchmark, or apply it under a new name")

    async def retry() -> int:
        async with Client(namespace, context) as client:
            batch = await client.attach(name)
            status = await batch.status()
            unscored = sum(score.unscored for score in status.scores or [])
            if unscored or status.phase in ("Failed", "Cancelled"):
                await batch.retry()
                what = f"{counted(unscored, 'unscored rollout')} of " if unscored else ""
                printing.note(f"Retrying {what}benchmark/{name}")
            else:
                printing.note(f"Nothing to retry: benchmark/{name} has no unscored rollout")
            if detach:
                print_benchmark(await batch.resource(), output)
                return Exit.OK
            return await follow(batch, output, min_graded, context)

    raise typer.Exit(run_command(retry()))
