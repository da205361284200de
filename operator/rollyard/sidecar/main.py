"""Conducts one attempt and commits it, whatever cuts it short."""

import asyncio
import logging
import signal
import threading
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

from rollyard.capture.recording import Recording
from rollyard.formats import codec
from rollyard.formats.outcomes import Failure, Outcome
from rollyard.formats.pod import GATE_PORT, PROXY_PORT
from rollyard.formats.report import Termination
from rollyard.sidecar.attempt import Attempt
from rollyard.sidecar.commit import commit
from rollyard.sidecar.egress.control import EgressControl
from rollyard.sidecar.errors import AttemptClosed, AttemptFailed, NeedsVolumes
from rollyard.sidecar.executor import run_phases
from rollyard.sidecar.outputs import Outputs
from rollyard.sidecar.paths import PodPaths
from rollyard.sidecar.secrets import clean, find_secrets, log_without_secrets
from rollyard.sidecar.transfers import fetch_plan
from rollyard.storage import layout
from rollyard.storage.store import Store
from rollyard.util.concurrency import first_of
from rollyard.util.redaction import Redactor

log = logging.getLogger(__name__)

_STOPPED = "the pod was told to stop before the attempt had finished"
_LAST_SECONDS = 20  # for uploads after SIGTERM, within the pod's grace period of 30
_THREADS = 3
_MAX_MESSAGE = 600  # characters, so that a termination message is never cut


async def main(environment: Mapping[str, str], paths: PodPaths, port: int = PROXY_PORT) -> int:
    """Returns the exit code, which is 0 unless SIGTERM came.

    If every container of an evicted pod exits with 0, the kubelet can publish it as Succeeded and drop the
    reason, and a full disk would then pass for a disruption.
    """
    terminated = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, terminated.set)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
    redactor = Redactor(find_secrets(environment))
    log_without_secrets(redactor)
    try:
        last_words = await _conduct(environment, paths, port, redactor, terminated)
    except AttemptFailed as error:
        last_words = Termination(committed=False, failure=error.failure, agent_started=False)
    except AttemptClosed:
        log.info("the attempt already has a report, so this pod runs nothing")
        last_words = Termination(committed=False, agent_started=False)
    except NeedsVolumes as needs:
        last_words = Termination(committed=False, volumes=needs.volumes, agent_started=False)
    except Exception as error:
        log.exception("the sidecar failed")
        last_words = Termination(committed=False, failure=_own_fault(error))
    if failure := last_words.failure:
        failure.message = clean(failure.message, redactor)[:_MAX_MESSAGE]
    paths.termination_log.write_bytes(codec.encode(last_words))
    return 128 + signal.SIGTERM if terminated.is_set() else 0


async def _conduct(
    environment: Mapping[str, str], paths: PodPaths, port: int, redactor: Redactor, terminated: asyncio.Event
) -> Termination:
    plan = await fetch_plan(environment)
    if plan.agent.model:
        _reserve_threads()
    store = Store(plan.store_options)
    uri, affinity = layout.Artifacts(plan.artifacts).attempt(plan.attempt), f"{plan.uid}-{plan.attempt}"
    recording = Recording(
        plan.agent, store, uri, affinity=affinity, redactor=redactor, work_dir=paths.work, port=port
    )
    attempt = Attempt(plan, paths, store, recording, Outputs(paths.work / layout.OUTPUTS, redactor.data))
    attempt.redactor, attempt.egress = redactor, EgressControl(port and GATE_PORT)
    attempt.report.failure = await _run(attempt, terminated)
    committing = asyncio.create_task(commit(attempt, redactor))
    await _unless(terminated, committing, _LAST_SECONDS)
    if committing.cancelled():
        started = attempt.report.of_step(None).agent is not None
        return Termination(committed=False, failure=_disrupted(_STOPPED), agent_started=started)
    return committing.result()


async def _run(attempt: Attempt, terminated: asyncio.Event) -> Failure | None:
    """Runs the phases until SIGTERM, and returns what ended them from outside, if anything did."""
    running = asyncio.create_task(run_phases(attempt))
    await _unless(terminated, running, 0)
    if running.cancelled():
        failure = _disrupted(_STOPPED)
    elif (error := running.exception()) is None:
        return None
    elif isinstance(error, AttemptClosed | NeedsVolumes):
        raise error
    elif isinstance(error, AttemptFailed):
        failure = error.failure
    else:
        log.error("the sidecar failed", exc_info=error)
        failure = _own_fault(error)
    log.warning("%s: %s", failure.outcome, failure.message)
    return failure


async def _unless(terminated: asyncio.Event, task: asyncio.Task[object], grace: float) -> None:
    """Waits for a task, but cancels it `grace` seconds after SIGTERM."""
    await first_of(asyncio.wait([task]), terminated.wait())
    if grace and not task.done():
        await asyncio.wait([task], timeout=grace)
    if task.cancel():
        await asyncio.wait([task])


def _reserve_threads() -> None:
    """A pod has one limit on processes. An agent that uses it up must not fail the sidecar for a retry."""
    executor, together = ThreadPoolExecutor(_THREADS), threading.Barrier(_THREADS)
    for _ in range(_THREADS):
        executor.submit(together.wait)
    asyncio.get_running_loop().set_default_executor(executor)


def _own_fault(error: BaseException) -> Failure:
    return _disrupted(f"the sidecar failed: {type(error).__name__}: {error}")


def _disrupted(message: str) -> Failure:
    return Failure(outcome=Outcome.DISRUPTED, message=message)
