"""The commit protocol's store side. Each key is written put-if-absent, and the loser adopts the winner.

Whichever process dies at whichever point, running these steps again gives the same verdict.
"""

from typing import TypeVar

from rollyard.formats import codec
from rollyard.formats.outcomes import Failure
from rollyard.formats.report import Report
from rollyard.formats.result import Result
from rollyard.storage.layout import Artifacts
from rollyard.storage.store import Store, StoreError

T = TypeVar("T")


async def claim(store: Store, artifacts: Artifacts, attempt: int, failure: Failure) -> Report:
    """Closes an attempt, and returns the report that counts. Its sidecar can then commit no other."""
    return await _first(store, artifacts.report(attempt), Report(author="operator", failure=failure))


async def publish(store: Store, result: Result) -> Result:
    """Returns the result that counts."""
    return await _first(store, Artifacts(result.artifacts).result, result)


async def _first(store: Store, uri: str, value: T) -> T:
    if await store.put_if_absent(uri, codec.encode(value, pretty=True)):
        return value
    if (winner := await store.load(uri, type(value))) is None:
        raise StoreError(f"{uri} is being written by someone else")
    return winner
