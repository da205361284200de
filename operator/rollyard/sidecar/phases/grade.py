"""The phases that concern the tests: two before the agent starts, the run that counts, and its repeat."""

import logging
import re

from msgspec.structs import replace

from rollyard.formats.outcomes import Outcome
from rollyard.formats.plan import Phase, PhaseKind
from rollyard.formats.report import PhaseResult
from rollyard.formats.task import Artifact
from rollyard.sidecar import snapshots, suite
from rollyard.sidecar.attempt import Attempt
from rollyard.sidecar.container import Container
from rollyard.sidecar.errors import BrokenByAgent, RunnerRefused
from rollyard.sidecar.tests import read_script, run_tests
from rollyard.storage import layout
from rollyard.util.durations import format_duration

log = logging.getLogger(__name__)

_SHELL_SECONDS = 30
_SECOND_HANG_SECONDS = 120


async def snapshot(attempt: Attempt, phase: Phase, _: PhaseResult) -> None:
    """Keeps what the image has in /tests, so that the tests get it back as it was before the agent."""
    container, paths = attempt.containers[phase.container], attempt.paths
    await snapshots.take(container, paths.tests, paths.tests_snapshot(phase.container))
    brings_tests = any(attempt.bundle.glob("tests")) or any(attempt.bundle.glob("steps/*/tests"))
    if brings_tests and not await container.can_write(paths.tests):
        raise RunnerRefused(
            f"the image has files of its own in {paths.tests}, and its user cannot add the task's tests "
            "there: give the folder to that user, or set verifier.user in task.toml"
        )


async def check(attempt: Attempt, phase: Phase, _: PhaseResult) -> None:
    """Finds tests that could never run, before any of the agent's time is spent or it can be blamed."""
    container, script = attempt.containers[phase.container], attempt.files / "tests/test.sh"
    if await read_script(attempt, container, script.parent) is None:
        raise RunnerRefused("the task has no tests/test.sh, in its folder or in its verifier's image")
    if script.is_file():
        script.chmod(0o755)
    try:
        if not await _shell_works(container, phase):
            raise RunnerRefused(f"{container.shell} does not run even an empty command")
    except RunnerRefused as error:
        raise RunnerRefused(f"the tests cannot run in this image: {error}") from None


async def grade(attempt: Attempt, phase: Phase, result: PhaseResult) -> None:
    """Runs the tests. Raises BrokenByAgent if they leave no reward and the agent broke their shell."""
    container = attempt.containers[phase.container]
    before = await container.inspect()
    if before.shell_changed:
        attempt.warn(f"{container.shell}, which runs the tests, was changed")
    log.info("running the tests in the %s, for up to %s", phase.container, format_duration(phase.seconds))
    job = attempt.new_log(layout.GRADER_LOG, container)
    grading = await run_tests(attempt, phase, attempt.files / "tests", job)
    after = await container.inspect()
    if kills := after.oom_kills - before.oom_kills:
        result.node_oom_kills = 0 if after.reached_limit else kills
        attempt.warn(f"{kills} process(es) were killed for memory while the tests ran")
    if failure := grading.failure:
        if before.shell_changed:
            raise BrokenByAgent(f"the agent changed {container.shell}, and then {failure.message}")
        if not await _shell_works(container, phase):
            raise BrokenByAgent(f"{container.shell} no longer runs even an empty command: {failure.message}")
        failure.message += "; the memory limit ended a process while the tests ran" if kills else ""
    await attempt.outputs.add_folder(container, attempt.paths.verifier_logs, attempt.output_name("verifier"))
    if suite.mentions(attempt.suite(phase.container), re.escape(attempt.paths.artifacts)):
        published = [Artifact(source=attempt.paths.artifacts)]  # again, since the tests may add to it
        await attempt.outputs.add_artifacts(container, published, attempt.output_name("artifacts"))
    result.grading = grading
    log.info("graded: %s", failure.message if failure else grading.rewards)


async def repeat(attempt: Attempt, phase: Phase, result: PhaseResult) -> None:
    """Runs the tests again, with the agent's processes still alive. Its reward is evidence, and never counts.

    A trace shows whether test.sh got as far as the command whose report is missing.
    """
    first = attempt.report.phase(PhaseKind.GRADE).grading
    assert first, "the repeat follows a run that ended"
    if first.failure and first.failure.outcome == Outcome.GRADER_TIMEOUT:
        phase = replace(phase, seconds=min(phase.seconds, _SECOND_HANG_SECONDS))
    log.info("the tests did not show that they ran to their end: running them again, to see why")
    job = attempt.containers[phase.container].runner.new_job()
    traced = bool(first.missing_reports)
    result.grading = await run_tests(attempt, phase, attempt.files / "tests", job, traced=traced)


async def _shell_works(container: Container, phase: Phase) -> bool:
    probe = await container.start([container.shell, "-c", ":"], user=phase.user)
    return await container.finishes(probe, _SHELL_SECONDS) and not probe.exit_code
