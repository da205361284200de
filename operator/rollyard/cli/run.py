"""rollyard run"""

from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from rollyard.api.benchmark import BenchmarkSpec, Select
from rollyard.cli import launch, options, printing
from rollyard.cli.exits import Exit, run_command
from rollyard.cli.follow import Detach, MinGraded, check_can_judge, follow, print_benchmark
from rollyard.cli.progress import ProgressDisplay
from rollyard.cli.tasks import shared
from rollyard.client import sources, specs, targets
from rollyard.client.client import PARALLELISM, Client, refuse_variables
from rollyard.client.tracker import has_ended
from rollyard.kube.client import Object
from rollyard.tasks.errors import TaskError
from rollyard.util.text import counted

_NOTES = 5
# Typer's names for the options that make a spec, which a copy takes from its original.
_SPEC_OPTIONS = (
    "tasks", "agent", "rollouts_per_task", "include", "exclude", "limit", "env",
    "agent_timeout", "require_file", "isolation", "tag", "template",
)  # fmt: skip


def command(
    invocation: typer.Context,
    tasks: Annotated[
        list[str] | None, typer.Argument(help="A folder of tasks, task folders, or a dataset's URI.")
    ] = None,
    agent: Annotated[
        list[str] | None,
        typer.Option("--agent", "-a", help="An AgentSpec's name, oracle or nop. Repeatable."),
    ] = None,
    rollouts_per_task: Annotated[
        int | None, typer.Option("--rollouts-per-task", "-k", min=1, help="For each agent. The default is 1.")
    ] = None,
    name: Annotated[
        str | None,
        typer.Option(help="The Benchmark's name. If it exists and runs the same things, reattach to it."),
    ] = None,
    original: Annotated[
        str | None,
        typer.Option("--from", metavar="benchmark/NAME", help="Run a fresh copy of this Benchmark."),
    ] = None,
    parallelism: launch.Parallelism = None,
    min_graded: MinGraded = None,
    detach: Detach = False,
    include: launch.Include = None,
    exclude: launch.Exclude = None,
    limit: launch.Limit = None,
    env: shared.Env = None,
    agent_timeout: launch.AgentTimeout = None,
    require_file: launch.RequireFile = None,
    isolation: launch.Isolation = None,
    tag: launch.Tag = None,
    template: launch.Template = None,
    output: options.Output = options.Format.TEXT,
    namespace: options.Namespace = None,
    context: options.Context = None,
) -> None:
    """Push tasks, run them as a Benchmark, show its progress and print the scores.

    Ctrl-C only detaches. It exits with 3 if the Benchmark did not succeed, and with 4 below --min-graded.
    """
    if original and (clashing := [key for key in _SPEC_OPTIONS if invocation.params[key]]):
        raise typer.BadParameter(
            f"a copy keeps its original's {clashing[0].replace('_', '-')}", param_hint="--from"
        )
    if not original and not (tasks and agent):
        raise typer.BadParameter("give TASKS and --agent NAME, or --from benchmark/NAME")
    check_can_judge(min_graded, detach=detach)
    if name is not None:
        targets.check_name(name)
    select, variables = launch.selection(include, exclude, limit), shared.variables(env)
    rollout = launch.run_options(
        template, agent_timeout=agent_timeout, require_files=require_file, isolation=isolation, tags=tag or ()
    )

    async def run() -> int:
        async with Client(namespace, context) as client:
            if tasks and agent:
                fields = await client.agent_fields(list(dict.fromkeys(agent)), name) | {
                    "select": select.dump() or None,
                    "rolloutsPerTask": rollouts_per_task or 1,
                    "template": {"spec": rollout},
                    "parallelism": PARALLELISM,
                }
                spec = specs.validated(BenchmarkSpec, fields, "the run").dump()
                if uri := sources.dataset_of(tasks):
                    refuse_variables(uri, variables)
                spec["dataset"] = {"uri": uri or await _push(client, tasks, select, variables)}
                hint = Path(tasks[0]).absolute().name
            else:
                hint, spec = await _copy(client, original or "")
            spec |= {"parallelism": parallelism} if parallelism else {}
            batch = await client.start(spec, name or specs.generated_name(hint))
            printing.note(_opening(await batch.resource(), reattached=batch.reattached))
            if detach:
                print_benchmark(await batch.resource(), output)
                return Exit.OK
            return await follow(batch, output, min_graded, context)

    raise typer.Exit(run_command(run()))


def _opening(benchmark: Object, *, reattached: bool) -> str:
    """Says how old the results are, since a model behind the same URL, or a git branch, may have moved on."""
    name, status = benchmark["metadata"]["name"], benchmark.get("status") or {}
    line = f"Started benchmark/{name}"
    if reattached:
        line = f"Reattached to benchmark/{name}, created {benchmark['metadata']['creationTimestamp']}"
        line += f" at commit {status['commit'][:12]}" if "commit" in status else ""
        line += ". It has ended, so nothing runs: for new results, use another name" * has_ended(benchmark)
    moved = benchmark["spec"].get("endpoints", {}).items()
    return line + "".join(f"\n{agent} calls {to['baseURL']}" for agent, to in moved if "baseURL" in to)


async def _copy(client: Client, original: str) -> tuple[str, Object]:
    kind, name = targets.parse(original, default="benchmark")
    if kind != "benchmark":
        raise typer.BadParameter("only a Benchmark can be copied", param_hint="--from")
    return name, specs.fresh_copy((await (await client.attach(name)).resource())["spec"])


async def _push(client: Client, paths: list[str], select: Select, variables: dict[str, str]) -> str:
    with ProgressDisplay() as progress:
        chosen = sources.find_folders(paths, select)
        progress.show(f"Reading {counted(len(chosen), 'task')}")
        found = await sources.read_tasks(chosen, limit=select.limit, variables=variables)
        warnings = [(task.manifest.name, warning) for task in found.tasks for warning in task.warnings]
        for line in islice(shared.grouped("warning", warnings), _NOTES):
            progress.say(line, "yellow")
        faults = list(
            islice(shared.grouped("cannot run", [(t.name, t.reason) for t in found.broken]), _NOTES)
        )
        if lacking := [entry.name for entry in found.index.tasks if entry.lacks_image]:
            faults.append(shared.lacking_images(lacking, paths[0] if len(paths) == 1 else "DIR"))
        if len(lacking) == len(found.tasks):
            raise TaskError(printing.plain("; ".join(faults)))
        for fault in faults:
            progress.say(fault, "yellow")
        return await sources.push(
            client.connection,
            found,
            client.connection.retry_for,
            progress.counter("Pushing", len(found.tasks)),
        )
