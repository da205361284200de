"""Finds out the ENTRYPOINT and USER of an image that comes with no Dockerfile.

The runner takes ENTRYPOINT's place in a sandbox, and Kubernetes does not say what it replaced. Asking the
registry would need its credentials and a route to it. So a helper pod has the kubelet start the image, once
for each namespace, and the answer is remembered.
"""

import asyncio
import logging
import secrets
from dataclasses import dataclass, field

from rollyard.api import names
from rollyard.api.rollout import PodOptions
from rollyard.api.settings import Settings, Tenant
from rollyard.attempts.pod_facts import read_pod
from rollyard.attempts.starting import GATED, Obstacle, refusal
from rollyard.controller.pods import helper_pods
from rollyard.controller.pods.helper_pods import HelperFailed, HelperPod
from rollyard.controller.runtime.context import Context, Key
from rollyard.controller.runtime.queue import loop_time
from rollyard.helpers import image_probe
from rollyard.helpers.image_probe import ImageAnswer, ImageRequest
from rollyard.kube.client import PODS, KubeError, Object
from rollyard.util.retry import retry

log = logging.getLogger(__name__)

INSPECTING = "InspectingImage"

_KIND = "image-probe"
_FOLDER = "/rollyard/probe"
# A static shell is not held, and the second command keeps it from replacing itself with the first.
_REQUEST = ImageRequest(arguments=["sh", "-c", "sleep 3600; :", "rollyard-probe"], fifo=f"{_FOLDER}/hold")
_AWAIT_FIFO = f"for _ in $(seq 400); do [ -p {_REQUEST.fifo} ] && break; sleep 0.05; done"
_OFFLINE_LABELS = {names.ROLE_LABEL: "rollout", names.NETWORK_LABEL: "none"}
_WAITED_OUT = (GATED, "Unschedulable", "QuotaExceeded")

_POLL_SECONDS = 0.1
_UNWANTED_SECONDS = 60
_UNSEEN_SECONDS = 20  # from the image's start
_DEADLINE_SECONDS = 3600
_KEEP_SECONDS = 3600  # since a tag can come to mean another image
_KEEP_ERROR_SECONDS = 30


@dataclass
class _Probe:
    asked: float
    state: Obstacle
    waiting: set[str] = field(default_factory=set)  # Rollouts


class ImageCheck:
    """One for the operator."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._answers: dict[tuple[str, ...], tuple[float, ImageAnswer]] = {}
        self._probes: dict[tuple[str, str, str], _Probe] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def ask(
        self, tenant: Tenant, rollout: str, image: str, settings: Settings, options: PodOptions | None
    ) -> ImageAnswer | Obstacle:
        """The answer, or what it waits for. The Rollout is woken when there is one."""
        # A pod that cannot be placed, or lacks a pull Secret, speaks for no other. A label may name a queue.
        placement = (options or PodOptions()).model_copy(update={"labels": None})
        key, now = (tenant.name, image, placement.model_dump_json()), loop_time()
        for until, answer in filter(None, map(self._answers.get, (key[:2], key))):
            if until > now:
                return answer
        if key not in self._probes:
            self._probes[key] = _Probe(now, _inspecting(image))
            task = asyncio.create_task(self._run(key, probe_pod(settings, tenant, image, placement)))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        probe = self._probes[key]
        probe.asked = now
        probe.waiting.add(rollout)
        return probe.state

    async def _run(self, key: tuple[str, str, str], body: Object) -> None:
        (namespace, image, _), probe = key, self._probes[key]
        helper = HelperPod(self._context, body, ImageAnswer)
        try:
            answer = await _follow(helper, probe, image)
            if (
                answer
                and answer.user
                and _assigns_user(await self._context.kube.get(PODS, namespace, helper.name))
            ):
                answer.user = None
        except Exception as error:
            log.warning("the probe of image %s failed", image, exc_info=not isinstance(error, HelperFailed))
            answer = ImageAnswer(error=str(error))
        now = loop_time()
        self._answers = {name: each for name, each in self._answers.items() if each[0] > now}
        if answer and answer.error:
            self._answers[key] = now + _KEEP_ERROR_SECONDS, answer
        elif answer:
            self._answers[key[:2]] = now + _KEEP_SECONDS, answer
        try:  # first, since it may hold the last place in a quota
            await retry(helper.delete, when=lambda error: isinstance(error, KubeError), seconds=60)
        finally:
            del self._probes[key]
            for name in probe.waiting:
                self._context.queue.add(Key("Rollout", namespace, name))


async def delete_old_probes(context: Context) -> None:
    """Deletes the pods that an earlier operator left."""
    for namespace in context.tenants:
        await helper_pods.delete_helpers(context, _KIND, context.cache.all(PODS, namespace))


def probe_pod(settings: Settings, tenant: Tenant, image: str, options: PodOptions) -> Object:
    """The kubelet finishes the helper's hook, and so the helper is watching, before it starts the image."""
    mounts = [{"name": "probe", "mountPath": _FOLDER}]
    helper = helper_pods.helper_container(settings, tenant, image_probe, _REQUEST) | {
        "envFrom": [],  # the image's process could come to see them
        "volumeMounts": mounts,
        "lifecycle": {"postStart": {"exec": {"command": ["sh", "-c", _AWAIT_FIFO]}}},
    }
    probed = {
        "name": names.SANDBOX_CONTAINER,
        "image": image,
        "imagePullPolicy": settings.image_pull_policy,
        "args": _REQUEST.arguments,
        "env": [{"name": "LD_PRELOAD", "value": _REQUEST.fifo}],
        "resources": helper["resources"],
        # Without these it can neither stop the helper nor reach into it.
        "securityContext": {"capabilities": {"drop": ["ALL"]}, "allowPrivilegeEscalation": False},
        "volumeMounts": [mount | {"readOnly": True} for mount in mounts],
    }
    spec = {
        "containers": [helper, probed],
        "volumes": [{"name": "probe", "emptyDir": {}}],
        "shareProcessNamespace": True,
        "activeDeadlineSeconds": _DEADLINE_SECONDS,
    }
    metadata = {"name": f"rollyard-{_KIND}-{secrets.token_hex(4)}", "labels": _OFFLINE_LABELS}
    return helper_pods.build_helper_pod(settings, tenant, _KIND, metadata, spec, options)


async def _follow(helper: HelperPod[ImageAnswer], probe: _Probe, image: str) -> ImageAnswer | None:
    """None if nobody wants it any more. What is wrong with the image is left for the Rollout's pod to say."""
    unstarted = loop_time()
    while loop_time() - probe.asked < _UNWANTED_SECONDS:
        try:
            state, pause = await helper.poll(), _POLL_SECONDS
        except KubeError as error:
            state, pause = refusal(error), 5.0
            if state.reason not in _WAITED_OUT and not state.recoverable:
                return ImageAnswer(error=state.message)
        if isinstance(state, ImageAnswer):
            return state
        probed = read_pod(helper.pod).container(names.SANDBOX_CONTAINER) if helper.pod else None
        if probed and (probed.could_not_start or (probed.state == "waiting" and probed.message)):
            return ImageAnswer(error=f"{probed.reason}: {probed.message[:300]}")
        if not probed or probed.state == "waiting":
            unstarted = loop_time()
        elif loop_time() - unstarted > _UNSEEN_SECONDS:
            return ImageAnswer(error="its first process was not seen")
        probe.state = _inspecting(image) if state.reason in ("Starting", helper_pods.RUNNING) else state
        await asyncio.sleep(pause)
    return None


def _assigns_user(pod: Object | None) -> bool:
    """Whether the cluster has put a user of its own in the image's place, as OpenShift does."""
    parts = [pod["spec"], *pod["spec"]["containers"][1:]] if pod else []
    return any("runAsUser" in part.get("securityContext", {}) for part in parts)


def _inspecting(image: str) -> Obstacle:
    return Obstacle(INSPECTING, f"a helper pod pulls {image}, to read its ENTRYPOINT and USER")
