"""The phase that brings up a container's services."""

import asyncio
import logging
import time

from rollyard.formats.plan import Phase
from rollyard.formats.report import PhaseResult
from rollyard.formats.task import Healthcheck
from rollyard.sidecar.attempt import Attempt
from rollyard.sidecar.container import Container
from rollyard.sidecar.errors import RunnerRefused
from rollyard.util.durations import format_duration

log = logging.getLogger(__name__)


async def start_services(attempt: Attempt, phase: Phase, _: PhaseResult) -> None:
    """Starts ENTRYPOINT in the background, and waits for the health check."""
    container = attempt.containers[phase.container]
    environment = container.environment
    if environment.entrypoint:
        log.info("starting the %s's ENTRYPOINT", phase.container)
        try:
            container.entrypoint = await container.start(environment.entrypoint)
        except RunnerRefused as error:
            raise RunnerRefused(f"ENTRYPOINT failed: {error}") from None
    if environment.healthcheck:
        log.info("waiting for the %s's health check", phase.container)
        await _await_health(container, environment.healthcheck)
    await container.mark()


async def _await_health(container: Container, check: Healthcheck) -> None:
    """As Docker: failures count only once the start period is over."""
    lenient_until, failures = time.monotonic() + check.start_period_seconds, 0
    while True:
        lenient = time.monotonic() < lenient_until
        job = await container.start([container.shell, "-c", check.command])
        in_time = await container.finishes(job, check.timeout_seconds)
        if in_time and job.exit_code == 0:
            return
        failures += not lenient
        if not lenient and failures >= check.retries:
            break
        job.output.clear()
        await asyncio.sleep(check.start_interval_seconds if lenient else check.interval_seconds)
    how = (
        f"exit code {job.exit_code}" if in_time else f"no answer in {format_duration(check.timeout_seconds)}"
    )
    message = f"the health check `{check.command[:200]}` failed {failures} times ({how})"
    if words := job.last_words(300):
        message += f": {words}"
    if (entrypoint := container.entrypoint) and entrypoint.exit_code:
        message += f"; ENTRYPOINT exited with code {entrypoint.exit_code}: {entrypoint.last_words(300)}"
    raise RunnerRefused(message)
