"""Runs a plan's phases in order, and notes what each did. The operator draws the verdict."""

import itertools
import logging
import time
from collections.abc import Callable, Mapping

from rollyard.formats.plan import Phase, PhaseKind, When
from rollyard.formats.report import Grading, PhaseError, PhaseResult, Report
from rollyard.formats.task import Step
from rollyard.sidecar.attempt import Attempt
from rollyard.sidecar.errors import RunnerError
from rollyard.sidecar.phases import HANDLERS

log = logging.getLogger(__name__)


def _grading(report: Report) -> Grading:
    return report.phase(PhaseKind.GRADE).grading or Grading()


def _has_signs(report: Report) -> bool:
    screening = report.phase(PhaseKind.SCREEN).screening
    return bool(screening and screening.signs)


_CONDITIONS: Mapping[When, Callable[[Report], bool]] = {
    When.ALWAYS: lambda _: True,
    When.NO_PROOF: lambda report: not _grading(report).proven,
    When.SUSPECT_PASS: lambda report: _grading(report).gave_credit and _has_signs(report),
}


def _is_due(phase: Phase, steps: list[Step], report: Report) -> bool:
    """As in Harbor, a step runs if the one before it got a reward, and at least its min_reward."""
    for before, step in itertools.pairwise(steps):
        if step.name == phase.step:
            grading = report.of_step(before.name).grading
            if not grading or grading.failure or not before.clears(grading.rewards):
                return False
    return _CONDITIONS[phase.when](report.of_step(phase.step))


async def run_phases(attempt: Attempt) -> None:
    """Ends at the first phase that is cut short. Raises AttemptFailed or NeedsVolumes."""
    task, report = attempt.plan.task, attempt.report
    report.steps, report.last_step_counts = [step.name for step in task.steps], task.last_step_counts
    attempt.leave_word(agent_started=False)
    try:
        for phase in attempt.plan.phases:
            if _is_due(phase, task.steps, report) and (await _run(attempt, phase)).error:
                return
            if phase.kind == PhaseKind.AGENT and attempt.recording.summary().failure:
                log.info("not grading, since the model or the capture failed")
                return
    finally:
        attempt.egress.close(report)
        for container in attempt.containers.values():
            container.runner.close()


async def _run(attempt: Attempt, phase: Phase) -> PhaseResult:
    """The result is in the report from the start, so that its facts are there however the phase ends."""
    report, start = attempt.report, time.monotonic()
    result = PhaseResult(kind=phase.kind, container=phase.container, step=phase.step)
    attempt.step = next((step for step in attempt.plan.task.steps if step.name == phase.step), None)
    stage = (
        "agent"
        if phase.kind == PhaseKind.AGENT
        else "grading"
        if report.of_step(phase.step).agent
        else "setup"
    )
    report.phases.append(result)
    try:
        container = attempt.containers.get(phase.container)
        await HANDLERS[phase.kind](
            attempt, attempt.egress.enter(phase, container.env if container else ()), result
        )
        attempt.egress.leave(report)
    except RunnerError as error:
        log.warning("the %s phase was cut short: %s", phase.kind, error)
        memory = attempt.containers[phase.container].runner.memory_percent
        result.error = PhaseError(kind=error.kind, message=str(error), memory_percent=memory)
    finally:
        result.seconds = round(time.monotonic() - start, 3)
        report.timings[stage] = round(report.timings.get(stage, 0) + result.seconds, 3)
    return result
