"""The phase that runs a task's collect hooks in its services, and takes their artifacts."""

import asyncio
import logging

from rollyard.formats import pod
from rollyard.formats.plan import GRADER, Phase
from rollyard.formats.report import PhaseResult
from rollyard.formats.task import Artifact, Environment, TaskManifest
from rollyard.sidecar import runner_client
from rollyard.sidecar.attempt import Attempt
from rollyard.sidecar.container import Container
from rollyard.sidecar.errors import RunnerError, RunnerRefused, RunnerUnresponsive
from rollyard.sidecar.phases import carry

log = logging.getLogger(__name__)

_ATTACH_SECONDS = 30


async def collect(attempt: Attempt, phase: Phase, _: PhaseResult) -> None:
    """A grader gets each artifact at its own path. As in Harbor, a failure here does not end the attempt."""
    task = attempt.task
    for name in task.visited_services:
        try:
            await _visit(attempt, phase, task, name)
        except RunnerError as error:
            attempt.warn(f"nothing more was collected from the service {name}: {error}")
    if phase.container == GRADER:
        await attempt.containers[GRADER].runner.ask("link", allow=60)


async def _visit(attempt: Attempt, phase: Phase, task: TaskManifest, name: str) -> None:
    service = await _attach(attempt, name)
    try:
        for hook in (each for each in task.collect if each.service == name):
            log.info("running the collect hook `%s` in %s", hook.command[:200], name)
            await service.configure(None)
            job = await service.start([service.shell, "-c", hook.command], user=hook.user)
            if not await service.finishes(job, hook.timeout_seconds) or job.exit_code:
                attempt.warn(
                    f"the collect hook `{hook.command[:200]}` failed in {name}: {job.last_words(200)}"
                )
        artifacts = [each for each in task.artifacts if each.service == name]
        await attempt.outputs.add_artifacts(service, artifacts, attempt.output_name("artifacts"))
        for each in artifacts if phase.container == GRADER else ():
            await _carry(service, attempt.containers[GRADER], each)
    finally:
        service.runner.close()


async def _attach(attempt: Attempt, name: str) -> Container:
    """The service's runner has been waiting beside its first process, and waits again afterwards."""
    listener = runner_client.listen(attempt.paths.services / pod.service_container(name) / pod.SERVICE_SOCKET)
    try:
        async with asyncio.timeout(_ATTACH_SECONDS):
            runner = await runner_client.accept(listener, f"service {name}")
    except TimeoutError:
        raise RunnerUnresponsive("it is not running") from None
    return Container(runner, Environment(), forced_root=False)


async def _carry(service: Container, grader: Container, artifact: Artifact) -> None:
    limits = {"max_bytes": carry.MAX_BYTES, "max_entries": carry.MAX_ENTRIES}
    async with grader.runner.sending("mirror", destination=artifact.source) as send:
        try:
            await service.runner.fetch(
                "get",
                send,
                source=artifact.source,
                exclude=artifact.exclude,
                links=True,
                follow=True,
                **limits,
            )
        except RunnerError as error:  # the grader must still get the end of the transfer
            problem: RunnerError | None = error
        else:
            problem = None
    if problem:
        raise RunnerRefused(f"cannot carry {artifact.source} over to the grader: {problem}")
