"""Builds the images of environments that have none, each once for a namespace.

An image's record in the namespace's store is the proof that it was built. A build belongs to no Rollout: it
goes on while any asks for it. Its failure is remembered for the runs that asked, so that a thousand rollouts
do not repeat it, while a new run or a retry round tries again.
"""

import asyncio
import contextlib
import hashlib
import logging
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from rollyard.api import names
from rollyard.api.settings import Tenant
from rollyard.attempts.pod_facts import PodFacts, read_pod
from rollyard.attempts.starting import BUILDING, GATED, Obstacle, refusal
from rollyard.controller.pods import build_pod, helper_pods
from rollyard.controller.pods.helper_pods import HelperFailed, HelperPod
from rollyard.controller.runtime.context import Context, Key
from rollyard.controller.runtime.queue import loop_time
from rollyard.formats.build import BuiltImage, StoredRecipe
from rollyard.formats.outcomes import Outcome
from rollyard.helpers.build.messages import BuildAnswer, BuildRequest
from rollyard.kube.client import PODS, KubeError, Object
from rollyard.storage import layout
from rollyard.tasks.datasets.read import context_uri, recipe_uri
from rollyard.util.durations import format_duration, parse_duration
from rollyard.util.errors import RollyardError
from rollyard.util.retry import retry

log = logging.getLogger(__name__)

_TRIES = 3  # for a build that the registry breaks off
_POLL_SECONDS = 0.5
_UNWANTED_SECONDS = 60
_KEEP_FAILURE_SECONDS = 24 * 3600
_LAST_WORDS_SECONDS = 15  # for the pod to say why its builder ended


class Asker(NamedTuple):
    """A Rollout that needs an image. `run` is the same for all of one round of one Benchmark."""

    tenant: Tenant
    name: str
    run: str


class BuildFailure(NamedTuple):
    """Why there is no image."""

    obstacle: Obstacle
    log: str | None = None  # its URI


@dataclass
class _Build:
    asked: float
    state: Obstacle | BuildFailure
    runs: set[str] = field(default_factory=set)
    waiting: set[str] = field(default_factory=set)


class Builds:
    """One for the operator."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._builds: dict[tuple[str, str], _Build] = {}
        self._turns = defaultdict[str, asyncio.Semaphore](
            lambda: asyncio.Semaphore(context.settings.builds.parallelism)
        )
        self._tasks: set[asyncio.Task[None]] = set()

    async def ask(self, asker: Asker, dataset: str, digest: str) -> BuiltImage | BuildFailure | Obstacle:
        """The image, or why there is none, or what it waits for. The asker is woken when that changes."""
        tenant, tag = asker.tenant, f"env-{digest.removeprefix('sha256:')}"
        key, store = (tenant.name, tag), self._context.stores[tenant.name]
        if not self._known(key, asker):
            if built := await store.load(_stored(tenant, tag, "json"), BuiltImage):
                return built
            request = self._request(
                tenant, dataset, digest, await store.load(recipe_uri(dataset, digest), StoredRecipe)
            )
            if not self._known(key, asker):
                self._start(key, request)
        build = self._builds[key]
        build.asked = loop_time()
        build.runs.add(asker.run)
        build.waiting.add(asker.name)
        return build.state

    async def forget_unpullable(self, tenant: Tenant, pod: PodFacts) -> None:
        """Has an image of ours built again by whoever next needs it, if the registry has lost it."""
        for container in pod.containers.values():
            repository, _, tag = container.image.partition("@")[0].rpartition(":")
            if "ImagePull" in container.reason and tenant.builds and repository == tenant.builds.repository:
                await self._context.stores[tenant.name].delete(_stored(tenant, tag, "json"))

    def _known(self, key: tuple[str, str], asker: Asker) -> bool:
        build = self._builds.get(key)
        return build is not None and (isinstance(build.state, Obstacle) or asker.run in build.runs)

    def _request(
        self, tenant: Tenant, dataset: str, digest: str, recipe: StoredRecipe | None
    ) -> BuildRequest:
        assert tenant.builds, "only such a namespace asks"
        if recipe is None:
            raise RollyardError(
                f"the task has no image, and {dataset} lacks its build context: push it again"
            )
        if not recipe.archive:
            raise RollyardError(
                f"its image cannot be built in the cluster ({recipe.problem}): use `rollyard tasks build`"
            )
        settings, tag = self._context.settings, f"env-{digest.removeprefix('sha256:')}"
        return BuildRequest(
            digest=digest,
            recipe=recipe,
            context=context_uri(dataset, recipe.archive),
            record=_stored(tenant, tag, "json"),
            log=_stored(tenant, tag, "log"),
            repository=tenant.builds.repository,
            tag=tag,
            secret=build_pod.SECRET_DIR if tenant.builds.secret_name else None,
            plain_http=settings.builds.plain_http,
            mirrors=settings.builds.mirrors,
            store_options=tenant.store.options,
            store_seconds=parse_duration(settings.store_retry_for),
        )

    def _start(self, key: tuple[str, str], request: BuildRequest) -> None:
        now, earlier = loop_time(), self._builds.get(key)
        self._builds = {
            name: each for name, each in self._builds.items() if now - each.asked < _KEEP_FAILURE_SECONDS
        }
        queued = Obstacle(BUILDING, "its image waits for its turn to be built")
        build = self._builds[key] = _Build(now, queued, earlier.runs if earlier else set())
        task = asyncio.create_task(self._run(key, build, request))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _run(self, key: tuple[str, str], build: _Build, request: BuildRequest) -> None:
        context, namespace, failure = self._context, key[0], None
        try:
            async with self._turns[namespace]:
                failure = await self._in_pod(context.tenants[namespace], build, request)
        except Exception:
            log.exception("the build of %s failed, and will be repeated", request.tag)
            await asyncio.sleep(_LAST_WORDS_SECONDS)
        if failure:
            build.state = failure
        else:
            self._builds.pop(key, None)
        for name in build.waiting:
            context.queue.add(Key("Rollout", namespace, name))

    async def _in_pod(self, tenant: Tenant, build: _Build, request: BuildRequest) -> BuildFailure | None:
        """None if the image is there, or nobody wants it any more."""
        context = self._context
        try:
            helper = HelperPod(
                context, build_pod.pod_for_build(context.settings, tenant, request), BuildAnswer
            )
        except RollyardError as error:  # the chart's builds.resources
            return _failure(str(error))
        for _ in range(_TRIES):
            try:
                answer = await self._follow(
                    helper, build, tenant.builds.secret_name if tenant.builds else None
                )
            except HelperFailed as error:
                answer = BuildAnswer(error=str(error))
            await retry(helper.delete, when=lambda error: isinstance(error, KubeError), seconds=60)
            if not (answer and answer.may_pass and answer.has_log):
                break
        if answer is None or answer.error is None:
            return None
        return _failure(answer.error, request.log if answer.has_log else None, task=answer.task_at_fault)

    async def _follow(
        self, helper: HelperPod[BuildAnswer], build: _Build, secret: str | None
    ) -> BuildAnswer | None:
        limit = parse_duration(self._context.settings.defaults.timeouts.start)
        healthy = loop_time()
        while loop_time() - build.asked < _UNWANTED_SECONDS:
            try:
                state, pause = await helper.poll(), _POLL_SECONDS
            except KubeError as error:
                state, pause = refusal(error), 5.0
            if isinstance(state, BuildAnswer):
                return state
            builder = read_pod(helper.pod).container(names.BUILDER_CONTAINER) if helper.pod else None
            why, patience = state.message, limit
            if builder and builder.reason == "OOMKilled" and builder.exit_code:
                return BuildAnswer(error="it ran out of memory: raise the chart's builds.resources")
            if builder and builder.exit_code:
                why, patience = f"its builder ended ({builder.reason} {builder.message})", _LAST_WORDS_SECONDS
            elif builder and builder.state == "waiting" and builder.message:
                why = f"the builder {builder.image}: {builder.message}"
            elif state.reason in (GATED, helper_pods.RUNNING):
                healthy = loop_time()
            elif state.reason == "Starting" and secret:  # a pod that lacks it says no more than that
                why += f", and needs Secret {secret} to exist"
            if loop_time() - healthy > patience:
                return BuildAnswer(
                    error=f"pod {helper.name} got nowhere in {format_duration(patience)}: {why}"
                )
            build.state = Obstacle(BUILDING, f"its image is being built in pod {helper.name}: {why}")
            await asyncio.sleep(pause)
        return None


async def delete_abandoned(context: Context) -> None:
    """Deletes, for ever, the build pods that have ended and that nothing collects, as after a restart."""
    seen: set[str] = set()
    while True:
        pods = [pod for name in context.tenants for pod in context.cache.all(PODS, name)]
        ended = {pod["metadata"]["uid"]: pod for pod in pods if _is_spent(pod)}
        with contextlib.suppress(KubeError):
            await helper_pods.delete_helpers(
                context, build_pod.KIND, (ended[uid] for uid in seen & ended.keys())
            )
        seen = set(ended)
        await asyncio.sleep(_UNWANTED_SECONDS)


def _is_spent(pod: Object) -> bool:
    if pod["metadata"].get("labels", {}).get(names.HELPER_LABEL) != build_pod.KIND:
        return False
    facts = read_pod(pod)
    return facts.ended or facts.container(names.HELPER_CONTAINER).state == "terminated"


def _stored(tenant: Tenant, tag: str, suffix: str) -> str:
    assert tenant.builds, "only such a namespace has images"
    repository = hashlib.sha256(tenant.builds.repository.encode()).hexdigest()[:12]
    return layout.join(tenant.store.url, "images", repository, f"{tag}.{suffix}")


def _failure(why: str, log_uri: str | None = None, *, task: bool = False) -> BuildFailure:
    outcome = Outcome.SETUP_FAILED if task else Outcome.START_FAILED
    where = " (see build.log)" if log_uri else ""
    message = f"its image could not be built{where}: {why}"
    return BuildFailure(Obstacle("BuildFailed", message, outcome, recoverable=False, final=True), log_uri)
