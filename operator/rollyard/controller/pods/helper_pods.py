"""Short-lived pods that run one of our programs, for what the operator must not or cannot do itself."""

from collections.abc import Iterable
from types import ModuleType
from typing import Generic, TypeVar

from rollyard.api import names
from rollyard.api.rollout import PodOptions
from rollyard.api.settings import Settings, Tenant
from rollyard.attempts.pod_facts import read_pod
from rollyard.attempts.starting import Obstacle, obstacle
from rollyard.controller.pods import platforms
from rollyard.controller.pods.hardening import our_container, pod_defaults
from rollyard.controller.runtime.context import Context
from rollyard.formats import codec
from rollyard.helpers.protocol import REQUEST_VARIABLE
from rollyard.kube.client import PODS, KubeError, Object
from rollyard.util.errors import RollyardError

A = TypeVar("A")

RUNNING = "Running"

_TRIES = 3  # for a pod that ends without an answer


class HelperFailed(RollyardError):
    """No pod will bring an answer."""


def helper_container(
    settings: Settings, tenant: Tenant, program: ModuleType, request: codec.Message
) -> Object:
    """A container that runs a module of `rollyard.helpers` on this request."""
    # The kubelet would fill in $(NAME) in users' text from the container's variables, credentials included.
    text = codec.encode(request).decode().replace("$", "\\u0024")
    return our_container(settings, tenant, names.HELPER_CONTAINER) | {
        "command": ["python", "-m", program.__name__],
        "env": [{"name": REQUEST_VARIABLE, "value": text}],
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }


def build_helper_pod(
    settings: Settings,
    tenant: Tenant,
    kind: str,
    metadata: Object,
    spec: Object,
    options: PodOptions | None = None,
) -> Object:
    """Completes a pod's `metadata` and `spec`. It is placed as `options` and the chart's defaults say."""
    default, own = settings.defaults.pod, options or PodOptions()
    labels = (default.labels or {}) | (own.labels or {}) | metadata["labels"] | {names.HELPER_LABEL: kind}
    annotations = (default.annotations or {}) | (own.annotations or {})
    pod = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata | {"namespace": tenant.name, "labels": labels, "annotations": annotations},
        "spec": pod_defaults(settings, tenant, options) | {"terminationGracePeriodSeconds": 1} | spec,
    }
    return platforms.fit(pod, settings)


class HelperPod(Generic[A]):
    """One request, and as many pods of one name as it takes to get its answer.

    A pod that has answered stays until it is deleted, so a caller that restarts finds the answer again.
    """

    def __init__(self, context: Context, body: Object, answer: type[A]) -> None:
        self._context, self._body, self._answer = context, body, answer
        self.name: str = body["metadata"]["name"]
        self._lost = 0

    @property
    def pod(self) -> Object | None:
        return self._context.cache.get(PODS, self._body["metadata"]["namespace"], self.name)

    async def poll(self) -> A | Obstacle:
        """Takes the next step, and returns the answer or what it is waiting for."""
        if (pod := self.pod) is None:
            pod = await self._create()
        facts = read_pod(pod)
        container = facts.container(names.HELPER_CONTAINER)
        if pod["metadata"].get("deletionTimestamp"):
            await self.delete()
            return Obstacle("Starting", "the pod is being replaced")
        try:  # before the pod has ended, since an injected sidecar keeps it running
            return codec.decode(container.message, self._answer, "the termination message")
        except codec.FormatError:
            pass
        if facts.ended or container.state == "terminated":
            source = facts if facts.reason else container
            await self._give_up_on(f"{source.reason} {source.message[-300:]}".strip())
            return Obstacle("Starting", "the pod is being replaced")
        if facts.phase == RUNNING:
            return Obstacle(RUNNING, "the pod is running")
        if container.reason not in ("", "ContainerCreating"):
            return Obstacle(container.reason, f"{container.reason}: {container.message}")
        return obstacle(facts)

    async def delete(self) -> None:
        """At once: the pod holds nothing, and its node may be lost."""
        if pod := self.pod:
            await self._context.delete(PODS, pod, grace=0)

    async def _create(self) -> Object:
        try:
            return await self._context.create(PODS, self._body["metadata"]["namespace"], self._body)
        except KubeError as error:
            if error.status in (400, 422):
                raise HelperFailed(f"the API server refuses pod {self.name}: {error}") from error
            raise

    async def _give_up_on(self, last_words: str) -> None:
        if self._lost + 1 >= _TRIES:
            raise HelperFailed(f"pod {self.name} ended {_TRIES} times without an answer: {last_words}")
        await self.delete()
        self._lost += 1


async def delete_helpers(context: Context, kind: str, pods: Iterable[Object]) -> None:
    """Deletes those of `pods` that are helpers of this kind, and no other."""
    for pod in pods:
        metadata = pod["metadata"]
        if metadata.get("labels", {}).get(names.HELPER_LABEL) == kind and "deletionTimestamp" not in metadata:
            await context.delete(PODS, pod)
