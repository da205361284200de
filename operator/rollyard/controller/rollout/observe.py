"""Gathers what a decision about a Rollout needs, and reads the store only where the answer could matter."""

import asyncio
import contextlib
import functools
from dataclasses import dataclass, replace

from rollyard.api import names
from rollyard.attempts.classify import is_graded
from rollyard.attempts.controls import Control
from rollyard.attempts.pod_facts import PodFacts, read_pod
from rollyard.attempts.services import ServiceExit
from rollyard.attempts.starting import GATED, STILL_STARTING, obstacle
from rollyard.controller.rollout import controls
from rollyard.controller.rollout.finalize import DELETED
from rollyard.controller.rollout.progress import Over, Wait, is_young, progress
from rollyard.controller.rollout.view import RolloutView
from rollyard.controller.runtime.context import Context
from rollyard.formats.report import Report
from rollyard.formats.result import Result
from rollyard.kube.client import AGENT_SPECS, PODS, ROLLOUTS, KubeError, Object
from rollyard.storage.store import Store, StoreError
from rollyard.util.durations import parse_duration
from rollyard.util.retry import retry

_PEEK_SECONDS = 2
_KUBELET_SECONDS = 10
_ASK_EVERY = 60  # seconds, since a pod that stays unready would show no sign of a real loss


@dataclass(frozen=True)
class Observed:
    """A Rollout that has not ended, and all that is known of its current attempt."""

    rollout: RolloutView
    cancelled: str | None = None  # why
    agent: Object | None = None  # its spec, unless its AgentSpec does not exist yet
    result: Result | None = None  # one that is stored already
    pod: Object | None = None
    facts: PodFacts | None = None
    progress: Wait | Over | None = None  # of the pod
    report: Report | None = None
    control: Control | None = None
    control_folder: str = ""  # where that control's files are, or are to go


async def observe(context: Context, rollout: RolloutView, pod: Object | None) -> Observed:
    """`pod` is the current attempt's, if the cache has it."""
    store, artifacts, attempt = context.stores[rollout.namespace], rollout.artifacts, rollout.attempt
    result = report = control = None
    folder = ""
    if not attempt and (rollout.shares_folder or rollout.reason):
        # A slot's folder outlives its Rollout, and one that was waiting may have ended just before a crash.
        result = await store.load(artifacts.result, Result)
    facts = read_pod(pod) if pod else None
    state = _progress(context, rollout, facts) if facts else None
    # The cache may lack a pod that an earlier leader made, or be too far behind to give one up.
    if attempt and (not facts or (isinstance(state, Over) and not facts.ended)):
        pod = await context.refresh(PODS, rollout.namespace, attempt.pod_name)
        facts = read_pod(pod) if pod else None
        state = await _checked_progress(context, rollout, facts, pod) if pod and facts else None
    report_uri = artifacts.report(attempt.number if attempt else 1)
    if facts and isinstance(state, Wait):
        if facts.capture.state == "terminated" or (is_young(facts, context.now()) and not context.queue):
            report = await _peek(store, report_uri)
    elif (attempt or rollout.shares_folder) and not result:
        report = await store.load(report_uri, Report)
        if report and report.agent and not is_graded(report):
            # This verdict rests on the pod too, which may have changed or gone since one was first reached.
            if attempt and not facts:
                await _check_still_open(context, rollout)
            result = await store.load(artifacts.result, Result)
            if report.control:
                folder, control = await controls.load(store, rollout)
    if attempt and facts and facts.service_exits and (report or isinstance(state, Over)):
        facts = await _with_service_logs(context, rollout.namespace, attempt.pod_name, facts)
        state = _progress(context, rollout, facts) if isinstance(state, Over) and not facts.started else state
    cancelled, agent = _cancelled(context, rollout), _agent(context, rollout)
    return Observed(rollout, cancelled, agent, result, pod, facts, state, report, control, folder)


def _progress(context: Context, rollout: RolloutView, facts: PodFacts) -> Wait | Over:
    now, node_limit = context.now(), parse_duration(context.settings.node_lost_after)
    # Time in a queue is not time spent starting.
    opened_at = now if rollout.reason == GATED else rollout.opened_at or now
    return progress(facts, now, opened_at=opened_at, start_limit=rollout.start_limit, node_limit=node_limit)


async def _checked_progress(
    context: Context, rollout: RolloutView, facts: PodFacts, pod: Object
) -> Wait | Over:
    """Gives up on a pod whose status may be out of date only if its kubelet has no log of it either.

    A node's brief absence marks its pods unready, and the kubelet does not always take that back. After an
    outage of the API server, a pod that has run for long is still Pending until its kubelet gets through.
    """
    state, due = _progress(context, rollout, facts), context.now() + _ASK_EVERY
    if isinstance(state, Wait) or not state.failure:
        return state
    if facts.node_silent_since is not None and await _has_log(context, pod, names.CAPTURE_CONTAINER):
        state = _progress(context, rollout, replace(facts, node_silent_since=None))
        return state._replace(until=min(state.until or due, due)) if isinstance(state, Wait) else state
    if facts.node and not facts.started and obstacle(facts) == STILL_STARTING:
        *_, last = (each["name"] for each in pod["spec"]["containers"] if each["name"] in names.CONTAINERS)
        if await _has_log(context, pod, last):
            return Wait(STILL_STARTING.reason, STILL_STARTING.message, due)
    return state


async def _has_log(context: Context, pod: Object, container: str) -> bool:
    """Whether the kubelet answers, and has started that container. Otherwise it says 400."""
    path = PODS.path(pod["metadata"]["namespace"], pod["metadata"]["name"])
    query = {"container": container, "limitBytes": "1"}
    ask = functools.partial(context.kube.send, "GET", f"{path}/log", params=query)
    try:
        async with asyncio.timeout(_KUBELET_SECONDS):
            await retry(
                ask, when=lambda error: isinstance(error, KubeError) and error.status != 400, seconds=2
            )
    except (KubeError, TimeoutError):
        return False
    return True


async def _check_still_open(context: Context, rollout: RolloutView) -> None:
    """An earlier leader may have read more in the pod than the report says, retried, and let the pod go."""
    item = await context.refresh(ROLLOUTS, rollout.namespace, rollout.name)
    if item and item["status"].get("attempt") != rollout.status.attempt:
        raise KubeError(409, "the Rollout has gone on to another attempt")


async def _with_service_logs(context: Context, namespace: str, pod: str, facts: PodFacts) -> PodFacts:
    """The status has a service's last lines only if its exit code was not 0."""

    async def with_log(ended: ServiceExit) -> ServiceExit:
        is_over = facts.container(ended.container).state == "terminated"
        query = {
            "container": ended.container,
            "tailLines": "20",
            "limitBytes": "16384",
            "previous": str(not is_over),
        }
        with contextlib.suppress(KubeError, TimeoutError):
            async with asyncio.timeout(_KUBELET_SECONDS):
                log = await context.kube.send("GET", f"{PODS.path(namespace, pod)}/log", params=query)
            return replace(ended, log=log.decode(errors="replace"))
        return ended

    exits = [
        each if each.log or each.terms.has_secret else await with_log(each) for each in facts.service_exits
    ]
    return replace(facts, service_exits=tuple(exits))


async def _peek(store: Store, uri: str) -> Report | None:
    """An early look, which only saves time: if it fails, a later read says why."""
    with contextlib.suppress(StoreError, TimeoutError):
        async with asyncio.timeout(_PEEK_SECONDS):
            return await store.load(uri, Report)
    return None


def _agent(context: Context, rollout: RolloutView) -> Object | None:
    if rollout.agent:
        return rollout.agent
    found = context.cache.get(AGENT_SPECS, rollout.namespace, rollout.spec["agentRef"]["name"])
    return found and found["spec"]


def _cancelled(context: Context, rollout: RolloutView) -> str | None:
    if rollout.spec.get("cancel"):
        return "spec.cancel was set"
    if "deletionTimestamp" in rollout.item["metadata"]:
        return DELETED
    if rollout.is_control and not controls.waiting_for(context, rollout.item):
        return "no Rollout waits for this control any more"
    return "Rollyard was uninstalled" if context.uninstalling else None
