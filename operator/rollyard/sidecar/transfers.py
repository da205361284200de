"""The sidecar's dealings with the store, each retried through an outage."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

from rollyard.formats.outcomes import Outcome
from rollyard.formats.plan import Plan
from rollyard.sidecar.errors import Failed
from rollyard.storage.store import NotFound, Store, StoreError
from rollyard.tasks import bundles
from rollyard.tasks.errors import TaskError

log = logging.getLogger(__name__)

T = TypeVar("T")


async def persist(action: Callable[[], Awaitable[T]], deadline: float) -> T:
    """Tries until `deadline` on the monotonic clock. A try that is under way then may still finish."""
    pause = 0.25
    while True:
        try:
            return await action()
        except StoreError as error:
            left = deadline - time.monotonic()
            if left <= 0:
                raise Failed(Outcome.STORAGE_FAILED, str(error)) from None
            log.warning("waiting up to %.0fs more for the store: %s", left, error)
            await asyncio.sleep(min(pause, left))
            pause = min(pause * 2, 5)


async def fetch_bundle(plan: Plan, store: Store, work: Path) -> Path:
    archive, folder = work / "bundle.tar.gz", work / "bundle"
    try:
        await persist(lambda: store.download(plan.bundle, archive), time.monotonic() + plan.timeouts.store)
        bundles.unpack(archive, folder, plan.task.digest)
    except NotFound as error:
        raise Failed(Outcome.SETUP_FAILED, f"the task's bundle {error}: push the task again") from None
    except TaskError as error:
        raise Failed(Outcome.SETUP_FAILED, str(error)) from None
    archive.unlink()
    if not (folder / "instruction.md").is_file():
        raise Failed(Outcome.SETUP_FAILED, "the task's bundle has no instruction.md: push the task again")
    return folder
