"""Gives each environment of a task its image: the task's own, the Rollout's, or one built in the cluster."""

from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from rollyard.attempts.starting import Obstacle
from rollyard.controller.pods.builds import Asker, BuildFailure, Builds
from rollyard.controller.rollout.view import RolloutView
from rollyard.formats.build import BuiltImage
from rollyard.formats.task import Environment, Service, TaskManifest
from rollyard.kube.client import Object
from rollyard.storage import layout
from rollyard.storage.store import Store
from rollyard.tasks.harbor.environments import entrypoint_with


async def with_built_images(
    builds: Builds,
    rollout: RolloutView,
    benchmark: Object | None,
    store: Store,
    dataset: str,
    task: TaskManifest,
) -> TaskManifest | Obstacle:
    """The task with the images that it lacked. They are all asked for at once, and so built side by side."""
    digests = dict.fromkeys(each.digest for each in _environments(task) if each.digest and not each.image)
    if not (digests and rollout.tenant.builds):
        return task
    run = (
        f"{benchmark['metadata']['uid']}/{benchmark['spec'].get('retryRound', 0)}"
        if benchmark
        else rollout.uid
    )
    asker = Asker(rollout.tenant, rollout.name, run)
    answers = {digest: await builds.ask(asker, dataset, digest) for digest in digests}
    for answer in answers.values():
        if isinstance(answer, BuildFailure):
            if answer.log and (text := await store.find(answer.log)):
                await store.put(
                    rollout.artifacts.attempt(rollout.status.attempt or 1, layout.BUILD_LOG), text
                )
            return answer.obstacle
    if waiting := [answer for answer in answers.values() if isinstance(answer, Obstacle)]:
        return waiting[0]
    return _filled(task, {digest: each for digest, each in answers.items() if isinstance(each, BuiltImage)})


def _environments(task: TaskManifest) -> Iterator[Environment]:
    yield task.environment
    if task.verifier_environment:
        yield task.verifier_environment
    yield from (service.environment for service in task.services)


def _filled(task: TaskManifest, built: Mapping[str, BuiltImage]) -> TaskManifest:
    def sandbox(environment: Environment) -> Environment:
        """The runner starts its ENTRYPOINT and takes its USER, which the Dockerfile alone may not show."""
        if environment.image or not (image := built.get(environment.digest or "")):
            return environment
        entrypoint = entrypoint_with(environment, image.entrypoint)
        return replace(
            environment, image=image.image, user=environment.user or image.user, entrypoint=entrypoint
        )

    def service(each: Service) -> Service:
        if each.environment.image or not (image := built.get(each.environment.digest or "")):
            return each
        return replace(each, environment=replace(each.environment, image=image.image))

    verifier = task.verifier_environment
    return replace(
        task,
        environment=sandbox(task.environment),
        verifier_environment=verifier and sandbox(verifier),
        services=list(map(service, task.services)),
    )
