"""A dataset's table of contents.

It is stored as pages named by their content, and index.json lists them. So a push takes effect in one
write, and finding one task among 20,000 reads one page.

That write is a commit: a new list of pages, created only if absent under a name made from the list before it.
Of two pushes at once one commit wins, and the other push starts again from it. index.json is a copy of a
recent commit, from which a reader follows the chain to its end.
"""

import contextlib
import hashlib
import secrets
from collections.abc import AsyncIterator, Iterable, Mapping
from typing import Any, TypeVar

import msgspec

from rollyard.formats import codec
from rollyard.formats.codec import Message
from rollyard.formats.task import TaskManifest
from rollyard.storage.layout import join
from rollyard.storage.store import Store, StoreRefused
from rollyard.tasks.errors import TaskError, Unsupported
from rollyard.util.concurrency import prefetched
from rollyard.util.text import printable

T = TypeVar("T")

COMMITS = "commits"
_HEAD = "index.json"
_PAGE_SIZE = 512
_PAGES_AT_ONCE = 8
_REPAIR = "push it again with --overwrite"


class IndexedTask(Message, kw_only=True):
    """The current version of a task."""

    name: str
    digest: str
    image: str | None = None
    environment_digest: str | None = None
    verifier_image: str | None = None  # both None without a separate verifier environment
    verifier_environment_digest: str | None = None
    unbuilt_services: list[str] = []  # the digests of the services that have no image
    needs: list[str] = []  # the variables that a Rollout must give
    optional_variables: list[str] = []
    separate: bool = False
    has_solution: bool = False
    metadata: dict[str, Any] = {}
    origin: str | None = None  # a hash of the path of the folder that it was pushed from

    @property
    def lacks_image(self) -> bool:
        unbuilt_verifier = self.verifier_environment_digest and not self.verifier_image
        return not self.image or bool(unbuilt_verifier or self.unbuilt_services)


class Broken(Message, kw_only=True):
    """A task that was refused."""

    name: str
    reason: str
    unsupported: list[str] = []  # the features for which a valid task is refused


class Index(Message, kw_only=True):
    """Both lists are sorted by name."""

    format_version: int = 1
    tasks: list[IndexedTask] = []
    broken: list[Broken] = []


class IndexHead(Message, kw_only=True):
    """index.json, and each commit."""

    format_version: int = 1
    pages: list[str]
    nonce: str = ""  # no two commits are alike, so the chain has no circle


def entry_of(manifest: TaskManifest) -> IndexedTask:
    """A task's row."""
    grading = manifest.verifier_environment
    return IndexedTask(
        name=manifest.name,
        digest=manifest.digest,
        image=manifest.environment.image,
        environment_digest=manifest.environment.digest,
        verifier_image=grading.image if grading else None,
        verifier_environment_digest=grading.digest if grading else None,
        unbuilt_services=[
            each.environment.digest or "" for each in manifest.services if not each.environment.image
        ],
        needs=[each.name for each in manifest.variables if each.required],
        optional_variables=[each.name for each in manifest.variables if not each.required],
        separate=manifest.separate,
        has_solution=manifest.has_solution,
        metadata=manifest.metadata,
    )


def broken_of(name: str, error: TaskError) -> Broken:
    """A refused task's row."""
    features = error.features if isinstance(error, Unsupported) else []
    return Broken(name=printable(name), reason=printable(str(error)[:2000]), unsupported=features)


def index_of(rows: Iterable[IndexedTask | Broken]) -> Index:
    """Sorts rows into an index."""
    ordered = sorted(rows, key=lambda row: row.name)
    return Index(
        tasks=[row for row in ordered if isinstance(row, IndexedTask)],
        broken=[row for row in ordered if isinstance(row, Broken)],
    )


def rows_of(index: Index) -> list[IndexedTask | Broken]:
    """The way back from `index_of`."""
    return [*index.tasks, *index.broken]


async def read(store: Store, dataset_uri: str, *, only: str | None = None) -> Index | None:
    """None if nothing was pushed there. With `only`, just the page on which that name belongs."""
    head = await latest(store, dataset_uri)
    pages = [page async for page in pages_at(store, dataset_uri, head, only=only)]
    return index_of(row for page in pages for row in rows_of(page)) if pages else None


async def latest(store: Store, dataset_uri: str) -> bytes:
    """The last commit as it is stored. It is empty if there is none."""
    head = await store.find(join(dataset_uri, _HEAD)) or b""
    with contextlib.suppress(StoreRefused):  # S3 refuses a missing key to a reader who may not list
        head = await _follow(store, dataset_uri, head)
    return head


async def pages_at(
    store: Store, dataset_uri: str, head: bytes, *, only: str | None = None
) -> AsyncIterator[Index]:
    """The pages as of one commit, or `only` the one on which that name belongs."""
    names = _decode(head, IndexHead, join(dataset_uri, _HEAD)).pages if head else []
    if names and only is not None:
        names = [names[_page_of(only, len(names))]]

    async def load(name: str) -> Index:
        data = await store.find(_page_uri(dataset_uri, name)) if name.isalnum() else None
        if data is None:
            raise TaskError(f"a page of the index of {dataset_uri} is missing: {_REPAIR}")
        return _decode(data, Index, _page_uri(dataset_uri, name))

    async for page in prefetched(load, names, _PAGES_AT_ONCE):
        yield page


async def commit(
    store: Store, dataset_uri: str, rows: Mapping[str, IndexedTask | Broken], *, after: bytes = b""
) -> bool:
    """Makes these rows the dataset's, unless another commit has come since `after`. Says whether it did."""
    groups: list[list[str]] = [[] for _ in range(1 << (len(rows) // _PAGE_SIZE).bit_length())]
    for task in rows:
        groups[_page_of(task, len(groups))].append(task)

    async def write_page(group: list[str]) -> str:
        data = msgspec.json.encode(index_of(rows[task] for task in group), order="deterministic")
        name = hashlib.sha256(data).hexdigest()
        if await store.find(_page_uri(dataset_uri, name)) != data:
            await store.put(_page_uri(dataset_uri, name), data)
        return name

    pages = [name async for name in prefetched(write_page, groups, _PAGES_AT_ONCE)]
    head, uri = (
        codec.encode(IndexHead(pages=pages, nonce=secrets.token_hex(16))),
        _next_uri(dataset_uri, after),
    )
    if not await store.put_if_absent(uri, head) and await store.get(uri) != head:
        return False
    copied = None
    while head != copied:  # a later push may have copied its commit before we copied ours
        await store.put(join(dataset_uri, _HEAD), head)
        copied, head = head, await _follow(store, dataset_uri, head)
    return True


async def _follow(store: Store, dataset_uri: str, head: bytes) -> bytes:
    seen = {head}
    while (later := await store.find(_next_uri(dataset_uri, head))) is not None and later not in seen:
        seen.add(head := later)
    return head


def _next_uri(dataset_uri: str, head: bytes) -> str:
    return join(dataset_uri, COMMITS, f"after-{hashlib.sha256(head).hexdigest()}.json")


def _page_of(name: str, pages: int) -> int:
    return int.from_bytes(hashlib.sha256(name.encode(errors="replace")).digest()[:4]) % pages


def _page_uri(dataset_uri: str, name: str) -> str:
    return join(dataset_uri, "index", f"{name}.json")


def _decode(data: bytes, kind: type[T], uri: str) -> T:
    try:
        return codec.decode(data, kind, uri)
    except codec.FormatError as error:
        raise TaskError(f"{error}; to replace the dataset, {_REPAIR}") from error
