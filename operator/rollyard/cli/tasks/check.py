"""rollyard tasks check"""

import asyncio
import os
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
from rollyard.curate.check.rollouts import CHECK_LABEL, CheckRollouts
from rollyard.curate.check.run import check
from rollyard.curate.check.summary import CheckSummary, group, summarize
from rollyard.curate.check.variants import CheckedTask, prepare
from rollyard.curate.check.verdicts import TaskVerdict
from rollyard.kube.client import Object
from rollyard.storage.layout import join
from rollyard.tasks import datasets
from rollyard.tasks.datasets import selection
from rollyard.tasks.folders import Folder


def command(
    tasks: Annotated[list[str], typer.Argument(metavar="DIR...", help="A folder of tasks, or task folders.")],
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY", help="Break the rates down by a metadata key. Repeatable."),
    ] = None,
    keep: Annotated[
        str | None, typer.Option(metavar="URI", help="Make this dataset hold exactly the tasks that passed.")
    ] = None,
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
            template, agent_timeout=agent_timeout, require_files=require_file, isolation=name or None
        )
        for name in (isolation or "").strip(",").split(",")
    }
    chosen = sources.find_folders(tasks, launch.selection(include, exclude, None))
    source = os.pathsep.join(sorted(str(Path(path).resolve()) for path in tasks))

    async def run() -> CheckSummary:
        with ProgressDisplay() as progress:
            subjects = _read(chosen, limit, shared.variables(env), progress)
            for key in by or []:
                group(subjects, key)
            async with Client(namespace, context) as client:
                view = BenchmarkView(progress, brief=True)
                runs = CheckRollouts(client, source, parallelism or PARALLELISM, fresh, view.update)
                return await _check(runs, subjects, settings, by or [], keep and keep.rstrip("/"), progress)

    summary = run_command(run())
    if output == options.Format.JSON:
        printing.print_json(summary)
    else:
        console = printing.console()
        for part in describe(summary):
            console.print(part, soft_wrap=isinstance(part, Text))
    passed = summary.overall.verdicts.get(TaskVerdict.PASSED, 0)
    if keep and not passed:
        printing.note(f"No task passed, so {keep} was left as it was.")
    if min_passed and passed < min_passed.of(summary.overall.total):
        printing.note(f"--min-passed asks for {min_passed.of(summary.overall.total):,}.")
        raise typer.Exit(Exit.TOO_FEW)


def _read(
    chosen: list[Folder], limit: int | None, variables: dict[str, str], progress: ProgressDisplay
) -> list[CheckedTask]:
    count, subjects = progress.counter("Reading", len(chosen)), []
    read = (prepare(folder, variables) for folder in chosen)
    for task in selection.up_to_limit(read, limit, lambda task: task.can_run):
        subjects.append(task)
        count()
    warnings = (
        (each.name, line) for each in subjects for run in each.variants[:1] for line in run.task.warnings
    )
    for line in shared.grouped("warning", warnings):
        progress.say(line, "yellow")
    return subjects


async def _check(
    runs: CheckRollouts,
    subjects: list[CheckedTask],
    settings: dict[str, Object],
    by: list[str],
    keep: str | None,
    progress: ProgressDisplay,
) -> CheckSummary:
    client = runs.client
    if keep:  # a bad URI should not come to light only after every pod has run
        await client.connection.store_for(keep).exists(join(keep, "index.json"))
    try:
        trials = await check(runs, subjects, settings)
    except asyncio.CancelledError:
        progress.say(
            "Detached: the rollouts keep running. The same command, without --fresh, goes on from here."
        )
        progress.say(
            f"To stop every check: kubectl delete ryb -n {client.connection.namespace} -l {CHECK_LABEL}"
        )
        raise
    summary = summarize(subjects, trials, by)
    summary.rollouts_started, summary.rollouts_reused = runs.started, runs.reused
    first = next(iter(trials.values()))
    variants = [first[row.name].variant for row in summary.tasks if row.verdict == TaskVerdict.PASSED]
    if keep and variants:
        passed = [variant.task for variant in variants if variant]
        store, count = client.connection.store_for(keep), progress.counter("Pushing", len(variants))
        await datasets.push(
            store, keep, passed, retry_for=client.connection.retry_for, on_task=lambda _: count()
        )
        summary.kept = keep
    return summary
