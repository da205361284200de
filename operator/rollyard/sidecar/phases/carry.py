"""What passes from the sandbox to a separate grader. It streams through the sidecar and touches no disk."""

import logging
import posixpath

from msgspec.structs import replace

from rollyard.formats.plan import Phase
from rollyard.formats.report import PhaseResult
from rollyard.formats.task import Artifact, TaskManifest
from rollyard.runner.protocol import is_within
from rollyard.sidecar.attempt import Attempt
from rollyard.sidecar.errors import BrokenByAgent, RunnerRefused
from rollyard.sidecar.paths import PodPaths
from rollyard.sidecar.runner_client import TRANSFER_TIMEOUT

log = logging.getLogger(__name__)

MAX_BYTES = 4 << 30  # each of these twice: for what the task starts with, and for what the agent adds
MAX_ENTRIES = 500_000


def declared(task: TaskManifest, workdir: str, paths: PodPaths) -> list[Artifact]:
    """The task's artifacts with absolute sources, and the folder that Harbor always collects."""
    found = [
        replace(each, source="/" + posixpath.normpath(posixpath.join(workdir, each.source)).lstrip("/"))
        for each in task.artifacts
        if not each.service
    ]
    if all(each.source != paths.artifacts for each in found):
        found.insert(0, Artifact(source=paths.artifacts))
    return [each for index, each in enumerate(found) if each not in found[:index]]


def carried(task: TaskManifest, workdir: str, paths: PodPaths) -> list[Artifact]:
    """A task that was written for a separate verifier gets what it would in Harbor: only its artifacts."""
    excluded: dict[str, list[str]] = {}  # a source that is declared twice loses only what both exclude
    for each in declared(task, workdir, paths):
        excluded[each.source] = [
            one for one in excluded.get(each.source, each.exclude) if one in each.exclude
        ]
    if not (task.separate and (task.artifacts or task.collect or task.verifier_environment)):
        if workdir != "/":
            excluded[workdir] = []
        elif not (task.artifacts or task.separate):
            raise RunnerRefused(
                "Separate grading carries the working directory over, and here it is /: "
                "set environment.workdir in task.toml, or declare the artifacts that the tests read"
            )
    kept: list[Artifact] = []
    for source in sorted(excluded, key=len):
        if source == "/":
            raise RunnerRefused("Separate grading cannot carry over the artifact /: name what the tests read")
        if not any(is_within(source, outer.source) and not outer.exclude for outer in kept):
            kept.append(Artifact(source=source, exclude=excluded[source]))
    return [each for each in kept if not is_within(each.source, paths.tests)]


async def measure(attempt: Attempt, phase: Phase, _: PhaseResult) -> None:
    """Checks and sizes the carried paths before the agent starts, so that it is charged only for its own."""
    sandbox, grader = attempt.sandbox, attempt.containers[phase.container]
    for each in carried(attempt.task, sandbox.workdir, attempt.paths):
        if await sandbox.can_write(each.source) and not await grader.can_write(each.source):
            raise RunnerRefused(
                f"the user of the verifier's image cannot write to {each.source}, which is carried over: "
                "give it to that user in the image"
            )
        found = await sandbox.runner.ask(
            "measure",
            source=each.source,
            exclude=each.exclude,
            max_bytes=MAX_BYTES,
            max_entries=MAX_ENTRIES,
            allow=TRANSFER_TIMEOUT,
        )
        if found["overflowed"]:
            raise RunnerRefused(
                f"{each.source} starts out with over {MAX_BYTES >> 30} GiB or {MAX_ENTRIES:,} files, "
                "too much to carry over to the grader: use grading.isolation Shared, or move data out of it"
            )
        if found["entries"] and not attempt.task.separate:
            attempt.removable.add(each.source)
        attempt.carry_limits[each.source] = {
            "max_bytes": found["bytes"] + MAX_BYTES,
            "max_entries": found["entries"] + MAX_ENTRIES,
        }


async def carry(attempt: Attempt, phase: Phase, _: PhaseResult) -> None:
    """Replaces the carried paths in the grader with the sandbox's, which has then done its work."""
    sandbox, grader, paths = attempt.sandbox, attempt.containers[phase.container], attempt.paths
    if phase.step:
        await grader.kill(everything=False)  # what an earlier step's tests left
    for each in carried(attempt.task, sandbox.workdir, paths):
        log.info("carrying over %s", each.source)
        limits = attempt.carry_limits[each.source]
        try:
            async with grader.runner.sending("mirror", destination=each.source) as send:
                reply = await sandbox.runner.fetch(
                    "get", send, source=each.source, exclude=each.exclude, links=True, follow=True, **limits
                )
        except RunnerRefused as error:
            raise RunnerRefused(f"cannot carry {each.source} over to the grader: {error}") from None
        if reply["overflowed"]:
            raise BrokenByAgent(
                f"{each.source} is too large to carry over to the grader: the agent may add "
                f"{MAX_BYTES >> 30} GiB and {MAX_ENTRIES:,} files"
            )
        if reply["found"]:
            attempt.removable.add(each.source)
        elif each.source in attempt.removable:
            await grader.remove(each.source)
        if reply["omitted"]:
            attempt.warn(f"{reply['omitted']} file(s) were not carried over, such as {reply['notes'][0]}")
    await grader.runner.ask("link", allow=60)
    if not phase.step:
        sandbox.runner.close()
    await grader.reset(paths.verifier_logs)
