"""Work that requests start and do not wait for, so that a large run never keeps the browser hanging."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Hashable
from dataclasses import dataclass
from typing import Any

from rollyard.reports.viewer.run import next_due


@dataclass
class BackgroundJob:
    """One piece of work, repeated for as long as somebody asks for it."""

    task: asyncio.Task[None] | None = None
    due: float = 0
    error: Exception | None = None  # of the last try that ended

    async def wait(self, seconds: float) -> None:
        """Until this try has ended, or the time is up."""
        if self.task:
            await asyncio.wait([self.task], timeout=seconds)


class BackgroundJobs:
    """The jobs of one viewer, each by a key."""

    def __init__(self) -> None:
        self._jobs: dict[Hashable, BackgroundJob] = {}

    def ask(self, key: Hashable, work: Callable[[], Coroutine[Any, Any, None]]) -> BackgroundJob:
        """Starts the work, unless it is running or has only just ended."""
        job = self._jobs.setdefault(key, BackgroundJob())
        if job.task is None and time.monotonic() >= job.due:
            job.task = asyncio.create_task(_run(job, work))
        return job

    async def stop(self) -> None:
        tasks = [job.task for job in self._jobs.values() if job.task]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _run(job: BackgroundJob, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
    began = time.monotonic()
    try:
        await work()
        job.error = None
    except Exception as error:  # noqa: BLE001 - the next request for it raises this
        job.error = error
    job.task, job.due = None, next_due(began)
