"""Letting go of pods: those whose attempt is closed, and those whose Rollout is gone."""

import logging
import time

from rollyard.api import names
from rollyard.attempts.pod_facts import read_pod
from rollyard.controller.rollout.commit import publish, settle
from rollyard.controller.rollout.progress import SETTLE_SECONDS, Wait, progress
from rollyard.controller.rollout.verdicts import make_result
from rollyard.controller.runtime.context import Context
from rollyard.formats import codec
from rollyard.formats.result import Result
from rollyard.kube.client import PODS, KubeError, Object
from rollyard.storage import layout
from rollyard.storage.store import StoreError
from rollyard.util.timestamps import seconds

log = logging.getLogger(__name__)

DELETED = "the Rollout was deleted"

# A deletion always completes. Past this, a store that is down costs result.json, but not the attempt's files.
STORE_PATIENCE_SECONDS = 120


def record_of(pod: Object) -> Result | None:
    text = pod["metadata"].get("annotations", {}).get(names.RECORD_ANNOTATION, "")
    try:
        return codec.decode(text, Result, names.RECORD_ANNOTATION)
    except codec.FormatError:
        return None


def winding_down(rollout: Object, pod: Object) -> float | None:
    """The seconds to leave a graded Rollout's pod to end by itself, which costs its node less than a kill."""
    status = rollout["status"]
    if status["phase"] != "Succeeded" or read_pod(pod).ended or "deletionTimestamp" in pod["metadata"]:
        return None
    return max((seconds(status["completionTime"]) or 0) + SETTLE_SECONDS - time.time(), 0)


async def stop(context: Context, pod: Object) -> None:
    if "deletionTimestamp" not in pod["metadata"]:
        await context.delete(PODS, pod)


async def release(context: Context, pod: Object) -> None:
    """Removes our finalizer and deletes the pod."""
    metadata = pod["metadata"]
    if names.POD_FINALIZER in metadata.get("finalizers", ()):
        patch = {"metadata": {"$deleteFromPrimitiveList/finalizers": [names.POD_FINALIZER]}}
        path = PODS.path(metadata["namespace"], metadata["name"])
        try:
            patched = await context.kube.request(
                "PATCH", path, patch, content_type="application/strategic-merge-patch+json"
            )
        except KubeError as error:
            if error.status != 404:
                raise
            context.cache.remove(PODS, pod)
            return
        if patched["metadata"].get("deletionGracePeriodSeconds") == 0:
            context.cache.remove(PODS, pod)
            return
        context.cache.put(PODS, patched)
    facts = read_pod(pod)
    # A lost node would never confirm the deletion. Forcing it is safe, for the attempt can no longer commit.
    overdue = facts.grace_ends_at is not None and time.time() > facts.grace_ends_at
    if facts.node_silent_since is not None or overdue:
        await context.delete(PODS, pod, grace=0)
    else:
        await stop(context, pod)


async def close_orphan(context: Context, pod: Object) -> float | None:
    """Gives a deleted Rollout its result. Returns the seconds to wait if its pod is still stopping."""
    namespace, now = pod["metadata"]["namespace"], time.time()
    draft, facts = record_of(pod), read_pod(pod)
    root = context.tenants[namespace].store.url
    # Anyone who may create pods can write the annotation, so it must not steer a write to another prefix.
    own = (layout.join(root, folder, namespace) for folder in ("rollouts", "benchmarks"))
    held = names.POD_FINALIZER in pod["metadata"].get("finalizers", ())
    if draft and held and any(layout.is_under(draft.artifacts, prefix) for prefix in own):
        if facts.deleted_at is None:
            await stop(context, pod)
            return 0
        state = progress(facts, now, opened_at=now, start_limit=0, node_limit=0)
        if isinstance(state, Wait) and state.until and facts.capture.state == "running":
            return state.until - now
        store = context.stores[namespace]
        try:
            artifacts = layout.Artifacts(draft.artifacts)
            verdict, report = await settle(store, artifacts, draft.attempt, facts, cancelled=DELETED)
            result = make_result(draft, verdict, report, facts, now)
            if await publish(store, result) is result:
                context.metrics.ended(result)
        except (StoreError, codec.FormatError) as error:
            if now < facts.deleted_at + STORE_PATIENCE_SECONDS:
                raise
            log.warning("the deleted Rollout %s/%s gets no result.json: %s", namespace, draft.name, error)
    await release(context, pod)
    return None
