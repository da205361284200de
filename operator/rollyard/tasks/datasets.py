"""Tasks in object storage.

    index.json, index/   which version each name has now
    manifests/HEX.json   one version of one task, never changed or removed
    bundles/HEX.tar.gz   its files

No key holds a task's name, so any name is safe.
"""

import asyncio
import difflib
import io
import re
import tempfile
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from rollyard.formats import codec
from rollyard.formats.task import TaskManifest
from rollyard.storage.layout import join
from rollyard.storage.store import Store
from rollyard.tasks import bundles, folders, index
from rollyard.tasks import tree as trees
from rollyard.tasks.errors import TaskError
from rollyard.tasks.folders import Folder
from rollyard.tasks.index import Broken, Entry, Index
from rollyard.tasks.task import Task

__all__ = ["Broken", "Entry", "Index", "Pushed", "bundle_uri", "push", "read_index", "resolve", "upload"]

_IN_MEMORY_BYTES = 4 << 20
_SUGGEST_AMONG = 1000  # comparing names is slow, and the operator waits for it


@dataclass(frozen=True)
class Pushed:
    """One task's turn in a push."""

    row: Entry | Broken
    uploaded: bool  # False if the store had this version already
    warnings: list[str]


def bundle_uri(dataset_uri: str, digest: str) -> str:
    return join(dataset_uri, "bundles", f"{_hex(digest)}.tar.gz")


def manifest_uri(dataset_uri: str, digest: str) -> str:
    return join(dataset_uri, "manifests", f"{_hex(digest)}.json")


async def read_index(store: Store, dataset_uri: str) -> Index:
    return _require(await index.read(store, dataset_uri), dataset_uri)


async def resolve(store: Store, dataset_uri: str, name: str, digest: str | None = None) -> TaskManifest:
    """The task's current version, or with `digest` any that was ever pushed."""
    digest = digest or await _current(store, dataset_uri, name)
    try:
        manifest = await store.load(manifest_uri(dataset_uri, digest), TaskManifest)
    except codec.FormatError as error:
        raise TaskError(str(error)) from error
    if manifest is None:
        raise TaskError(
            f"{dataset_uri} has no version {digest} of task {name!r}: check the digest, or push it"
        )
    if manifest.name != name:
        raise TaskError(f"{digest} is a version of task {manifest.name!r}, not of {name!r}")
    return manifest


async def push(
    store: Store,
    dataset_uri: str,
    tasks: Path | Iterable[Folder],
    *,
    variables: Mapping[str, str] | None = None,
    merge: bool = False,
    concurrency: int = 16,
    on_task: Callable[[Pushed], None] | None = None,
) -> Index:
    """Makes the dataset name exactly these tasks or, with `merge`, these and the ones it names already.

    Only new versions are uploaded, and the index is written last: a push that dies changes nothing, and the
    next one goes on from where it stopped.
    """
    pending = iter(folders.find(tasks) if isinstance(tasks, Path) else tasks)
    stored = {uri async for uri in store.list(join(dataset_uri, "manifests"))}
    rows: dict[str, Entry | Broken] = {}

    async def work() -> None:
        for folder in pending:
            try:
                task = await asyncio.to_thread(folders.read, folder, variables)
                is_new = manifest_uri(dataset_uri, task.manifest.digest) not in stored
                if is_new:
                    await upload(store, dataset_uri, task)
                done = Pushed(index.entry_of(task.manifest), is_new, task.warnings)
            except TaskError as error:
                done = Pushed(index.broken_of(folder.name, error), False, [])
            if rows.setdefault(done.row.name, done.row) != done.row:
                raise TaskError(f"two different tasks are named {done.row.name!r}: rename one")
            if on_task:
                on_task(done)

    workers = [asyncio.create_task(work()) for _ in range(concurrency)]
    try:
        await asyncio.gather(*workers)
    finally:
        for worker in workers:
            worker.cancel()
        await asyncio.wait(workers)
    if merge and (earlier := await index.read(store, dataset_uri)):
        rows = {row.name: row for row in index.rows_of(earlier)} | rows
    result = index.index_of(rows.values())
    await index.write(store, dataset_uri, result)
    return result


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


async def _current(store: Store, dataset_uri: str, name: str) -> str:
    page = _require(await index.read(store, dataset_uri, only=name), dataset_uri)
    row = next((row for row in index.rows_of(page) if row.name == name), None)
    if isinstance(row, Entry):
        return row.digest
    if row:
        raise TaskError(f"task {name!r} of {dataset_uri} cannot run: {row.reason}")
    names = [row.name for row in index.rows_of(await read_index(store, dataset_uri))]
    near = [each for each in names if each.endswith(f"/{name}") or name.endswith(f"/{each}")]
    near = near or difflib.get_close_matches(name, names[:_SUGGEST_AMONG], n=1)
    hint = f"did you mean {near[0]!r}?" if near else "`rollyard tasks list` shows the names"
    raise TaskError(f"{dataset_uri} has no task {name!r}: {hint}")


def _require(found: Index | None, dataset_uri: str) -> Index:
    if found is None:
        raise TaskError(f"there is no dataset at {dataset_uri}: write one with `rollyard tasks push`")
    return found


def _hex(digest: str) -> str:
    if not re.fullmatch(r"sha256:[0-9a-f]{64}", digest):
        raise TaskError(f"{digest[:100]!r} is not a task digest: it is sha256: and 64 hex digits")
    return digest.removeprefix("sha256:")
