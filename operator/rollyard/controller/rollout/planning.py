"""From a Rollout to the pod of its next attempt."""

import functools
import hashlib
from collections import OrderedDict
from collections.abc import Callable

import msgspec
from pydantic import ValidationError

from rollyard.agents.prepare import prepare
from rollyard.api import names
from rollyard.api.agent import AgentSpec
from rollyard.api.base import explain
from rollyard.api.rollout import MAX_INLINE_BYTES, DatasetTask, RolloutSpec, TaskSource
from rollyard.api.settings import Tenant
from rollyard.attempts.plan import AttemptId, build_plan, isolation_of
from rollyard.attempts.regrade import keeping_work
from rollyard.attempts.starting import Obstacle
from rollyard.attempts.wiring import agent_has_network, with_variables
from rollyard.controller.pods import platforms
from rollyard.controller.pods.builder import build_pod, has_network, plan_variable, toolchain_image
from rollyard.controller.pods.builds import Builds
from rollyard.controller.pods.doctor import add_doctor
from rollyard.controller.pods.image_check import ImageCheck
from rollyard.controller.pods.network_check import Clearance, NetworkCheck
from rollyard.controller.rollout.images import with_built_images
from rollyard.controller.rollout.prebuilt import with_images_settings
from rollyard.controller.rollout.regrade import plan_regrade
from rollyard.controller.rollout.view import RolloutView
from rollyard.controller.runtime.inherited import with_endpoint
from rollyard.controller.runtime.policy import check_dataset
from rollyard.formats import codec
from rollyard.formats.task import Environment, TaskManifest
from rollyard.kube.client import Object
from rollyard.storage import layout
from rollyard.storage.store import Store
from rollyard.tasks import datasets, inline
from rollyard.util.errors import RollyardError

_NO_AGENT = AgentSpec.model_validate({"preset": "nop"})
_REMEMBERED_TASKS = 256
_VOLUMES_SECONDS = 3600  # since a tag can come to mean another image


class Planner:
    """Plans pods, and remembers what that took: tasks' manifests, and which images need volumes."""

    def __init__(
        self, now: Callable[[], float], network: NetworkCheck, builds: Builds, images: ImageCheck
    ) -> None:
        self._now, self._network, self.builds, self._images = now, network, builds, images
        self._manifests: OrderedDict[tuple[str, bytes], TaskManifest] = OrderedDict()
        self._volumes: dict[tuple[object, ...], tuple[float, dict[str, list[str]]]] = {}

    async def pod(
        self, rollout: RolloutView, store: Store, benchmark: Object | None = None
    ) -> Object | Obstacle:
        """The open attempt's pod, or what stands in its way. It also pins the task's version in the status.

        Raises StoreError if the store is down, and another RollyardError for a Rollout that cannot work.
        """
        settings, tenant, status, attempt = (
            rollout.settings(),
            rollout.tenant,
            rollout.status,
            rollout.attempt,
        )
        assert attempt, "an attempt is open"
        try:
            spec, agent = RolloutSpec.model_validate(rollout.spec), AgentSpec.model_validate(rollout.agent)
        except ValidationError as error:
            raise RollyardError(explain(error)) from error
        agent = _NO_AGENT if spec.regrade else with_endpoint(agent, status.agent or "", benchmark)
        if spec.task.dataset:
            spec.task.dataset.digest = status.task_digest or spec.task.dataset.digest
        dataset, task = await self._task(spec.task, tenant, store)
        status.task_digest = task.digest
        task = with_variables(task, spec.variables or ())
        warnings: list[str] = []
        built = await with_built_images(self.builds, rollout, benchmark, store, dataset, task)
        if isinstance(built, TaskManifest) and settings.inspect_images:
            ask = functools.partial(
                self._images.ask, tenant, rollout.name, settings=settings, options=spec.pod
            )
            built = with_images_settings(built, ask, warnings)
        if isinstance(built, Obstacle):
            return built
        task = built
        isolation, toolchain = isolation_of(task, spec), bool(toolchain_image(agent, settings))
        verifier = task.verifier_environment if isolation == "Separate" else None
        network = (task.environment.network and (not verifier or verifier.network)) or agent_has_network(task)
        if agent.folder:
            check_dataset(agent.folder.uri, tenant)
        prepared = prepare(
            agent, status.agent or "", toolchain=toolchain, network=network, task=task.environment
        )
        prepared.capture.count_doubt = rollout.counts_doubt
        prepared.launch.env = rollout.draw_variables | prepared.launch.env
        where = AttemptId(
            rollout.namespace,
            rollout.name,
            rollout.uid,
            attempt.number,
            rollout.artifacts.uri,
            tenant.store.options,
        )
        images = task.environment.image, verifier and verifier.image, isolation, task.needs_root
        volumes = self._folder_volumes((tenant.name, *images), status.folder_volumes)
        plan = build_plan(
            where, task, datasets.bundle_uri(dataset, task.digest), prepared, spec, settings, volumes
        )
        draft = rollout.draft()
        draft.metadata = task.metadata
        draft.warnings += warnings
        draft.provenance.capture_mode, draft.provenance.isolation = prepared.capture.mode, isolation
        draft.provenance.base_url = agent.model.base_url if agent.model else None
        draft.provenance.agent_folder = agent.folder.digest if agent.folder else None
        if task.environment.gpu_types:
            draft.warnings.append("the task's gpu_types do not steer scheduling: pod.nodeSelector does")
        if spec.regrade:
            regraded = await plan_regrade(plan, spec.regrade, draft, store, tenant)
            if isinstance(regraded, Obstacle):
                return regraded
            plan = regraded
        elif spec.grading and spec.grading.keep_workspace:
            plan = keeping_work(plan)
        clearance = Clearance() if has_network(plan) else self._network.ask(tenant.name, settings, spec.pod)
        if isinstance(clearance, Obstacle):
            return clearance
        variable, stored = plan_variable(plan)
        if stored:
            await store.put(stored.uri, codec.encode(plan))
        if clearance.warning:
            draft.warnings.append(clearance.warning)
        pod = build_pod(plan, variable, draft, agent, spec, settings, tenant, clearance.guard)
        if label := rollout.item["metadata"].get("labels", {}).get(names.BENCHMARK_LABEL):
            pod["metadata"]["labels"][names.BENCHMARK_LABEL] = label
        add_doctor(pod, rollout.item)
        return platforms.fit(pod, settings)

    def _folder_volumes(
        self, images: tuple[object, ...], own: dict[str, list[str]] | None
    ) -> dict[str, list[str]]:
        """What one Rollout's first pod showed of its images spares the next Rollouts theirs."""
        now = self._now()
        if own:
            fresh = {key: each for key, each in self._volumes.items() if each[0] > now}
            self._volumes = fresh | {images: (now + _VOLUMES_SECONDS, own)}
        until, volumes = self._volumes.get(images, (0, {}))
        return volumes if until > now else {}

    async def _task(self, source: TaskSource, tenant: Tenant, store: Store) -> tuple[str, TaskManifest]:
        uri = source.dataset.uri if source.dataset else layout.inline_dataset(tenant.store.url, tenant.name)
        if source.dataset:
            check_dataset(uri, tenant)
        key = uri, hashlib.sha256(source.model_dump_json().encode()).digest()
        if not (task := self._manifests.get(key)):
            task = await _fetch(source, uri, store)
            if (
                source.dataset and source.dataset.digest
            ):  # anything else can change, or be expired by a bucket rule
                self._manifests[key] = task
                if len(self._manifests) > _REMEMBERED_TASKS:
                    self._manifests.popitem(last=False)
        return uri, task


async def _fetch(source: TaskSource, uri: str, store: Store) -> TaskManifest:
    if source.dataset:
        task = await datasets.resolve(store, uri, source.dataset.name, source.dataset.digest)
        return _with_images(task, source.dataset)
    assert source.inline, "the API server admits exactly one source"
    given = source.inline
    size = sum(len(text.encode()) for text in (given.instruction, *given.files, *given.files.values()))
    if size > MAX_INLINE_BYTES:
        raise RollyardError(
            f"the inline task is {size >> 10} KiB, over the limit of {MAX_INLINE_BYTES >> 10} KiB: "
            "use `rollyard tasks push` and task.dataset"
        )
    return await inline.push_inline(
        store, uri, image=given.image, instruction=given.instruction, files=given.files
    )


def _with_images(task: TaskManifest, source: DatasetTask) -> TaskManifest:
    def filled(environment: Environment, image: str | None) -> Environment:
        return msgspec.structs.replace(environment, image=environment.image or image)

    verifier, images = task.verifier_environment, source.service_images or {}
    return msgspec.structs.replace(
        task,
        environment=filled(task.environment, source.image),
        verifier_environment=verifier and filled(verifier, source.verifier_image),
        services=[
            msgspec.structs.replace(
                each, environment=filled(each.environment, images.get(each.environment.digest or ""))
            )
            for each in task.services
        ],
    )
