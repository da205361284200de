"""Between the agent and the tests: the trajectory, the task's hooks, and saving what the agent made."""

import logging

from rollyard.formats.plan import Phase
from rollyard.formats.report import PhaseResult
from rollyard.sidecar.attempt import Attempt
from rollyard.sidecar.errors import RunnerRefused
from rollyard.sidecar.phases.carry import declared
from rollyard.storage import layout

log = logging.getLogger(__name__)

_MAX_TRAJECTORY_BYTES = 64 << 20


async def place_trajectory(attempt: Attempt, phase: Phase, _: PhaseResult) -> None:
    """Writes /logs/agent/trajectory.json, which Harbor's graders may read, over any of the agent's own."""
    if not attempt.plan.agent.model:
        return
    file = await attempt.recording.trajectory(attempt.agent_version)
    path = f"{attempt.paths.agent_logs}/{layout.TRAJECTORY}"
    try:
        if file.stat().st_size > _MAX_TRAJECTORY_BYTES:
            raise RunnerRefused(f"it is over {_MAX_TRAJECTORY_BYTES >> 20} MiB")
        await attempt.containers[phase.container].replace(file, path)
        attempt.own_logs = [f"./{layout.TRAJECTORY}"]
    except RunnerRefused as error:
        attempt.warn(f"the tests have no {path}: {error}")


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
        container, declared(attempt.task, container.workdir, attempt.paths), attempt.output_name("artifacts")
    )
    await attempt.outputs.add_folder(
        container, attempt.paths.agent_logs, attempt.output_name("agent"), attempt.own_logs
    )
