"""Between the agent and the tests: the trajectory, the task's hooks, and saving what the agent made."""

import logging

from rollyard.formats.plan import Phase
from rollyard.formats.report import PhaseResult
from rollyard.sidecar.attempt import Attempt
from rollyard.sidecar.errors import RunnerRefused
from rollyard.sidecar.phases.carry import declared

log = logging.getLogger(__name__)


async def run_hook(attempt: Attempt, phase: Phase, _: PhaseResult) -> None:
    """Runs one collect hook. As in Harbor, one that fails does not fail the attempt."""
    container, command = attempt.containers[phase.container], phase.command or ""
    log.info("running the collect hook `%s`", command[:200])
    try:
        job = await container.start([container.shell, "-c", command], user=phase.user)
        in_time = await container.finishes(job, phase.seconds)
        problem = job.exit_code and f"exited with code {job.exit_code}" if in_time else "timed out"
    except RunnerRefused as error:
        problem = f"did not start: {error}"
    if problem:
        attempt.warn(f"the collect hook `{command[:200]}` {problem}")


async def stop(attempt: Attempt, phase: Phase, _: PhaseResult) -> None:
    """Ends every process in the container."""
    await attempt.containers[phase.container].kill(everything=True)


async def save(attempt: Attempt, phase: Phase, _: PhaseResult) -> None:
    """Adds the artifacts and the agent's own logs to the outputs."""
    container = attempt.containers[phase.container]
    await attempt.outputs.add_artifacts(
        container, declared(attempt.plan.task, container.workdir, attempt.paths)
    )
    await attempt.outputs.add_folder(container, attempt.paths.agent_logs, "agent", attempt.own_logs)
