"""What only a task with several steps has: clearing up after one step, and preparing the next."""

import logging

from rollyard.formats.plan import Phase, PhaseKind
from rollyard.formats.report import PhaseResult
from rollyard.sidecar import snapshots
from rollyard.sidecar.attempt import Attempt
from rollyard.sidecar.errors import RunnerRefused
from rollyard.sidecar.phases.health import await_health
from rollyard.util.durations import format_duration

log = logging.getLogger(__name__)

_SETUP = "setup.sh"


async def clear(attempt: Attempt, phase: Phase, _: PhaseResult) -> None:
    """Removes the last step's tests, logs and agent's state. Its files and processes stay."""
    sandbox, paths = attempt.containers[phase.container], attempt.paths
    attempt.left_sessions = (await sandbox.inspect()).sessions
    if any(
        (each.kind, each.container) == (PhaseKind.GRADE, phase.container) for each in attempt.report.phases
    ) and await sandbox.can_write(paths.tests):
        await snapshots.restore(sandbox, paths.tests, paths.tests_snapshot(phase.container))
    for folder in (paths.verifier_logs, paths.agent_logs, paths.artifacts, paths.agent):
        await sandbox.reset(folder)


async def prepare(attempt: Attempt, phase: Phase, _: PhaseResult) -> None:
    """Copies the step's workdir/ in, runs its setup.sh there, and waits for its health check."""
    sandbox, step, files = attempt.containers[phase.container], attempt.step, attempt.files / "workdir"
    assert step, "only a step is prepared"
    log.info("beginning step %s", step.name)
    if files.is_dir():
        try:
            await sandbox.put(files, sandbox.workdir)
        except RunnerRefused as error:
            raise RunnerRefused(f"cannot copy workdir/ to {sandbox.workdir}: {error}") from None
    if (files / _SETUP).is_file():
        seconds = attempt.plan.timeouts.start
        job = await sandbox.start([sandbox.shell, f"{sandbox.workdir.rstrip('/')}/{_SETUP}"], user=phase.user)
        in_time = await sandbox.finishes(job, seconds)
        attempt.outputs.add_file(attempt.output_name("setup.log"), bytes(job.output))
        if not in_time:
            raise RunnerRefused(
                f"{_SETUP} was stopped after {format_duration(seconds)}: raise timeouts.start"
            )
        if job.exit_code:
            raise RunnerRefused(f"{_SETUP} exited with code {job.exit_code}: {job.last_words(300)}")
    if step.healthcheck:
        await await_health(sandbox, step.healthcheck, phase.user)
