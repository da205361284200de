"""Turns task folders into a dataset that a Benchmark can name.

The dataset's URI is a hash of its tasks. So pushing them again costs one read, two runs never overwrite each
other's tasks, and a task that was edited makes a different spec, which cannot reattach by mistake.
"""

import asyncio
import hashlib
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from rollyard.api.benchmark import Select
from rollyard.client.connection import Connection
from rollyard.storage.store import through_outage
from rollyard.tasks import datasets, folders
from rollyard.tasks.datasets import index, selection
from rollyard.tasks.datasets.index import Broken, Index
from rollyard.tasks.datasets.write import read_or_refuse
from rollyard.tasks.errors import TaskError
from rollyard.tasks.folders import Folder
from rollyard.tasks.task import Task

Location = str | os.PathLike[str]


@dataclass
class TaskSet:
    tasks: list[Task] = field(default_factory=list)
    broken: list[Broken] = field(default_factory=list)

    @property
    def index(self) -> Index:
        return index.index_of([*(index.entry_of(task.manifest) for task in self.tasks), *self.broken])


def find_folders(paths: Iterable[Location], select: Select | None = None) -> list[Folder]:
    """Applies all of `select` but its limit, which counts the tasks that turn out to be runnable."""
    found: dict[str, Folder] = {}
    for path in paths:
        if "://" in os.fspath(path):
            raise TaskError(f"{path} is a URI: give task folders, or one dataset URI alone")
        for folder in folders.find(Path(path)):
            if (first := found.setdefault(folder.name, folder)).path.resolve() != folder.path.resolve():
                raise TaskError(
                    f"{first.path} and {folder.path} are both named {folder.name!r}: give a folder above both"
                )
    if not found:
        raise TaskError("the list of tasks is empty")
    return choose(found.values(), select or Select())


def choose(tasks: Iterable[Folder], select: Select) -> list[Folder]:
    """Those that pass `select`, whatever its limit. It is an error to choose none."""
    found = {folder.name: folder for folder in tasks}
    chosen = [found[name] for name in dict.fromkeys(selection.matching(found, select)) if name in found]
    if not chosen:
        raise TaskError(f"no task was selected; there are {len(found)}, such as {', '.join(list(found)[:3])}")
    return chosen


async def read_tasks(
    chosen: Iterable[Folder],
    *,
    limit: int | None = None,
    variables: Mapping[str, str] | None = None,
    builds: bool = False,
) -> TaskSet:
    """Reads folders until `limit` of them can run. Their templates get `variables` and nothing else.

    With `builds`, one without an image can run too.
    """
    read = (read_or_refuse(folder, variables) for folder in chosen)
    rows = selection.up_to_limit(read, limit, lambda task: can_run(task, builds))
    found = TaskSet()
    while row := await asyncio.to_thread(next, rows, None):
        if isinstance(row, Broken):
            found.broken.append(row)
        else:
            found.tasks.append(row)
    return found


def can_run(task: Task | Broken, builds: bool = False) -> bool:
    """Whether a task counts towards a selection's limit."""
    return isinstance(task, Task) and (builds or not index.entry_of(task.manifest).lacks_image)


async def push(
    connection: Connection, tasks: TaskSet, retry_for: float, uploaded: Callable[[], None] = lambda: None
) -> str:
    """Stores the tasks unless they are there, and returns the dataset's URI."""
    rows, store = tasks.index, connection.store
    names = [*(entry.digest for entry in rows.tasks), *(entry.name for entry in rows.broken)]
    names += [f"{recipe.seconds:g}" for task in tasks.tasks for recipe in task.recipes]  # in no digest
    uri = connection.dataset_uri(f"runs/{hashlib.sha256(chr(0).join(names).encode()).hexdigest()[:24]}")
    if not await through_outage(lambda: index.read(store, uri, only=""), retry_for):
        given: list[Task | Broken] = [*tasks.tasks, *tasks.broken]
        await datasets.push(store, uri, given, retry_for=retry_for, on_task=lambda _: uploaded())
    return uri


def repeated_names(tasks: Sequence[Location]) -> list[str] | None:
    """Each task's name as often as its folder is listed, or None if no folder is listed twice."""
    if len({Path(path).resolve() for path in tasks}) == len(tasks):
        return None
    return sorted(folder.name for path in tasks for folder in folders.find(Path(path)))


def as_list(tasks: Location | Sequence[Location]) -> Sequence[Location]:
    return [tasks] if isinstance(tasks, str | os.PathLike) else tasks


def dataset_of(tasks: Location | Sequence[Location]) -> str | None:
    """The URI, if that is what was given."""
    first, *others = as_list(tasks) or [""]
    return first.rstrip("/") if isinstance(first, str) and "://" in first and not others else None
