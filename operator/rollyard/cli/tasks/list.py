"""rollyard tasks list"""

from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import Annotated

import typer

from rollyard.cli import options, printing
from rollyard.cli.exits import Exit
from rollyard.cli.options import Format
from rollyard.cli.progress import ProgressDisplay
from rollyard.cli.tasks import shared
from rollyard.tasks import folders, listing
from rollyard.tasks.listing import ListedTask, Readiness
from rollyard.util.disk_map import DiskMap
from rollyard.util.text import counted


def command(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="A task, or a folder with tasks at any depth.")
    ],
    env: shared.Env = None,
    strict: shared.Strict = False,
    output: options.Output = Format.TEXT,
) -> None:
    """List the tasks in a folder, and what keeps any from running. It needs no cluster."""
    variables = shared.variables(env)
    listed: DiskMap[ListedTask] = DiskMap()
    with ProgressDisplay() as progress:
        for count, each in enumerate(folders.find(folder), 1):
            listed[f"{count:012}"] = listing.describe(each, variables)
            progress.show(f"read {counted(count, 'task')}")
    tasks = listed.values()
    counts = Counter(task.status for task in tasks)
    if output == Format.JSON:
        totals = {status.value: counts[status] for status in Readiness}
        printing.print_json_with("tasks", tasks, {"counts": totals})
    else:
        _print(tasks, counts, folder)
    if strict and counts[Readiness.READY] < len(tasks):
        raise typer.Exit(Exit.ERROR)


def _print(tasks: Collection[ListedTask], counts: Counter[Readiness], folder: Path) -> None:
    width = min(80, max(len("NAME"), max(len(task.name) for task in tasks)))
    print(f"{'NAME':{width}}  {'STATUS':11}  SOLUTION  IMAGE OR REASON")
    for task in tasks:
        solution = "-" if task.reason else "yes" if task.has_solution else "no"
        detail = task.reason or task.image or f"to build: {task.environment_digest}"
        detail += f", and {counted(len(task.unbuilt_services), 'service')} to build" * bool(
            task.unbuilt_services
        )
        detail += f"; needs {', '.join(task.needs)}" * bool(task.needs)
        print(printing.plain(f"{task.name:{width}}  {task.status:11}  {solution:8}  {detail}"), flush=True)
    for line in shared.grouped("warning", ((task.name, each) for task in tasks for each in task.warnings)):
        printing.note(line)
    if lacking := [task.name for task in tasks if task.status == Readiness.NEEDS_IMAGE]:
        printing.note(shared.lacking_images(lacking, folder))
    parts = ", ".join(f"{counts[status]:,} {status}" for status in Readiness if counts[status])
    printing.note(f"{counted(len(tasks), 'task')}: {parts}")
