"""The first phase: fetches the task and starts the proxy while the containers start, then greets each."""

import asyncio
import contextlib
import logging
from socket import socket

from rollyard.formats.outcomes import Outcome
from rollyard.formats.plan import Phase
from rollyard.formats.report import PhaseResult
from rollyard.sidecar import runner_client, transfers, variables
from rollyard.sidecar.attempt import Attempt
from rollyard.sidecar.container import Container
from rollyard.sidecar.errors import AttemptFailed, NeedsVolumes
from rollyard.sidecar.secrets import read_model_secrets
from rollyard.util.durations import format_duration

log = logging.getLogger(__name__)


async def connect(attempt: Attempt, phase: Phase, _: PhaseResult) -> None:
    """Leaves the bundle unpacked, the proxy listening, and every container connected."""
    plan = attempt.plan
    listeners = [runner_client.listen(attempt.paths.socket(each.name)) for each in plan.containers]
    log.info("attempt %d of %s: fetching the task %s", plan.attempt, plan.name, plan.task.name)
    try:
        await transfers.check_open(plan, attempt.store)
        await transfers.fetch_bundle(plan, attempt.store, attempt.bundle)
        await attempt.recording.start(await read_model_secrets(attempt.paths.model_key, plan.agent.model))
        await variables.hand_out(attempt)
    except AttemptFailed:
        # A runner that was never answered would keep the pod running until it gave up.
        with contextlib.suppress(AttemptFailed):
            await _accept(attempt, listeners, phase.seconds)
        raise
    await _accept(attempt, listeners, phase.seconds)
    await _make_folders(attempt)


async def _accept(attempt: Attempt, listeners: list[socket], seconds: float) -> None:
    deadline = asyncio.get_running_loop().time() + seconds
    for planned, listener in zip(attempt.plan.containers, listeners, strict=True):
        log.info("waiting for the %s to start", planned.name)
        try:
            async with asyncio.timeout_at(deadline):
                runner = await runner_client.accept(listener, planned.name)
        except TimeoutError:
            message = f"the {planned.name} did not start in {format_duration(seconds)}"
            raise AttemptFailed(Outcome.START_FAILED, message, recoverable=True) from None
        forced_root = attempt.plan.task.needs_root
        attempt.containers[planned.name] = Container(runner, planned.environment, forced_root=forced_root)


async def _make_folders(attempt: Attempt) -> None:
    """Makes Harbor's folders as plain ones, since a volume would hide what the image has there.

    Only a pod that runs shows whether its image's user can make them.
    """
    paths = attempt.paths
    logs = [paths.agent_logs, paths.verifier_logs, paths.artifacts]
    volumes = {
        name: await container.make_folders(logs, [paths.tests, paths.solution, paths.setup_files])
        for name, container in attempt.containers.items()
    }
    if any(volumes.values()):
        log.info("the image's user cannot make the task's folders: asking for a pod with volumes there")
        raise NeedsVolumes({each.name: each.volumes + volumes[each.name] for each in attempt.plan.containers})
