"""Which stored runs are old and no longer needed, and their deletion."""

import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime

from rollyard.api import names
from rollyard.client.connection import Connection
from rollyard.formats.benchmark import PLAN, BenchmarkPlan
from rollyard.formats.codec import FormatError
from rollyard.kube.client import BENCHMARKS, ROLLOUTS, Object
from rollyard.storage import layout
from rollyard.storage.store import Store
from rollyard.util.concurrency import for_each

_RUN_FOLDER = re.compile(r".+-[0-9a-f]{8}")
_AT_ONCE = 16
_RECHECK_SECONDS = 5

InUse = Mapping[str, str]  # by a run's folder, who refers to it


@dataclass
class RunFolder:
    """One run's folder."""

    uri: str
    files: int = 0
    bytes: int = 0
    modified: datetime | None = None  # of its newest file
    source: str | None = None  # the run that it is a regrade of
    unreadable: bool = False  # its plan is damaged or of a later release, so it may be a regrade of any run
    kept_for: str | None = None


async def live_references(connection: Connection) -> dict[str, str]:
    """The folders that the namespace's Benchmarks and Rollouts write to or read from, in any phase."""
    found: dict[str, str] = {}
    root, namespace = connection.tenant.store.url, connection.namespace
    for kind, word in ((BENCHMARKS, "benchmark"), (ROLLOUTS, "rollout")):
        async for item in connection.kube.list(kind, namespace):
            for uri in _references(root, namespace, word, item):
                found.setdefault(uri, f"{word}/{item['metadata']['name']}")
    return found


def _references(root: str, namespace: str, word: str, item: Object) -> Iterable[str]:
    """A run's own folder follows from its uid before any status names it."""
    metadata = item["metadata"]
    own = layout.benchmark_folder if word == "benchmark" else layout.rollout_folder
    yield own(root, namespace, metadata["name"], metadata["uid"])
    control = metadata.get("annotations", {}).get(names.CONTROL_ANNOTATION)
    for uri in _strings([item.get("spec"), (item.get("status") or {}).get("artifacts"), control]):
        for kind in ("benchmarks", "rollouts"):
            if uri.startswith(shelf := layout.join(root, kind, namespace, "")):
                yield shelf + uri.removeprefix(shelf).partition("/")[0]


def _strings(value: object) -> Iterable[str]:
    """Every text in a spec, so that whichever field names a run keeps it."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _strings(each)


async def survey(
    store: Store, root: str, namespace: str, progress: Callable[[int, int], None] = lambda *_: None
) -> list[RunFolder]:
    """Every run of a namespace. A folder whose name the operator would not give is not one."""
    folders = [
        RunFolder(layout.join(shelf, name))
        for shelf in (layout.join(root, kind, namespace) for kind in ("benchmarks", "rollouts"))
        for name in sorted(await store.folders(shelf))
        if _RUN_FOLDER.fullmatch(name)
    ]
    done = 0

    async def look(folder: RunFolder) -> None:
        nonlocal done
        async for each in store.objects(folder.uri):
            folder.files, folder.bytes = folder.files + 1, folder.bytes + each.size
            folder.modified = max(each.modified, folder.modified or each.modified)
            if each.uri == layout.join(folder.uri, PLAN):
                await _read_source(store, folder)
        done += 1
        progress(done, len(folders))

    await for_each(look, folders, _AT_ONCE)
    return [folder for folder in folders if folder.files]


async def _read_source(store: Store, folder: RunFolder) -> None:
    try:
        plan = await store.load(layout.join(folder.uri, PLAN), BenchmarkPlan)
    except FormatError:
        folder.unreadable = True
    else:
        folder.source = plan.regrade_of if plan else None


def old_folders(folders: list[RunFolder], in_use: InUse, before: datetime) -> list[RunFolder]:
    """Those last written before a time, each with `kept_for` set if it must stay all the same.

    What a regrade that stays was made from stays too, and so on down a chain of regrades.
    """
    old = {folder.uri: folder for folder in folders if folder.modified and folder.modified < before}
    for folder in old.values():
        if folder.uri in in_use:
            folder.kept_for = f"{in_use[folder.uri]} refers to it"
    staying = [folder for folder in folders if folder.uri not in old or folder.kept_for]
    for folder in staying:  # it grows
        name = folder.uri.rpartition("/")[2]
        why = (
            f"the unreadable plan of {name} may name it"
            if folder.unreadable
            else f"{name} is a regrade of it"
        )
        shelf = folder.uri.removesuffix(name)
        needed = [uri for uri in old if uri.startswith(shelf)] if folder.unreadable else [folder.source or ""]
        for source in (old[uri] for uri in needed if uri in old and not old[uri].kept_for):
            source.kept_for = why
            staying.append(source)
    return list(old.values())


async def delete_old(
    store: Store, folders: list[RunFolder], before: datetime, live: Callable[[], Awaitable[InUse]]
) -> AsyncIterator[RunFolder]:
    """Yields each folder once it is gone. It keeps asking what is live, as a regrade may start meanwhile."""
    due = time.monotonic()
    for folder in [
        each for each in folders if each.modified and each.modified < before and not each.kept_for
    ]:
        if time.monotonic() >= due:
            old_folders(folders, await live(), before)
            due = time.monotonic() + _RECHECK_SECONDS
        if not folder.kept_for:
            await _delete(store, folder.uri)
            yield folder


async def _delete(store: Store, folder: str) -> None:
    """What makes it a run goes first, so that a deletion that is cut short leaves no partial score."""
    for name in (PLAN, layout.RESULT):
        await store.delete(layout.join(folder, name))
    await for_each(store.delete, [uri async for uri in store.list(folder)], _AT_ONCE)
