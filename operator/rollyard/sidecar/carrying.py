"""What passes from the sandbox to a separate grader. It streams through the sidecar and touches no disk."""

import logging
import posixpath

from rollyard.formats.task import Artifact, TaskManifest
from rollyard.runner.protocol import is_within
from rollyard.sidecar.container import Container
from rollyard.sidecar.errors import Refused
from rollyard.sidecar.link import TRANSFER_PATIENCE
from rollyard.sidecar.places import Places

log = logging.getLogger(__name__)

MAX_BYTES = 4 << 30  # each of these twice: for what the task starts with, and for what the agent adds
MAX_ENTRIES = 500_000

Limits = dict[str, dict[str, int]]  # by source


def declared(task: TaskManifest, workdir: str, places: Places) -> list[Artifact]:
    """The task's artifacts with absolute sources, and the folder that Harbor always collects."""
    found = {places.artifacts: Artifact(source=places.artifacts)}
    for each in task.artifacts:
        source = "/" + posixpath.normpath(posixpath.join(workdir, each.source)).lstrip("/")
        found[source] = Artifact(source=source, destination=each.destination, exclude=each.exclude)
    return list(found.values())


def carried(task: TaskManifest, workdir: str, places: Places) -> list[Artifact]:
    """A task that was written for a separate verifier gets what it would in Harbor: only its artifacts."""
    paths = declared(task, workdir, places)
    if not (task.separate and (task.artifacts or task.collect or task.verifier_environment)):
        if workdir != "/":
            paths.insert(0, Artifact(source=workdir))
        elif not (task.artifacts or task.separate):
            raise Refused(
                "Separate grading carries the working directory over, and here it is /: "
                "set environment.workdir in task.toml, or declare the artifacts that the tests read"
            )
    kept: list[Artifact] = []
    for each in sorted(paths, key=lambda each: len(each.source)):
        if each.source == "/":
            raise Refused("Separate grading cannot carry over the artifact /: name what the tests read")
        if not any(is_within(each.source, outer.source) and not outer.exclude for outer in kept):
            kept.append(each)
    return [each for each in kept if not is_within(each.source, places.tests)]


async def check(sandbox: Container, grader: Container, paths: list[Artifact]) -> None:
    """Before the agent starts, so that the task's fault is not later taken for the agent's."""
    for each in paths:
        here, there = [
            (await side.link.ask("writable", path=each.source))["writable"] for side in (sandbox, grader)
        ]
        if here and not there:
            raise Refused(
                f"the user of the verifier's image cannot write to {each.source}, which is carried over: "
                "give it to that user in the image"
            )


async def measure(sandbox: Container, paths: list[Artifact]) -> Limits:
    """Just before the agent starts, so that it is charged only for what it adds."""
    limits = {}
    for each in paths:
        found = await sandbox.link.ask(
            "measure",
            source=each.source,
            exclude=each.exclude,
            max_bytes=MAX_BYTES,
            max_entries=MAX_ENTRIES,
            allow=TRANSFER_PATIENCE,
        )
        if found["overflowed"]:
            raise Refused(
                f"{each.source} starts out with over {MAX_BYTES >> 30} GiB or {MAX_ENTRIES:,} files, "
                "too much to carry over to the grader: use grading.isolation Shared, or move data out of it"
            )
        limits[each.source] = {
            "max_bytes": found["bytes"] + MAX_BYTES,
            "max_entries": found["entries"] + MAX_ENTRIES,
        }
    return limits


async def carry(
    sandbox: Container, grader: Container, paths: list[Artifact], limits: Limits, places: Places
) -> list[str]:
    """Returns warnings."""
    log.info("carrying over %s", ", ".join(each.source for each in paths))
    warnings = []
    for each in paths:
        try:
            async with grader.link.sending("mirror", destination=each.source) as send:
                reply = await sandbox.link.fetch(
                    "get", send, source=each.source, exclude=each.exclude, links=True, **limits[each.source]
                )
        except Refused as error:
            raise Refused(f"cannot carry {each.source} over to the grader: {error}") from None
        if reply["overflowed"]:
            raise Refused(
                f"{each.source} is too large to carry over to the grader: the agent may add "
                f"{MAX_BYTES >> 30} GiB and {MAX_ENTRIES:,} files"
            )
        if reply["omitted"]:
            warnings.append(f"{reply['omitted']} file(s) were not carried over, such as {reply['notes'][0]}")
    # A link to the expected output would pass for the answer.
    forbidden = [places.tests, places.verifier_logs, "/proc", "/dev", "/rollyard"]
    reply = await grader.link.ask("link", forbidden=forbidden, allow=60)
    if reply["dropped"]:
        warnings.append(
            f"{reply['dropped']} link(s) into the grader's own files were not carried over, "
            f"such as {reply['first']}"
        )
    return warnings
