"""Finds a task in a dataset."""

import difflib
import re

from rollyard.formats import codec
from rollyard.formats.task import TaskManifest
from rollyard.storage.layout import join
from rollyard.storage.store import Store
from rollyard.tasks.datasets import index
from rollyard.tasks.datasets.index import Index, IndexedTask
from rollyard.tasks.errors import TaskError

_SUGGEST_AMONG = 1000  # comparing names is slow, and the operator waits for it


def bundle_uri(dataset_uri: str, digest: str) -> str:
    """Where a version's files are."""
    return join(dataset_uri, "bundles", f"{_hex(digest)}.tar.gz")


def manifest_uri(dataset_uri: str, digest: str) -> str:
    """Where a version's settings are."""
    return join(dataset_uri, "manifests", f"{_hex(digest)}.json")


def recipe_uri(dataset_uri: str, environment_digest: str) -> str:
    """Where the recipe of an environment without an image is."""
    return join(dataset_uri, "contexts", f"{_hex(environment_digest)}.json")


def context_uri(dataset_uri: str, digest: str) -> str:
    """Where the files that a recipe names are."""
    return join(dataset_uri, "contexts", f"{_hex(digest)}.tar.gz")


async def read_index(store: Store, dataset_uri: str) -> Index:
    """The whole index. Raises TaskError if there is no dataset."""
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


async def _current(store: Store, dataset_uri: str, name: str) -> str:
    page = _require(await index.read(store, dataset_uri, only=name), dataset_uri)
    row = next((row for row in index.rows_of(page) if row.name == name), None)
    if isinstance(row, IndexedTask):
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
