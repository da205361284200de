"""Leaving for good: with no operator to come back, a finalizer would hold its pod for ever."""

import asyncio
import contextlib
import logging

from rollyard.api.rollout import TERMINAL_PHASES
from rollyard.controller.pods import build_pod, helper_pods
from rollyard.controller.rollout.finalize import release
from rollyard.controller.runtime import watching
from rollyard.controller.runtime.context import Context, Key
from rollyard.kube.client import BENCHMARKS, DEPLOYMENTS, NAMESPACES, PODS, ROLLOUTS, KubeError, Object
from rollyard.util.concurrency import for_each

log = logging.getLogger(__name__)


async def stop_operator(context: Context) -> None:
    """Scales the operator's Deployment to nothing, so that the uninstall hook can take the Lease."""
    settings = context.settings
    try:
        await context.kube.patch(
            DEPLOYMENTS,
            settings.operator_namespace,
            settings.operator_name,
            {"spec": {"replicas": 0}},
            "scale",
        )
    except KubeError as error:
        if error.status != 404:
            raise


async def home_is_going(context: Context) -> bool:
    """Whether the operator's namespace is being deleted, which is an uninstall that runs no hook."""
    with contextlib.suppress(KubeError):
        namespace = await context.kube.get(NAMESPACES, None, context.settings.operator_namespace)
        return not namespace or "deletionTimestamp" in namespace["metadata"]
    return False


async def drain(context: Context, timeout: float) -> None:
    """Has the workers cancel what has not ended, for at most `timeout` seconds."""
    context.uninstalling = True
    for key in _unfinished(context):
        context.queue.add(key)
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(timeout):
            while _unfinished(context):
                await asyncio.sleep(0.5)
    if left := _unfinished(context):
        log.warning(
            "leaving %d objects unfinished, such as %s/%s", len(left), left[0].namespace, left[0].name
        )


async def release_all(context: Context) -> None:
    """Lets go of every pod that is left, whatever it was doing."""
    await watching.relist(context)
    pods = [pod for namespace in context.tenants for pod in context.cache.all(PODS, namespace)]
    await for_each(lambda pod: release(context, pod), pods, at_once=50)
    await helper_pods.delete_helpers(context, build_pod.KIND, pods)


def _unfinished(context: Context) -> list[Key]:
    return [
        Key(label, namespace, item["metadata"]["name"])
        for namespace in context.tenants
        for kind, label in ((ROLLOUTS, "Rollout"), (BENCHMARKS, "Benchmark"))
        for item in context.cache.all(kind, namespace)
        if not _at_rest(item["status"])
    ]


def _at_rest(status: Object) -> bool:
    """Ended, or suspended with nothing running: that is a template, which must survive a reinstall."""
    phase = status.get("phase")
    return phase in TERMINAL_PHASES or (phase == "Suspended" and not status.get("active"))
