"""Keeps the agent's work in the store, and puts it back in place of the agent for a regrade.

It travels in parts through memory, since the sidecar's disk counts against the sandbox's limit.
"""

import asyncio
import functools
import gzip
import hashlib
import io
import logging
from collections.abc import Awaitable, Callable
from typing import TypeVar

from rollyard.formats import codec
from rollyard.formats.outcomes import Outcome
from rollyard.formats.plan import Phase
from rollyard.formats.report import PhaseResult, Report
from rollyard.formats.workspace import Workspace
from rollyard.runner import protocol
from rollyard.runner.protocol import Frame
from rollyard.runner.reading import Walk
from rollyard.sidecar.attempt import Attempt
from rollyard.sidecar.errors import AttemptFailed, RunnerRefused
from rollyard.sidecar.outputs import OVERLAP
from rollyard.sidecar.transfers import persist
from rollyard.storage import layout
from rollyard.storage.store import NotFound

log = logging.getLogger(__name__)

T = TypeVar("T")

_ROOTS = ["/", "/dev/shm"]
_NOT_WORK = ["/proc", "/sys", "/dev", "/rollyard"]
_NOT_INPUTS = ("tests", "solution")
_IDLE = {"sh", "bash", "dash", "ash", "sleep", "tail", "tini", "dumb-init"}  # what only keeps a container up
_OF_THE_TESTS = (layout.REPORT, layout.GRADER_LOG, layout.OUTPUTS)


async def baseline(attempt: Attempt, phase: Phase, _: PhaseResult) -> None:
    """Notes which files there are before the agent."""
    skip = [*_NOT_WORK, attempt.paths.tests]
    await attempt.sandbox.runner.ask("baseline", roots=_ROOTS, skip=skip, allow=phase.seconds)


async def keep(attempt: Attempt, _: Phase, result: PhaseResult) -> None:
    """Stores what has changed since `baseline`. Work that cannot be kept is still graded."""
    sandbox = attempt.sandbox
    services = set((await sandbox.runner.ask("running"))["names"]) - _IDLE
    processes = sorted({*(await sandbox.inspect()).names, *services})
    result.workspace = kept = Workspace(inputs=_inputs(attempt), processes=processes[:10])
    log.info("keeping the agent's work")
    try:
        await _upload(attempt, kept)
    except RunnerRefused as error:
        kept.problem = str(error)
        attempt.warn(f"the agent's work was not kept, so it cannot be regraded: {error}")


async def _upload(attempt: Attempt, kept: Workspace) -> None:
    part, content, more = bytearray(), b"", True
    has_secret = False

    async def take(frame: Frame) -> None:
        nonlocal content, has_secret
        content = content[-OVERLAP:] + frame[1]
        has_secret |= attempt.outputs.has_secret(content)
        part.extend(protocol.frame(*frame))

    while more:
        part.clear()
        more = (await attempt.sandbox.runner.fetch("changed_files", take))["more"]
        if has_secret:
            raise RunnerRefused("a file holds the value of a Secret, which is never stored")
        data = await asyncio.to_thread(gzip.compress, part, 1)
        kept.parts += 1
        await _persist(attempt, attempt.store.put, _own(attempt, layout.workspace_part(kept.parts)), data)


async def restore(attempt: Attempt, phase: Phase, result: PhaseResult) -> None:
    """Stands in for the agent: makes its changes again, and takes over its record."""
    plan, sandbox = attempt.plan, attempt.sandbox
    assert plan.regrade, "only a regrade restores"
    folder = layout.Artifacts(plan.regrade.artifacts).attempt(plan.regrade.attempt)
    users = (each.user for each in plan.phases if each.container == phase.container)
    await sandbox.mark(*users, excepted=attempt.left_sessions)
    log.info("restoring the agent's work from %s", folder)
    try:
        uri = layout.join(folder, layout.REPORT)
        source = codec.decode(await _persist(attempt, attempt.store.get, uri), Report, uri)
        kept = source.workspace
        assert kept, "the operator has checked it"
        if kept.inputs != _inputs(attempt):
            raise RunnerRefused("the task's files that the agent worked on have changed, not only its tests")
        for number in range(1, kept.parts + 1):
            await _replay(attempt, layout.join(folder, layout.workspace_part(number)))
        await sandbox.runner.ask("finish_replay", allow=phase.seconds)
        await _copy_record(attempt, folder)
    except (RunnerRefused, NotFound, EOFError, gzip.BadGzipFile) as error:
        raise AttemptFailed(Outcome.NOT_REGRADABLE, f"the work cannot be restored: {error}") from None
    result.agent, result.workspace, attempt.report.capture = source.agent, kept, source.capture
    attempt.report.timings["agent"] = source.timings.get("agent", 0)


async def _replay(attempt: Attempt, uri: str) -> None:
    part = io.BytesIO(gzip.decompress(await _persist(attempt, attempt.store.get, uri)))
    await attempt.sandbox.runner.send("replay", protocol.read_frames(part))


async def _copy_record(attempt: Attempt, folder: str) -> None:
    """The agent's log, calls and work, so that a regrade is read, exported and regraded like any run."""

    async def copy() -> None:
        async for uri in attempt.store.list(folder):
            if (name := uri.removeprefix(f"{folder}/")) not in _OF_THE_TESTS:
                await attempt.store.put(_own(attempt, name), await attempt.store.get(uri))

    await _persist(attempt, copy)


def _inputs(attempt: Attempt) -> str:
    """The digest of the bundle's folders that are there while the agent works, without their times."""
    digest = hashlib.sha256()
    for top in sorted(each for each in attempt.bundle.glob("*/") if each.name not in _NOT_INPUTS):
        for kind, payload in Walk(str(top)):
            entry = protocol.decode(payload) if kind == protocol.ENTRY else None
            digest.update(repr((top.name, entry["path"], entry.get("target"))).encode() if entry else payload)
    return f"sha256:{digest.hexdigest()}"


def _own(attempt: Attempt, name: str) -> str:
    return layout.Artifacts(attempt.plan.artifacts).attempt(attempt.plan.attempt, name)


async def _persist(attempt: Attempt, call: Callable[..., Awaitable[T]], *arguments: object) -> T:
    return await persist(functools.partial(call, *arguments), attempt.plan.timeouts.store)
