"""rollyard tasks check"""

import asyncio
import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from rollyard.cli import launch, options, printing
from rollyard.cli.benchmark_view import BenchmarkView
from rollyard.cli.exits import Exit, run_command
from rollyard.cli.follow import Threshold
from rollyard.cli.progress import ProgressDisplay
from rollyard.cli.tasks import shared
from rollyard.cli.tasks.check_output import describe
from rollyard.client import sources
from rollyard.client.client import PARALLELISM, Client
from rollyard.curate.check.keep import KeptDataset
from rollyard.curate.check.rollouts import CHECK_LABEL, CheckRollouts
from rollyard.curate.check.run import CheckRules, check
from rollyard.curate.check.summary import CheckSummary, group, summarize
from rollyard.curate.check.variants import CheckedTask, prepare_all
from rollyard.curate.check.verdicts import TaskVerdict
from rollyard.tasks.datasets.changes import WouldLoseTasks
from rollyard.tasks.datasets.index import entry_of
from rollyard.tasks.datasets.selection import check_variables
from rollyard.tasks.folders import Folder


def command(
    tasks: Annotated[list[str], typer.Argument(metavar="DIR...", help="A folder of tasks, or task folders.")],
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY", help="Break the rates down by a metadata key. Repeatable."),
    ] = None,
    keep: Annotated[
        str | None,
        typer.Option(
            metavar="URI", help="Add the tasks that pass to this dataset, and remove those that fail."
        ),
    ] = None,
    overwrite: shared.OverwriteDataset = False,
    repeats: Annotated[
        int, typer.Option(min=1, max=100, help="Runs of the solution, which must pass them all, and of nop.")
    ] = CheckRules.repeats,
    nop_limit: Annotated[
        float,
        typer.Option(
            min=0, max=1, metavar="REWARD", help="Fail a task if doing nothing gets this much. 0: any."
        ),
    ] = CheckRules.nop_limit,
    isolation: Annotated[
        str | None,
        typer.Option(
            help="Shared, Separate, or Shared,Separate to list the tasks on which the two disagree."
        ),
    ] = None,
    min_passed: Annotated[
        Threshold | None,
        typer.Option(
            parser=Threshold.parse,
            metavar="SHARE",
            help="Exit with 4 if fewer tasks passed: a share (0.95, 95%; 1 is all) or a count above 1.",
        ),
    ] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Reuse no rollout of an earlier check.")] = False,
    parallelism: launch.Parallelism = None,
    include: launch.Include = None,
    exclude: launch.Exclude = None,
    limit: launch.Limit = None,
    env: shared.Env = None,
    no_host_env: shared.NoHostEnv = False,
    secret: launch.Secret = None,
    agent_timeout: launch.AgentTimeout = None,
    require_file: launch.RequireFile = None,
    template: launch.Template = None,
    output: options.Output = options.Format.TEXT,
    namespace: options.Namespace = None,
    context: options.Context = None,
) -> None:
    """Run the oracle and nop on the cluster, and give each task a verdict.

    The same command goes on after a kill, and after an edit it runs only the tasks that changed.
    """
    settings = {
        name.strip().title(): launch.run_options(
            template,
            agent_timeout=agent_timeout,
            require_files=require_file,
            isolation=name or None,
            secrets=secret or (),
        )
        for name in (isolation or "").strip(",").split(",")
    }
    chosen = sources.find_folders(tasks, launch.selection(include, exclude, None))
    source = os.pathsep.join(sorted(str(Path(path).resolve()) for path in tasks))

    variables, rules = shared.variables(env, no_host_env), CheckRules(repeats, nop_limit)

    async def run(progress: ProgressDisplay) -> tuple[CheckSummary, WouldLoseTasks | None]:
        read = _read(chosen, limit, variables, progress)
        for key in by or []:  # what is wrong with an option should not come to light after every pod has run
            group(read, key)
        async with Client(namespace, context) as client:
            connection, kept = client.connection, None
            if connection.tenant.builds and not all(task.can_run for task in read):
                read = list(prepare_all(chosen, limit, variables, builds=True))
            rows = (entry_of(variant.task.manifest) for task in read for variant in task.variants)
            check_variables(rows, launch.variable_names(next(iter(settings.values()))))
            if keep:
                kept = KeptDataset(
                    connection.store_for(keep), keep.rstrip("/"), overwrite, connection.retry_for
                )
                await kept.names()
            view = BenchmarkView(progress, brief=True)
            runs = CheckRollouts(client, source, parallelism or PARALLELISM, fresh, view.update)
            with _saying_how_to_resume(connection.namespace, progress):
                trials = await check(runs, read, settings, rules)
            summary = summarize(read, trials, by or [])
            summary.rollouts_started, summary.rollouts_reused, summary.repeats = (
                runs.started,
                runs.reused,
                repeats,
            )
            try:
                if kept:
                    count = progress.counter("Pushing", summary.overall.verdicts.get(TaskVerdict.PASSED, 0))
                    await kept.update(read, next(iter(trials.values())), summary, count)
            except WouldLoseTasks as error:
                return summary, error  # the verdicts are printed all the same
            return summary, None

    with ProgressDisplay() as display:
        summary, refusal = run_command(run(display))
    if output == options.Format.JSON:
        printing.print_json(summary)
    else:
        console = printing.console()
        for part in describe(summary):
            console.print(part, soft_wrap=isinstance(part, Text))
    if refusal:
        raise refusal
    passed = summary.overall.verdicts.get(TaskVerdict.PASSED, 0)
    if keep and not summary.kept:
        printing.note(f"No task passed, so {keep} was left as it was.")
    if min_passed and passed < min_passed.of(summary.overall.total):
        printing.note(f"--min-passed asks for {min_passed.of(summary.overall.total):,}.")
        raise typer.Exit(Exit.TOO_FEW)


def _read(
    chosen: list[Folder], limit: int | None, variables: dict[str, str], progress: ProgressDisplay
) -> list[CheckedTask]:
    count, tasks = progress.counter("Reading", len(chosen)), []
    for task in prepare_all(chosen, limit, variables):
        tasks.append(task)
        count()
    warnings = (
        (each.name, line) for each in tasks for run in each.variants[:1] for line in run.task.warnings
    )
    for line in shared.grouped("warning", warnings):
        progress.say(line, "yellow")
    return tasks


@contextlib.contextmanager
def _saying_how_to_resume(namespace: str, progress: ProgressDisplay) -> Iterator[None]:
    try:
        yield
    except asyncio.CancelledError:
        progress.say(
            "Detached: the rollouts keep running. The same command, without --fresh, goes on from here."
        )
        progress.say(f"To stop every check: kubectl delete ryb -n {namespace} -l {CHECK_LABEL}")
        raise
