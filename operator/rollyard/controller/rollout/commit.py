"""The commit protocol's store side. Each key is written put-if-absent, and the loser adopts the winner.

Whichever process dies at whichever point, running these steps again gives the same verdict.
"""

import asyncio
import contextlib
from typing import TypeVar

from rollyard.attempts.classify import Verdict, classify, of
from rollyard.attempts.pod_facts import PodFacts
from rollyard.formats import codec
from rollyard.formats.outcomes import Failure
from rollyard.formats.report import Report
from rollyard.formats.result import Result
from rollyard.storage.layout import Artifacts
from rollyard.storage.store import Store, StoreError

T = TypeVar("T")

_PEEK_LIMIT_SECONDS = 2


async def settle(
    store: Store,
    artifacts: Artifacts,
    attempt: int,
    pod: PodFacts | None,
    *,
    cancelled: str | None,
    failure: Failure | None = None,
) -> tuple[Verdict, Report]:
    """Closes an attempt. Once this returns, its sidecar can no longer commit anything else."""
    uri = artifacts.report(attempt)
    report = await store.load(uri, Report)
    if not report:
        verdict = of(failure) if failure and not cancelled else classify(pod, None, cancelled)
        report = await _first(store, uri, Report(author="operator", failure=verdict.failure()))
    return classify(pod, report, cancelled), report


async def peek(store: Store, artifacts: Artifacts, attempt: int) -> Report | None:
    """An early look, which only saves time: if it fails, `settle` comes later and says why."""
    with contextlib.suppress(StoreError, TimeoutError):
        async with asyncio.timeout(_PEEK_LIMIT_SECONDS):
            return await store.load(artifacts.report(attempt), Report)
    return None


async def publish(store: Store, result: Result) -> Result:
    return await _first(store, Artifacts(result.artifacts).result, result)


async def _first(store: Store, uri: str, value: T) -> T:
    if await store.put_if_absent(uri, codec.encode(value, pretty=True)):
        return value
    if (winner := await store.load(uri, type(value))) is None:
        raise StoreError(f"{uri} is being written by someone else")
    return winner
