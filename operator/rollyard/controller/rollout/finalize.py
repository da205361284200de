"""Letting go of pods: those whose attempt is closed, and those whose Rollout is gone."""

import logging

from rollyard.api import names
from rollyard.api.rollout import TERMINAL_PHASES
from rollyard.attempts.classify import classify
from rollyard.attempts.pod_facts import read_pod
from rollyard.attempts.result import make_result
from rollyard.controller.pods.builder import pod_name
from rollyard.controller.rollout.commit import claim, publish
from rollyard.controller.rollout.progress import SETTLE_SECONDS, Wait, progress
from rollyard.controller.rollout.view import is_own_folder
from rollyard.controller.runtime.context import Context
from rollyard.formats import codec
from rollyard.formats.outcomes import Failure, Outcome
from rollyard.formats.result import Result
from rollyard.kube.client import PODS, ROLLOUTS, KubeError, Object
from rollyard.storage import layout
from rollyard.storage.store import StoreError
from rollyard.util.timestamps import seconds

log = logging.getLogger(__name__)

DELETED = "the Rollout was deleted"

# A pod's deletion always completes, or a store that is down would hold up a drain for as long as it lasts.
STORE_TIMEOUT = 120


def is_current(rollout: Object, pod: Object) -> bool:
    """Whether it is the pod of the open attempt of a Rollout that has not ended."""
    status = rollout["status"]
    attempts = status.get("attempts") if status.get("phase") not in TERMINAL_PHASES else None
    return bool(attempts and attempts[-1]["podName"] == pod["metadata"]["name"])


def is_overdue(pod: Object, now: float) -> bool:
    """Whether a pod that is being deleted has waited long enough for the store."""
    deleted_at = read_pod(pod).deleted_at
    return deleted_at is not None and now > deleted_at + STORE_TIMEOUT


async def let_go(context: Context, rollout: Object | None, pod: Object) -> float | None:
    """Sees off a pod that is not the current one. Returns the seconds to wait, if it must stay for now."""
    name = pod["metadata"]["name"]
    if not rollout or not name.startswith(
        pod_name(rollout["metadata"]["name"], rollout["metadata"]["uid"], "")
    ):
        return await _close_orphan(context, pod)
    status, facts = rollout["status"], read_pod(pod)
    named = any(each["podName"].startswith(name) for each in status.get("attempts", ()))
    if not named and status.get("phase") not in TERMINAL_PHASES:
        return 1  # the pod was seen before the status that names it
    if status["phase"] == "Succeeded" and not facts.ended and facts.deleted_at is None:
        # Ending by itself costs its node less than a kill.
        left = (seconds(status["completionTime"]) or 0) + SETTLE_SECONDS - context.now()
        if left > 0:
            return left
    await release(context, pod)
    return None


def record_of(pod: Object) -> Result | None:
    """The draft of the result that rides on a pod."""
    text = pod["metadata"].get("annotations", {}).get(names.RECORD_ANNOTATION, "")
    try:
        return codec.decode(text, Result, names.RECORD_ANNOTATION)
    except codec.FormatError:
        return None


async def stop(context: Context, pod: Object) -> None:
    """Deletes the pod, and keeps our finalizer on it."""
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
    overdue = facts.grace_ends_at is not None and context.now() > facts.grace_ends_at
    if facts.node_silent_since is not None or overdue:
        await context.delete(PODS, pod, grace=0)
    else:
        await stop(context, pod)


async def _close_orphan(context: Context, pod: Object) -> float | None:
    """Gives a deleted Rollout its result. Returns the seconds to wait if its pod is still stopping."""
    namespace, now = pod["metadata"]["namespace"], context.now()
    draft, facts = record_of(pod), read_pod(pod)
    held = names.POD_FINALIZER in pod["metadata"].get("finalizers", ())
    if draft and held and is_own_folder(context.tenants[namespace], draft.artifacts):
        if await _still_exists(context, namespace, draft, being_deleted=facts.deleted_at is not None):
            return 0  # the pod was seen before its Rollout
        if facts.deleted_at is None:
            await stop(context, pod)
            return 0
        state = progress(facts, now, opened_at=now, start_limit=0, node_limit=0)
        if isinstance(state, Wait) and state.until and facts.capture.state == "running":
            return state.until - now
        store, cancelled = context.stores[namespace], Failure(outcome=Outcome.CANCELLED, message=DELETED)
        try:
            report = await claim(store, layout.Artifacts(draft.artifacts), draft.attempt, cancelled)
            verdict = classify(facts, report, DELETED, count_doubt=draft.provenance.doubtful == "Count")
            result = make_result(draft, verdict, report, facts, now)
            if await publish(store, result) is result:
                context.metrics.ended(result)
        except (StoreError, codec.FormatError) as error:
            if not is_overdue(pod, now):
                raise
            log.warning("the deleted Rollout %s/%s gets no result.json: %s", namespace, draft.name, error)
    await release(context, pod)
    return None


async def _still_exists(context: Context, namespace: str, rollout: Result, *, being_deleted: bool) -> bool:
    """Before Kubernetes 1.33, a namespace's deletion can take our right to ask while its pods still stop."""
    try:
        living = await context.refresh(ROLLOUTS, namespace, rollout.name)
    except KubeError as error:
        if error.status == 403 and being_deleted:
            return False
        raise
    return bool(living and living["metadata"]["uid"] == rollout.uid)
