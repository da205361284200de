"""From a Rollout to the pod of its next attempt."""

import hashlib
from collections import OrderedDict

import msgspec
from pydantic import ValidationError

from rollyard.agents.prepare import prepare
from rollyard.api import names
from rollyard.api.agent import AgentSpec
from rollyard.api.base import explain
from rollyard.api.rollout import MAX_INLINE_BYTES, DatasetTask, Grading, RolloutSpec, TaskSource, Timeouts
from rollyard.api.settings import Settings, Tenant
from rollyard.controller.pods.builder import build_pod, toolchain_image
from rollyard.controller.rollout.subject import Subject
from rollyard.controller.runtime.policy import check_dataset, start_limit
from rollyard.formats import plan
from rollyard.formats.task import Environment, TaskManifest
from rollyard.kube.client import Object
from rollyard.storage import layout
from rollyard.storage.store import Store
from rollyard.tasks import datasets, inline
from rollyard.util.durations import parse_duration
from rollyard.util.errors import RollyardError

_REMEMBERED_TASKS = 256


class Planner:
    """Raises StoreError if the store is down, and another RollyardError for a Rollout that cannot work."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._manifests: OrderedDict[tuple[str, bytes], TaskManifest] = OrderedDict()

    async def pod(self, subject: Subject, store: Store) -> Object:
        """Also pins the task's version in the subject's status."""
        try:
            spec, agent = RolloutSpec.model_validate(subject.spec), AgentSpec.model_validate(subject.agent)
        except ValidationError as error:
            raise RollyardError(explain(error)) from error
        if spec.task.dataset:
            spec.task.dataset.digest = subject.status.task_digest or spec.task.dataset.digest
        dataset, task = await self._task(spec.task, subject.tenant, store)
        subject.status.task_digest = task.digest
        attempt = make_plan(
            subject, spec, agent, task, datasets.bundle_uri(dataset, task.digest), self._settings
        )
        draft = subject.draft()
        draft.metadata = task.metadata
        draft.provenance.capture_mode = attempt.agent.capture.mode
        draft.provenance.isolation = attempt.isolation
        if task.environment.gpu_types:
            draft.warnings.append("the task's gpu_types do not steer scheduling: pod.nodeSelector does")
        pod = build_pod(attempt, draft, agent, spec, self._settings, subject.tenant)
        if benchmark := subject.item["metadata"].get("labels", {}).get(names.BENCHMARK_LABEL):
            pod["metadata"]["labels"][names.BENCHMARK_LABEL] = benchmark
        return pod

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

    verifier = task.verifier_environment
    return msgspec.structs.replace(
        task,
        environment=filled(task.environment, source.image),
        verifier_environment=verifier and filled(verifier, source.verifier_image),
    )


def make_plan(
    subject: Subject, spec: RolloutSpec, agent: AgentSpec, task: TaskManifest, bundle: str, settings: Settings
) -> plan.Plan:
    grading, own, default = spec.grading or Grading(), spec.timeouts or Timeouts(), settings.defaults.timeouts
    isolation = grading.isolation or ("Separate" if task.separate else "Shared")
    verifier = task.verifier_environment if isolation == "Separate" else None
    for label, environment in (("", task.environment), ("'s verifier", verifier)):
        if environment and not environment.image:
            raise RollyardError(
                f"the task{label} has no image: run `rollyard tasks build` and push it again, "
                f"or give an image for environment {environment.digest}"
            )

    def limit(given: str | None, of_task: float | None, fallback: str) -> float:
        return parse_duration(given) if given else of_task or parse_duration(fallback)

    return plan.Plan(
        namespace=subject.namespace,
        name=subject.name,
        uid=subject.uid,
        attempt=subject.status.attempt or 0,
        artifacts=subject.artifacts.uri,
        store_options=subject.tenant.store.options,
        bundle=bundle,
        task=task,
        agent=prepare(
            agent,
            subject.status.agent or "",
            toolchain=bool(toolchain_image(agent, settings)),
            network=task.environment.network,
        ),
        timeouts=plan.Timeouts(
            start=start_limit(subject.spec, settings),
            agent=limit(own.agent, task.agent.timeout_seconds, default.agent),
            grading=limit(own.grading, task.verifier.timeout_seconds, default.grading),
            store=parse_duration(settings.store_retry_for),
        ),
        isolation=isolation,
        require_files=grading.require_files or [],
    )
