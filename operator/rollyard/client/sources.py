"""Turns task folders into a dataset that a Benchmark can name.

The dataset's URI is a hash of its tasks. So pushing them again costs one read, two runs never overwrite each
other's tasks, and a task that was edited makes a different spec, which cannot reattach by mistake.
"""

import asyncio
import contextlib
import hashlib
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from rollyard.api.benchmark import Select
from rollyard.client.connection import Connection
from rollyard.client.patience import Patience
from rollyard.storage.layout import join
from rollyard.storage.store import Store
from rollyard.tasks import datasets, folders, index, templates
from rollyard.tasks.errors import TaskError
from rollyard.tasks.folders import Folder
from rollyard.tasks.index import Broken, Index
from rollyard.tasks.task import Task
from rollyard.util.concurrency import prefetched

Location = str | os.PathLike[str]

_UPLOADS_AT_ONCE = 16
_READS_AT_ONCE = 2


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
    select = select or Select()
    chosen = [
        found[name]
        for name in dict.fromkeys(select.names or sorted(found))
        if name in found
        and any(fnmatchcase(name, pattern) for pattern in select.include or ["*"])
        and not any(fnmatchcase(name, pattern) for pattern in select.exclude or [])
    ]
    if not chosen:
        raise TaskError(f"no task was selected; there are {len(found)}, such as {', '.join(list(found)[:3])}")
    return chosen


async def read_tasks(
    chosen: Iterable[Folder], *, limit: int | None = None, variables: dict[str, str] | None = None
) -> TaskSet:
    if variables is None:
        variables = templates.from_client(os.environ, ())

    async def read(folder: Folder) -> Task | Broken:
        try:
            return await asyncio.to_thread(folders.read, folder, variables)
        except TaskError as error:
            return index.broken_of(folder.name, error)

    found, runnable = TaskSet(), 0
    async with contextlib.aclosing(prefetched(read, chosen, _READS_AT_ONCE)) as rows:
        async for row in rows:
            if isinstance(row, Broken):
                found.broken.append(row)
                continue
            found.tasks.append(row)
            runnable += not index.entry_of(row.manifest).lacks_image
            if runnable == limit:
                break
    return found


async def push(
    connection: Connection, tasks: TaskSet, patience: Patience, uploaded: Callable[[], None] | None = None
) -> str:
    """Returns the dataset's URI."""
    rows = tasks.index
    names = [*(entry.digest for entry in rows.tasks), *(entry.name for entry in rows.broken)]
    uri = connection.dataset_uri(f"runs/{hashlib.sha256(chr(0).join(names).encode()).hexdigest()[:24]}")
    if not await patience(lambda: index.read(connection.store, uri, only="")):
        await publish(connection.store, uri, tasks, patience, uploaded)
    return uri


async def publish(
    store: Store, uri: str, tasks: TaskSet, patience: Patience, uploaded: Callable[[], None] | None = None
) -> None:
    """The index goes last, so a push that dies changes nothing, and the next goes on from there."""

    async def list_manifests() -> set[str]:
        return {manifest async for manifest in store.list(join(uri, "manifests"))}

    async def upload(task: Task) -> None:
        if datasets.manifest_uri(uri, task.manifest.digest) not in stored:
            await patience(lambda: datasets.upload(store, uri, task))

    stored = await patience(list_manifests)
    async for _ in prefetched(upload, tasks.tasks, _UPLOADS_AT_ONCE):
        if uploaded:
            uploaded()
    await patience(lambda: index.write(store, uri, tasks.index))


def as_list(tasks: Location | Sequence[Location]) -> Sequence[Location]:
    return [tasks] if isinstance(tasks, str | os.PathLike) else tasks


def dataset_of(tasks: Location | Sequence[Location]) -> str | None:
    """The URI, if that is what was given."""
    first, *others = as_list(tasks) or [""]
    return first.rstrip("/") if isinstance(first, str) and "://" in first and not others else None
