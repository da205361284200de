"""Makes a fresh container into the task's environment."""

import asyncio
import logging
import time
from pathlib import Path

from rollyard.formats.task import Healthcheck
from rollyard.sidecar.container import Container
from rollyard.sidecar.errors import Refused
from rollyard.sidecar.places import Places
from rollyard.util.durations import format_duration

log = logging.getLogger(__name__)


async def place_files(container: Container, bundle: Path, places: Places, owner: str | None) -> None:
    """`owner` is who will work there."""
    environment = container.environment
    await container.configure(owner)
    for folder in (places.agent_logs, places.verifier_logs, places.artifacts):
        await container.reset(folder)
    if (bundle / "setup_files").is_dir():
        await container.put(bundle / "setup_files", places.setup_files, user=owner or container.user)
    for each in environment.placements:
        source = _in_bundle(bundle, each.source)
        try:
            await container.put(source, each.destination, chown=each.chown or "0:0", mode=each.chmod)
        except Refused as error:
            raise Refused(f"cannot copy {each.source} to {each.destination}: {error}") from None
    if environment.upload:
        source = _in_bundle(bundle, environment.upload)
        try:
            await container.put(source, container.workdir, user=owner or container.user)
        except Refused as error:
            raise Refused(f"cannot upload environment/ to the working directory: {error}") from None


async def start_services(container: Container) -> None:
    environment = container.environment
    if environment.entrypoint:
        log.info("starting the %s's ENTRYPOINT", container.link.name)
        try:
            container.entrypoint = await container.start(environment.entrypoint)
        except Refused as error:
            raise Refused(f"ENTRYPOINT failed: {error}") from None
    if environment.healthcheck:
        log.info("waiting for the %s's health check", container.link.name)
        await _await_health(container, environment.healthcheck)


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
    raise Refused(message)


def _in_bundle(bundle: Path, name: str) -> Path:
    """The manifest is as little trusted as the bundle: this container holds the credentials."""
    path = bundle / name
    if "\0" in name or not (path.exists() and path.resolve().is_relative_to(bundle.resolve())):
        raise Refused(f"the task names {name[:200]!r}, which is not in its bundle: push the task again")
    return path
