"""Uploads an attempt's artifacts, and then report.json, which is what makes the attempt count."""

import functools
import logging
import resource
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import msgspec

from rollyard.formats import codec
from rollyard.formats.outcomes import Failure
from rollyard.formats.report import Report, Termination
from rollyard.sidecar.attempt import Attempt
from rollyard.sidecar.errors import AttemptFailed
from rollyard.sidecar.outputs import OMITTED
from rollyard.sidecar.runner_client import Job
from rollyard.sidecar.secrets import clean
from rollyard.sidecar.transfers import upload_and_report
from rollyard.storage import layout
from rollyard.util.redaction import Redactor

log = logging.getLogger(__name__)

_QUOTING_KEYS = ("message", "error", "warnings", "signs", "subject", "missingReports", "refusedHosts")


async def commit(attempt: Attempt, redactor: Redactor) -> Termination:
    """Returns the sidecar's last words. A reward whose artifacts could not be stored does not count."""
    plan, report, store, start = attempt.plan, attempt.report, attempt.store, time.monotonic()
    folder = layout.Artifacts(plan.artifacts)
    started = report.of_step(None).agent is not None
    recorded = started and not plan.regrade  # a regrade has taken over its source's record
    await attempt.recording.stop()
    uploads: list[Callable[[], Awaitable[None]]] = []
    if recorded:  # first, since a pod that is being killed may have two seconds left
        uploads.append(functools.partial(attempt.recording.upload, attempt.agent_version))
    for name, content in _files(attempt, redactor).items():
        uploads.append(functools.partial(store.put, folder.attempt(plan.attempt, name), content))
    log.info("uploading to %s", folder.attempt(plan.attempt))

    def encode_report(upload_failure: Failure | None) -> bytes:
        report.failure = report.failure or upload_failure
        report.capture = attempt.recording.summary() if recorded else report.capture
        report.control = plan.control
        report.timings["upload"] = round(time.monotonic() - start, 3)
        report.sidecar_peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10
        return codec.encode(msgspec.convert(_cleaned(msgspec.to_builtins(report), redactor), Report))

    try:
        committed = await upload_and_report(plan, store, uploads, encode_report)
    except AttemptFailed as error:
        log.error("giving up on the store: %s", error)
        return Termination(committed=False, failure=error.failure, agent_started=started)
    log.info("committed the report" if committed else "the attempt already has a report")
    return Termination(committed=committed, failure=report.failure, agent_started=started)


def _files(attempt: Attempt, redactor: Redactor) -> dict[str, bytes | Path]:
    outputs = attempt.outputs
    files: dict[str, bytes | Path] = {
        name: redactor.data(_joined(parts)) for name, parts in attempt.logs.items()
    }
    for name, container in attempt.containers.items():
        if container.entrypoint and container.entrypoint.output:
            outputs.add_file(f"{name}-entrypoint.log", bytes(container.entrypoint.output))
    if outputs.omitted:
        attempt.warn(f"{outputs.omitted} file(s) are not in {layout.OUTPUTS}: see its {OMITTED}")
    if attempt.containers:
        files[layout.OUTPUTS] = outputs.close()
    return files


def _joined(parts: list[tuple[str, Job]]) -> bytes:
    """Each heading starts a line."""
    text = bytearray()
    for heading, job in parts:
        text += b"\n" * (text[-1:] not in b"\n") + heading.encode() + job.output
    return bytes(text)


def _cleaned(value: Any, redactor: Redactor, key: str = "") -> Any:
    """The report's JSON, without secrets or control characters wherever it may quote the sandbox."""
    if key == "rewards":
        return {clean(name, redactor): each for name, each in value.items()}
    if isinstance(value, dict):
        return {name: _cleaned(each, redactor, name) for name, each in value.items()}
    if isinstance(value, list):
        return [_cleaned(each, redactor, key) for each in value]
    return clean(value, redactor) if isinstance(value, str) and key in _QUOTING_KEYS else value
