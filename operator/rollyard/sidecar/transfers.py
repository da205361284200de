"""The sidecar's dealings with the store, each retried through an outage."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping
from pathlib import Path
from typing import TypeVar

from rollyard.formats import codec
from rollyard.formats.outcomes import Failure, Outcome
from rollyard.formats.plan import Plan, StoredPlan
from rollyard.formats.pod import PLAN_VARIABLE, STORED_PLAN_VARIABLE
from rollyard.sidecar.errors import AttemptClosed, AttemptFailed
from rollyard.storage.layout import Artifacts
from rollyard.storage.store import NotFound, Store, StoreError, through_outage
from rollyard.tasks import bundles
from rollyard.tasks.errors import TaskError

T = TypeVar("T")


async def persist(action: Callable[[], Awaitable[T]], seconds: float) -> T:
    """Waits out an outage for so long, but not a refusal. A try that is under way then may still finish."""
    try:
        return await through_outage(action, seconds)
    except StoreError as error:
        raise AttemptFailed(Outcome.STORAGE_FAILED, str(error)) from None


async def fetch_plan(environment: Mapping[str, str]) -> Plan:
    """The plan, from its variable or, if it is too large for one, from the store."""
    if PLAN_VARIABLE in environment:
        return codec.decode(environment[PLAN_VARIABLE], Plan, f"${PLAN_VARIABLE}")
    stored = codec.decode(environment[STORED_PLAN_VARIABLE], StoredPlan, f"${STORED_PLAN_VARIABLE}")
    store = Store(stored.store_options)
    return codec.decode(await persist(lambda: store.get(stored.uri), stored.seconds), Plan, stored.uri)


async def check_open(plan: Plan, store: Store) -> None:
    """Raises AttemptClosed for a pod that came late, whose files would replace those of the pod that counted.

    A request that timed out, or an operator that has lost its Lease, can still create one.
    """
    uri = Artifacts(plan.artifacts).report(plan.attempt)
    if await persist(lambda: store.exists(uri), plan.timeouts.store):
        raise AttemptClosed


async def fetch_bundle(plan: Plan, store: Store, folder: Path) -> None:
    """Unpacks the task's files into the folder."""
    archive = folder.with_suffix(".tar.gz")
    try:
        await persist(lambda: store.download(plan.bundle, archive), plan.timeouts.store)
        bundles.unpack(archive, folder, plan.task.digest)
    except NotFound as error:
        raise AttemptFailed(Outcome.SETUP_FAILED, f"the task's bundle {error}: push the task again") from None
    except TaskError as error:
        raise AttemptFailed(Outcome.SETUP_FAILED, str(error)) from None
    archive.unlink()
    if not (folder / "instruction.md").is_file():
        raise AttemptFailed(
            Outcome.SETUP_FAILED, "the task's bundle has no instruction.md: push the task again"
        )


async def upload_and_report(
    plan: Plan,
    store: Store,
    uploads: Iterable[Callable[[], Awaitable[None]]],
    encode_report: Callable[[Failure | None], bytes],
) -> bool:
    """The sidecar's side of the commit protocol. Returns False if the attempt had a report already.

    `encode_report` is given the failure of any upload. Raises AttemptFailed if the report cannot be written.
    """
    loop = asyncio.get_running_loop()
    deadline, failure = loop.time() + plan.timeouts.store, None
    persisted = (persist(each, plan.timeouts.store) for each in uploads)
    for result in await asyncio.gather(*persisted, return_exceptions=True):
        if isinstance(result, AttemptFailed):
            failure = failure or result.failure
        elif result is not None:
            raise result
    uri, data = Artifacts(plan.artifacts).report(plan.attempt), encode_report(failure)
    return await persist(lambda: store.put_if_absent(uri, data), deadline - loop.time())
