"""From what `run` is given as TASKS to the fields of a Benchmark that say which tasks it runs."""

import tempfile
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import typer

from rollyard.api.benchmark import Select
from rollyard.cli import printing
from rollyard.cli.progress import ProgressDisplay
from rollyard.cli.tasks import shared
from rollyard.client import remote, sources
from rollyard.client.connection import Connection
from rollyard.helpers.git import is_commit
from rollyard.kube.client import Object
from rollyard.tasks.datasets.selection import check_variables
from rollyard.tasks.errors import TaskError
from rollyard.tasks.folders import Folder
from rollyard.util.text import counted, listed

_NOTES = 5
_COMMITS_IN_A_TAG = 20


@dataclass(frozen=True)
class TaskRequest:
    """The command line's words about tasks."""

    given: list[str]
    select: Select
    variables: dict[str, str] = field(default_factory=dict)
    registry: str | None = None
    git_secret: str | None = None
    at_run_time: frozenset[str] = frozenset()  # the variables that each Rollout is given


@dataclass(frozen=True)
class ChosenTasks:
    """`dataset` or `git`, and `select`."""

    fields: Object
    hint: str  # for the Benchmark's name
    tags: dict[str, str] = field(default_factory=dict)  # by which each result says what it was pinned to
    variables: list[Object] = field(default_factory=list)  # those of --env, if no push has stored them


async def choose(connection: Connection, request: TaskRequest) -> ChosenTasks:
    """Fetches and pushes whatever the cluster cannot get by itself."""
    first, select = request.given[0], request.select
    with ProgressDisplay() as progress:
        if len(request.given) == 1 and (found := await remote.find(first, request.registry)):
            return await _remote(connection, found, request, progress)
        if request.registry or request.git_secret:
            raise typer.BadParameter("--registry goes with one NAME, and --git-secret with that or a git+URL")
        uri = stored = sources.dataset_of(request.given)
        if not uri:
            chosen = sources.find_folders(request.given, select)
            uri = await _push(
                connection, chosen, request, progress, first if len(request.given) == 1 else "DIR"
            )
    return ChosenTasks(
        {"dataset": {"uri": uri}, "select": select.dump() or None},
        Path(first).absolute().name,
        variables=[{"name": name, "value": value} for name, value in request.variables.items() if stored],
    )


async def _remote(
    connection: Connection, tasks: remote.RemoteTasks, request: TaskRequest, progress: ProgressDisplay
) -> ChosenTasks:
    for warning in tasks.warnings:
        progress.say(warning, "yellow")
    progress.show(f"Fetching {tasks.label or tasks.hint}")
    select = request.select.dump()
    git = None if request.variables else await remote.for_cluster(tasks, request.git_secret)
    if git:
        source: Object = {"git": git.dump()}
        commits = [git.ref] if git.ref and is_commit(git.ref) else []
        if names := tasks.repositories[0].tasks:
            select["names"] = list(names)
        if not commits:
            progress.say(f"This machine cannot read {git.url}, so the cluster will choose the commit")
    else:
        with tempfile.TemporaryDirectory(prefix="rollyard-") as work:
            found, origins = await remote.check_out(tasks, Path(work))
            uri = await _push(connection, sources.choose(found, request.select), request, progress, "CLONE")
        source = {"dataset": {"uri": uri} | ({"origin": origins[0].dump()} if len(origins) == 1 else {})}
        commits = list(dict.fromkeys(origin.commit for origin in origins))
    if commits:
        progress.say(f"{tasks.label or tasks.hint} is at commit {listed([each[:12] for each in commits])}")
    tags = {"dataset": tasks.label, "commit": listed(commits, _COMMITS_IN_A_TAG)}
    return ChosenTasks(source | {"select": select or None}, tasks.hint, {k: v for k, v in tags.items() if v})


async def _push(
    connection: Connection, chosen: list[Folder], request: TaskRequest, progress: ProgressDisplay, where: str
) -> str:
    progress.show(f"Reading {counted(len(chosen), 'task')}")
    builds = bool(connection.tenant.builds)
    found = await sources.read_tasks(
        chosen, limit=request.select.limit, variables=request.variables, builds=builds
    )
    warnings = [(task.manifest.name, warning) for task in found.tasks for warning in task.warnings]
    for line in islice(shared.grouped("warning", warnings), _NOTES):
        progress.say(line, "yellow")
    faults = list(islice(shared.grouped("cannot run", [(t.name, t.reason) for t in found.broken]), _NOTES))
    if lacking := [entry.name for entry in found.index.tasks if entry.lacks_image and not builds]:
        faults.append(shared.lacking_images(lacking, where))
    if len(lacking) == len(found.tasks):
        raise TaskError(printing.plain("; ".join(faults)))
    check_variables(found.index.tasks, request.at_run_time)
    for fault in faults:
        progress.say(fault, "yellow")
    return await sources.push(
        connection, found, connection.retry_for, progress.counter("Pushing", len(found.tasks))
    )
