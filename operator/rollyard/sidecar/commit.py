"""Uploads an attempt's artifacts, and then report.json, which is what makes the attempt count."""

import asyncio
import functools
import logging
import resource
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from rollyard.capture.recording import Recording
from rollyard.formats import codec
from rollyard.formats.plan import Plan
from rollyard.formats.report import Report, Termination
from rollyard.sidecar.attempt import Attempt
from rollyard.sidecar.errors import Failed
from rollyard.sidecar.outputs import OMITTED, Outputs
from rollyard.sidecar.secrets import clean
from rollyard.sidecar.transfers import persist
from rollyard.storage import layout
from rollyard.storage.store import Store
from rollyard.util.redaction import Redactor

log = logging.getLogger(__name__)


async def commit(
    plan: Plan, store: Store, attempt: Attempt, recording: Recording, outputs: Outputs, redactor: Redactor
) -> Termination:
    start, report, folder = time.monotonic(), attempt.report, layout.Artifacts(plan.artifacts)
    deadline = start + plan.timeouts.store
    await recording.stop()
    uploads: list[Callable[[], Awaitable[None]]] = []
    if (turn := attempt.turn) and turn.started:
        report.agent = turn.facts
        # First, since a pod that is being killed may have two seconds left.
        uploads.append(functools.partial(recording.upload, attempt.instruction, turn.facts.version))
    for name, content in _files(attempt, outputs, redactor).items():
        uploads.append(functools.partial(store.put, folder.attempt(plan.attempt, name), content))
    log.info("uploading to %s", folder.attempt(plan.attempt))
    for result in await asyncio.gather(
        *(persist(each, deadline) for each in uploads), return_exceptions=True
    ):
        if isinstance(result, Failed):
            report.failure, report.grading = report.failure or result.failure, None
        elif result is not None:
            raise result
    report.capture = recording.summary() if report.agent else None
    report.timings["upload"] = round(time.monotonic() - start, 3)
    report.sidecar_peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10
    _clean(report, redactor)
    write = functools.partial(store.put_if_absent, folder.report(plan.attempt), codec.encode(report))
    try:
        committed = await persist(write, deadline)
    except Failed as error:
        log.error("giving up on the store: %s", error)
        return Termination(committed=False, failure=error.failure)
    log.info("committed the report" if committed else "the attempt already has a report")
    return Termination(committed=committed, failure=report.failure)


def _files(attempt: Attempt, outputs: Outputs, redactor: Redactor) -> dict[str, bytes | Path]:
    files: dict[str, bytes | Path] = {}
    if attempt.turn and attempt.turn.started:
        files[layout.AGENT_LOG] = redactor.data(bytes(attempt.turn.job.output))
    if attempt.tests.job:
        files[layout.GRADER_LOG] = redactor.data(bytes(attempt.tests.job.output))
    for container in attempt.containers:
        if container.entrypoint and container.entrypoint.output:
            outputs.add_file(f"{container.link.name}-entrypoint.log", bytes(container.entrypoint.output))
    if outputs.omitted:
        attempt.report.warnings.append(
            f"{outputs.omitted} file(s) are not in {layout.OUTPUTS}: see its {OMITTED}"
        )
    if attempt.containers:
        files[layout.OUTPUTS] = outputs.close()
    return files


def _clean(report: Report, redactor: Redactor) -> None:
    report.warnings[:] = [clean(warning, redactor) for warning in report.warnings]
    for failure in (report.failure, report.grading and report.grading.failure):
        if failure:
            failure.message = clean(failure.message, redactor)
    if report.grading:
        report.grading.rewards = {
            clean(key, redactor): value for key, value in report.grading.rewards.items()
        }
    if report.agent and report.agent.error:
        report.agent.error = clean(report.agent.error, redactor)
