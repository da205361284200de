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
from rollyard.sidecar.runner_client import Job
from rollyard.util.durations import format_duration

log = logging.getLogger(__name__)

_SETTLE_SECONDS = 5  # for an ENTRYPOINT that never runs its arguments, and has no health check
_SIGNALLED = 128


async def start_services(attempt: Attempt, phase: Phase, _: PhaseResult) -> None:
    """Starts ENTRYPOINT in the background, and waits for the health checks or else for it to settle."""
    container = attempt.containers[phase.container]
    environment = container.environment
    if environment.entrypoint:
        log.info("starting the %s's ENTRYPOINT", phase.container)
        try:
            container.entrypoint = await container.start(environment.entrypoint)
        except RunnerRefused as error:
            raise RunnerRefused(f"ENTRYPOINT failed: {error}") from None
    for check in environment.healthchecks:
        log.info("waiting for the %s's health check", phase.container)
        await await_health(container, check)
    if container.entrypoint and not environment.healthchecks:
        await _await_settling(container, container.entrypoint)
    if failure := entrypoint_error(container):
        raise RunnerRefused(
            f"{failure}. It is not the first process, as systemd and s6-overlay need to be. "
            "If the task can do without it, give it a Dockerfile with `ENTRYPOINT []`"
        )
    await container.mark()


def entrypoint_error(container: Container, *, signals: bool = True) -> str | None:
    """How ENTRYPOINT failed, if it has. Once an agent runs, a signal is that agent's doing."""
    job = container.entrypoint
    if not (job and job.exit_code and (signals or job.exit_code <= _SIGNALLED)):
        return None
    words = job.last_words(300)
    return f"ENTRYPOINT exited with code {job.exit_code}" + (words and f" ({words})")


async def _await_settling(container: Container, job: Job) -> None:
    """Under Harbor an ENTRYPOINT has the seconds of the agent's installation in which to do its work."""
    deadline, pause = time.monotonic() + _SETTLE_SECONDS, 0.01
    while not job.over.is_set() and time.monotonic() < deadline and not await container.is_idling():
        await asyncio.sleep(pause := min(pause * 1.5, 0.2))


async def await_health(container: Container, check: Healthcheck, user: str | None = None) -> None:
    """As Docker: failures count only once the start period is over."""
    lenient_until, failures = time.monotonic() + check.start_period_seconds, 0
    while True:
        lenient = time.monotonic() < lenient_until
        job = await container.start([container.shell, "-c", check.command], user=user)
        in_time = await container.finishes(job, check.timeout_seconds)
        if in_time and job.exit_code == 0:
            return
        failures += not lenient
        if (not lenient and failures >= check.retries) or entrypoint_error(container, signals=False):
            break
        job.output.clear()
        await asyncio.sleep(check.start_interval_seconds if lenient else check.interval_seconds)
    how = (
        f"exit code {job.exit_code}" if in_time else f"no answer in {format_duration(check.timeout_seconds)}"
    )
    message = f"the health check `{check.command[:200]}` failed {failures} times ({how})"
    if words := job.last_words(300):
        message += f": {words}"
    if error := entrypoint_error(container):
        message += f"; {error}"
    raise RunnerRefused(message)
