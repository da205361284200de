"""Pushes tasks to a dataset."""

import asyncio
import io
import tempfile
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from rollyard.formats import codec
from rollyard.storage.layout import join
from rollyard.storage.store import Store, through_outage
from rollyard.tasks import bundles, folders
from rollyard.tasks import tree as trees
from rollyard.tasks.datasets import changes, index
from rollyard.tasks.datasets.changes import DatasetChange, PushPolicy
from rollyard.tasks.datasets.contexts import ContextWriter
from rollyard.tasks.datasets.index import Broken, IndexedTask
from rollyard.tasks.datasets.read import bundle_uri, manifest_uri
from rollyard.tasks.errors import TaskError
from rollyard.tasks.folders import Folder
from rollyard.tasks.task import Task
from rollyard.util.concurrency import for_each
from rollyard.util.disk_map import DiskMap

_IN_MEMORY_BYTES = 4 << 20


@dataclass(frozen=True)
class Pushed:
    """One task's turn in a push."""

    row: IndexedTask | Broken
    uploaded: bool  # False if the store had this version already
    warnings: list[str]


async def push(
    store: Store,
    dataset_uri: str,
    tasks: Path | Iterable[Folder | Task | Broken],
    *,
    variables: Mapping[str, str] | None = None,
    policy: PushPolicy | None = None,
    concurrency: int = 16,
    retry_for: float = 0,
    on_task: Callable[[Pushed], None] = lambda _: None,
) -> DatasetChange:
    """Makes the dataset name these tasks. `policy` says what becomes of the ones that it names already.

    Only new versions are uploaded, and the index is written last: a push that dies changes nothing, and the
    next one goes on from where it stopped. Each step waits out an outage for `retry_for` seconds.
    """
    rows: DiskMap[IndexedTask | Broken] = DiskMap()
    stored: DiskMap[None] = DiskMap()  # the manifests' URIs
    contexts = ContextWriter(store, dataset_uri)

    async def list_manifests() -> None:
        async for uri in store.list(join(dataset_uri, "manifests")):
            stored[uri] = None

    async def send(given: Folder | Task | Broken) -> Pushed:
        task = (
            await asyncio.to_thread(read_or_refuse, given, variables) if isinstance(given, Folder) else given
        )
        if isinstance(task, Broken):
            return Pushed(task, False, [])
        is_new = manifest_uri(dataset_uri, task.manifest.digest) not in stored
        for recipe in task.recipes:
            await through_outage(partial(contexts.add, recipe), retry_for)
        try:
            if is_new:
                await through_outage(lambda: upload(store, dataset_uri, task), retry_for)
        except TaskError as error:
            if given is task:  # the caller has counted on this very version
                raise
            return Pushed(index.broken_of(task.manifest.name, error), False, [])
        return Pushed(index.entry_of(task.manifest), is_new, task.warnings)

    async def add(given: Folder | Task | Broken) -> None:
        done = await send(given)
        if rows.setdefault(done.row.name, done.row) != done.row:
            raise TaskError(f"two different tasks are named {done.row.name!r}: rename one")
        on_task(done)

    await through_outage(lambda: store.check_conditional_writes(join(dataset_uri, index.COMMITS)), retry_for)
    await through_outage(list_manifests, retry_for)
    await for_each(add, folders.find(tasks) if isinstance(tasks, Path) else tasks, concurrency)
    return await through_outage(lambda: _commit(store, dataset_uri, rows, policy or PushPolicy()), retry_for)


async def _commit(store: Store, dataset_uri: str, rows: changes.Rows, policy: PushPolicy) -> DatasetChange:
    """Starts again from each push that gets in first. One always wins, so all end."""
    while True:
        head = await index.latest(store, dataset_uri)
        earlier: DiskMap[IndexedTask | Broken] = DiskMap()
        try:
            async for page in index.pages_at(store, dataset_uri, head):
                earlier.update((row.name, row) for row in index.rows_of(page))
        except TaskError:
            if policy.merge or not policy.overwrite:
                raise
            earlier = DiskMap()
        change = changes.apply(earlier, rows, policy)
        unchanged = earlier and change.rows.items() == earlier.items()
        if unchanged or await index.commit(store, dataset_uri, change.rows, after=head):
            return change


def read_or_refuse(folder: Folder, variables: Mapping[str, str] | None) -> Task | Broken:
    """The task, or the row of the index that says why it cannot run."""
    try:
        return folders.read(folder, variables)
    except TaskError as error:
        return index.broken_of(folder.name, error)


async def upload(store: Store, dataset_uri: str, task: Task) -> None:
    """The bundle goes first, so a manifest in the store proves that its bundle is there."""
    uri = bundle_uri(dataset_uri, task.manifest.digest)
    if sum(entry.size for entry in task.bundle.values()) <= _IN_MEMORY_BYTES:
        buffer = io.BytesIO()
        await asyncio.to_thread(_pack, task, buffer)
        await store.put(uri, buffer.getvalue())
    else:
        with tempfile.TemporaryDirectory(prefix="rollyard-") as scratch:
            path = Path(scratch, "bundle.tar.gz")
            with path.open("wb") as sink:
                await asyncio.to_thread(_pack, task, sink)
            await store.put(uri, path)
    await store.put(manifest_uri(dataset_uri, task.manifest.digest), codec.encode(task.manifest))


def _pack(task: Task, sink: io.BytesIO | io.BufferedWriter) -> None:
    with folders.file_errors():
        bundles.pack(task.bundle, sink)
        if trees.digest(task.bundle) != task.manifest.digest:
            raise TaskError("its files changed while it was being pushed: push it again")
