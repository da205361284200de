"""A dataset's table of contents.

It is stored as pages named by their content, and index.json lists them. So a push takes effect in one
write, and finding one task among 20,000 reads one page.
"""

import asyncio
import hashlib
from collections.abc import Iterable
from typing import Any

import msgspec

from rollyard.formats import codec
from rollyard.formats.codec import Message
from rollyard.formats.task import TaskManifest
from rollyard.storage.layout import join
from rollyard.storage.store import Store
from rollyard.tasks.errors import TaskError, Unsupported
from rollyard.util.text import printable

_PAGE_SIZE = 512


class IndexedTask(Message, kw_only=True):
    name: str
    digest: str
    image: str | None = None
    environment_digest: str | None = None
    verifier_image: str | None = None  # both None without a separate verifier environment
    verifier_environment_digest: str | None = None
    separate: bool = False
    has_solution: bool = False
    metadata: dict[str, Any] = {}

    @property
    def lacks_image(self) -> bool:
        return not self.image or bool(self.verifier_environment_digest and not self.verifier_image)


class Broken(Message, kw_only=True):
    name: str
    reason: str
    unsupported: list[str] = []  # the features for which a valid task is refused


class Index(Message, kw_only=True):
    """Both lists are sorted by name."""

    format_version: int = 1
    tasks: list[IndexedTask] = []
    broken: list[Broken] = []


class Head(Message, kw_only=True):
    format_version: int = 1
    pages: list[str]


def entry_of(manifest: TaskManifest) -> IndexedTask:
    grading = manifest.verifier_environment
    return IndexedTask(
        name=manifest.name,
        digest=manifest.digest,
        image=manifest.environment.image,
        environment_digest=manifest.environment.digest,
        verifier_image=grading.image if grading else None,
        verifier_environment_digest=grading.digest if grading else None,
        separate=manifest.separate,
        has_solution=manifest.has_solution,
        metadata=manifest.metadata,
    )


def broken_of(name: str, error: TaskError) -> Broken:
    features = error.features if isinstance(error, Unsupported) else []
    return Broken(name=printable(name), reason=printable(str(error)[:2000]), unsupported=features)


def index_of(rows: Iterable[IndexedTask | Broken]) -> Index:
    ordered = sorted(rows, key=lambda row: row.name)
    return Index(
        tasks=[row for row in ordered if isinstance(row, IndexedTask)],
        broken=[row for row in ordered if isinstance(row, Broken)],
    )


def rows_of(index: Index) -> list[IndexedTask | Broken]:
    return [*index.tasks, *index.broken]


async def read(store: Store, dataset_uri: str, *, only: str | None = None) -> Index | None:
    """None if nothing was pushed there. With `only`, just the page on which that name belongs."""
    head = await _load(store, join(dataset_uri, "index.json"), Head)
    if not isinstance(head, Head) or not head.pages:
        return None
    names = head.pages if only is None else [head.pages[_page_of(only, len(head.pages))]]
    if not all(name.isalnum() for name in names):
        raise TaskError(f"the index of {dataset_uri} is damaged: push the dataset again")
    pages = await asyncio.gather(*(_load(store, _page_uri(dataset_uri, name), Index) for name in names))
    if None in pages:
        raise TaskError(f"a page of the index of {dataset_uri} is missing: push the dataset again")
    return index_of(row for page in pages for row in rows_of(page))


async def names(store: Store, dataset_uri: str) -> set[str]:
    """Empty for a damaged index, which a push repairs."""
    try:
        return {row.name for row in rows_of(await read(store, dataset_uri) or Index())}
    except TaskError:
        return set()


async def write(store: Store, dataset_uri: str, index: Index) -> None:
    rows = rows_of(index)
    groups: list[list[IndexedTask | Broken]] = [
        [] for _ in range(1 << (len(rows) // _PAGE_SIZE).bit_length())
    ]
    for row in rows:
        groups[_page_of(row.name, len(groups))].append(row)
    stored = {uri async for uri in store.list(join(dataset_uri, "index"))}
    head = Head(pages=[])
    for group in groups:
        data = msgspec.json.encode(index_of(group), order="deterministic")
        head.pages.append(hashlib.sha256(data).hexdigest())
        if (uri := _page_uri(dataset_uri, head.pages[-1])) not in stored:
            await store.put(uri, data)
    await store.put(join(dataset_uri, "index.json"), codec.encode(head))


def _page_of(name: str, pages: int) -> int:
    return int.from_bytes(hashlib.sha256(name.encode(errors="replace")).digest()[:4]) % pages


def _page_uri(dataset_uri: str, name: str) -> str:
    return join(dataset_uri, "index", f"{name}.json")


async def _load(store: Store, uri: str, kind: type[Message]) -> Any:
    try:
        return await store.load(uri, kind)
    except codec.FormatError as error:
        raise TaskError(str(error)) from error
