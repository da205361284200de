"""Takes a Rollout one step further, from whatever state it is found in.

The order of writes is what makes any crash harmless: an attempt enters the status before its pod is
created, and its pod is let go only after report.json, result.json and the status have been written.
"""

import time

from rollyard.api.rollout import TERMINAL_PHASES, AttemptStatus
from rollyard.attempts.classify import Verdict, graded
from rollyard.attempts.pod_facts import read_pod
from rollyard.attempts.starting import GATED, refusal
from rollyard.controller.pods.builder import pod_name
from rollyard.controller.rollout import leftovers
from rollyard.controller.rollout.commit import peek, publish, settle
from rollyard.controller.rollout.planning import Planner
from rollyard.controller.rollout.progress import Over, Wait, blocked_by, is_young, progress
from rollyard.controller.rollout.subject import Subject
from rollyard.controller.rollout.verdicts import final_status, make_result
from rollyard.controller.runtime.context import Context
from rollyard.controller.runtime.policy import start_limit
from rollyard.controller.runtime.status import MAX_MESSAGE, reason_of, write_status
from rollyard.formats.codec import FormatError
from rollyard.formats.outcomes import Failure, Outcome
from rollyard.formats.report import Report
from rollyard.formats.result import Result
from rollyard.kube.client import AGENT_SPECS, PODS, ROLLOUTS, KubeError, Object
from rollyard.storage.store import StoreError
from rollyard.util.durations import parse_duration
from rollyard.util.errors import RollyardError
from rollyard.util.timestamps import seconds, timestamp

_STORE_DOWN = "StoreUnavailable"
_REFUSED_POD_SECONDS = 5
_PEEK_SECONDS = 1
_STARTING = "Starting", "the pod is starting"


class RolloutReconciler:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._planner = Planner(context.settings)

    async def reconcile(self, namespace: str, name: str) -> float | None:
        """Returns the seconds after which to look again even if nothing changes."""
        context = self._context
        item = context.cache.get(ROLLOUTS, namespace, name)
        active = item if item and item["status"].get("phase") not in TERMINAL_PHASES else None
        subject = Subject(active, context.tenants[namespace]) if active else None
        current = None
        for pod in context.cache.owned(PODS, namespace, ("Rollout", name)):
            attempt = pod["metadata"]["name"].rpartition("-")[2]
            if not item or not attempt.isdigit() or not _is_pod_of(item, pod, int(attempt)):
                if (delay := await leftovers.close_orphan(context, pod)) is not None:
                    return delay
            elif subject and int(attempt) == subject.status.attempt:
                current = pod
            elif not subject and (delay := leftovers.winding_down(item, pod)):
                return delay
            elif not subject or int(attempt) < (subject.status.attempt or 0):
                await leftovers.release(context, pod)
            else:
                return 1  # the pod was seen before the status that names it
        if not subject:
            return None
        try:
            return await self._advance(subject, current)
        except (StoreError, FormatError) as error:
            await self._wait_for_store(subject, current, error)
            raise

    async def _advance(self, subject: Subject, pod: Object | None) -> float | None:
        if not subject.status.attempt:
            return await self._begin(subject)
        if not pod:
            # The cache may not have heard of a pod that an earlier leader made.
            pod = await self._context.kube.get(PODS, subject.namespace, _attempt(subject).pod_name)
        return await self._watch(subject, pod) if pod else await self._resume(subject)

    async def _begin(self, subject: Subject) -> float | None:
        store = self._context.stores[subject.namespace]
        # A slot's folder outlives its Rollout, and one that was waiting may have ended just before a crash.
        if (subject.in_slot or reason_of(subject.item)) and (
            result := await store.load(subject.artifacts.result, Result)
        ):
            await self._finish(subject, result)
            return None
        if why := self._cancelled(subject):
            await self._conclude(subject, Verdict(Outcome.CANCELLED, why), None, None)
            return None
        if not subject.agent:
            wanted = subject.spec["agentRef"]["name"]
            if not (found := self._context.cache.get(AGENT_SPECS, subject.namespace, wanted)):
                await self._write(
                    subject, "WaitingForAgentSpec", f"waiting for the AgentSpec {wanted} to be created"
                )
                return None
            subject.status.agent_snapshot = found["spec"]
        _open_attempt(subject)
        # An earlier Rollout of this slot may have committed. A new pod would write over that attempt's files.
        return await (self._resume(subject) if subject.in_slot else self._launch(subject))

    async def _resume(self, subject: Subject) -> float | None:
        """The status names a pod that does not exist: it is yet to be made, or it was forced away."""
        store = self._context.stores[subject.namespace]
        ran = subject.status.phase == "Running" or await store.exists(
            subject.artifacts.report(_attempt(subject).number)
        )
        return (
            await self._close(subject, None)
            if ran or self._cancelled(subject)
            else await self._launch(subject)
        )

    async def _launch(self, subject: Subject) -> float | None:
        context, attempt = self._context, _attempt(subject)
        try:
            body = await self._planner.pod(subject, context.stores[subject.namespace])
        except StoreError:
            raise
        except RollyardError as error:
            return await self._close(subject, None, Failure(outcome=Outcome.SETUP_FAILED, message=str(error)))
        if subject.item["status"].get("attempt") != attempt.number or reason_of(subject.item) == _STORE_DOWN:
            attempt.start_time = timestamp(time.time())
            await self._write(subject, *_STARTING)
        try:
            await context.create(PODS, subject.namespace, body)
        except KubeError as error:
            if "NamespaceTerminating" in error.causes:
                return await self._close(
                    subject, None, Failure(outcome=Outcome.CANCELLED, message="its namespace was deleted")
                )
            if error.status in (0, 401, 409, 429) or (error.status >= 500 and "webhook" not in str(error)):
                raise
            state = blocked_by(refusal(error), time.time(), **self._start_clock(subject))
            if isinstance(state, Over):
                return await self._close(subject, None, state.failure)
            await self._write(subject, state.reason, state.message)
            return _REFUSED_POD_SECONDS
        return None

    async def _watch(self, subject: Subject, pod: Object) -> float | None:
        context, facts, now = self._context, read_pod(pod), time.time()
        context.cache.put(PODS, pod)
        if reason_of(subject.item) == GATED and not facts.gates:
            _attempt(subject).start_time = timestamp(now)  # time in a queue is not time spent starting
        node_limit = parse_duration(context.settings.node_lost_after)
        state = progress(facts, now, node_limit=node_limit, **self._start_clock(subject))
        if isinstance(state, Over):
            return await self._close(subject, pod, state.failure)
        young = is_young(facts, now)
        if facts.capture.state == "terminated" or (young and not context.queue):
            # Nothing that the pod's final status could say outranks a reward.
            report = await peek(
                context.stores[subject.namespace], subject.artifacts, _attempt(subject).number
            )
            if report and (verdict := graded(report)):
                await self._conclude(subject, verdict, report, pod)
                return None
        if self._cancelled(subject):
            # The sidecar stops first, so that Cancelled means no model call is in flight.
            await leftovers.stop(context, pod)
        elif state.reason != "Stopping":
            await self._show(subject, state)
        return _PEEK_SECONDS if young else state.until and state.until - now

    async def _show(self, subject: Subject, state: Wait) -> None:
        if state.running and subject.status.phase != "Running":
            subject.status.phase = "Running"
        news = state.reason != reason_of(subject.item)
        await self._write(subject, state.reason, state.message)
        if news and state.reason == "Running":
            attempt = _attempt(subject)
            message = f"attempt {attempt.number} is running in pod {attempt.pod_name}"
            self._announce(subject, "Started", message)

    async def _close(
        self, subject: Subject, pod: Object | None, failure: Failure | None = None
    ) -> float | None:
        """Ends the current attempt, and with it the Rollout, unless the outcome is retried."""
        context, attempt = self._context, _attempt(subject)
        store = context.stores[subject.namespace]
        facts, cancelled = read_pod(pod) if pod else None, self._cancelled(subject)
        verdict, report = await settle(
            store, subject.artifacts, attempt.number, facts, cancelled=cancelled, failure=failure
        )
        retries = subject.spec.get("retries", context.settings.defaults.retries)
        if not verdict.retried or attempt.number > retries:
            await self._conclude(subject, verdict, report, pod)
            return None
        attempt.outcome, attempt.message = verdict.outcome.value, verdict.message[:MAX_MESSAGE]
        _open_attempt(subject)
        await self._write(subject, *_STARTING)
        context.metrics.retried.labels(subject.namespace, verdict.outcome).inc()
        message = f"attempt {attempt.number} ended as {verdict.outcome}: {verdict.message}"
        self._announce(subject, "Retrying", message, warning=True)
        return 0

    async def _conclude(
        self, subject: Subject, verdict: Verdict, report: Report | None, pod: Object | None
    ) -> None:
        draft = subject.draft()
        if pod and (planned := leftovers.record_of(pod)):
            draft.metadata, draft.warnings, draft.provenance = (
                planned.metadata,
                planned.warnings,
                planned.provenance,
            )
        result = make_result(draft, verdict, report, read_pod(pod) if pod else None, time.time())
        await self._finish(subject, await publish(self._context.stores[subject.namespace], result))

    async def _finish(self, subject: Subject, result: Result) -> None:
        """The write queues the Rollout again, and that turn lets its pod go."""
        context = self._context
        await write_status(
            context, ROLLOUTS, subject.item, final_status(subject.status, result), result.outcome
        )
        context.metrics.ended(result)
        message = (
            result.message if result.reward is None else f"{result.message}, with reward {result.reward:g}"
        )
        self._announce(subject, result.outcome, message, warning=result.phase == "Failed")

    async def _wait_for_store(self, subject: Subject, pod: Object | None, error: RollyardError) -> None:
        deleted_at = seconds(subject.item["metadata"].get("deletionTimestamp"))
        if pod and deleted_at and time.time() > deleted_at + leftovers.STORE_PATIENCE_SECONDS:
            await leftovers.release(self._context, pod)
        elif reason_of(subject.item) != _STORE_DOWN:
            # From the status as it was written: the step that failed may have left changes half made.
            await self._write(
                Subject(subject.item, subject.tenant), _STORE_DOWN, f"waiting for the store: {error}"
            )

    async def _write(self, subject: Subject, reason: str, message: str) -> None:
        news = reason != reason_of(subject.item)
        subject.status.message = message
        subject.item = await write_status(self._context, ROLLOUTS, subject.item, subject.status, reason)
        if news and reason not in (_STARTING[0], "Running"):
            self._announce(subject, reason, message, warning=reason != GATED)

    def _announce(self, subject: Subject, reason: str, message: str, *, warning: bool = False) -> None:
        # Thousands of Events that all is well with a Benchmark's Rollouts would only bury the warnings.
        events = self._context.events
        if subject.in_slot and not warning:
            events.log("Rollout", subject.item, reason, message)
        else:
            events.post("Rollout", subject.item, reason, message, warning=warning)

    def _cancelled(self, subject: Subject) -> str | None:
        if subject.spec.get("cancel"):
            return "spec.cancel was set"
        if "deletionTimestamp" in subject.item["metadata"]:
            return leftovers.DELETED
        return "Rollyard was uninstalled" if self._context.uninstalling else None

    def _start_clock(self, subject: Subject) -> dict[str, float]:
        return {
            "opened_at": seconds(_attempt(subject).start_time) or time.time(),
            "start_limit": start_limit(subject.spec, self._context.settings),
        }


def _is_pod_of(item: Object, pod: Object, attempt: int) -> bool:
    metadata = item["metadata"]
    return bool(pod["metadata"]["name"] == pod_name(metadata["name"], metadata["uid"], attempt))


def _attempt(subject: Subject) -> AttemptStatus:
    assert subject.status.attempts, "an attempt is open"
    return subject.status.attempts[-1]


def _open_attempt(subject: Subject) -> None:
    status, now = subject.status, timestamp(time.time())
    number = status.attempt = (status.attempt or 0) + 1
    opened = AttemptStatus(
        number=number, pod_name=pod_name(subject.name, subject.uid, number), start_time=now
    )
    status.attempts = [*(status.attempts or ()), opened]
    status.start_time = status.start_time or now
    status.phase = "Pending"
