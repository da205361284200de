"""Carries out one decision about a Rollout.

The order of writes is what makes any crash harmless: an attempt enters the status before its pod is
created, and its pod is let go only after report.json, result.json and the status have been written.
"""

from typing import assert_never

from rollyard.api.rollout import AttemptStatus
from rollyard.attempts.classify import classify
from rollyard.attempts.controls import Control
from rollyard.attempts.result import MAX_MESSAGE, final_status, make_result
from rollyard.attempts.starting import GATED, UNTIMED, Obstacle, refusal
from rollyard.attempts.verdict import Verdict
from rollyard.controller.pods.builder import pod_name
from rollyard.controller.pods.network_check import ASK_AGAIN_SECONDS, CHECKING
from rollyard.controller.rollout import controls, finalize
from rollyard.controller.rollout.commit import claim, publish
from rollyard.controller.rollout.decide import (
    Action,
    Adopt,
    AwaitControl,
    Claim,
    Conclude,
    KeepWaiting,
    LaunchPod,
    Remount,
    RetryAttempt,
)
from rollyard.controller.rollout.observe import Observed
from rollyard.controller.rollout.planning import Planner
from rollyard.controller.rollout.progress import Over, blocked_by
from rollyard.controller.rollout.status import STARTING, STORE_DOWN, WAITING_FOR_CONTROL, announce, show
from rollyard.controller.runtime.context import Context
from rollyard.controller.runtime.inherited import benchmark_of
from rollyard.controller.runtime.status import write_status
from rollyard.formats.outcomes import Failure, Outcome
from rollyard.formats.result import Result
from rollyard.kube.client import PODS, ROLLOUTS, KubeError
from rollyard.storage.store import StoreError
from rollyard.util.errors import RollyardError
from rollyard.util.timestamps import timestamp

_BLOCKED_SECONDS = 5
_CONTROL_SECONDS = 60  # a control that ends wakes those that wait for it sooner


class Actor:
    """Acts on one observation. Each action returns the seconds after which to look again, if any."""

    def __init__(self, context: Context, planner: Planner, observed: Observed) -> None:
        self._context, self._planner, self._observed = context, planner, observed
        self._rollout = observed.rollout
        self._store = context.stores[self._rollout.namespace]

    async def act(self, action: Action) -> float | None:
        match action:
            case Adopt(result):
                return await self._finish(result)
            case LaunchPod():
                return await self._launch()
            case Remount(volumes):
                return await self._remount(volumes)
            case KeepWaiting():
                return await self._keep_waiting(action)
            case Claim(failure):
                return await self._claim(failure)
            case AwaitControl(agent, verdict):
                return await self._await_control(agent, verdict)
            case RetryAttempt(verdict):
                return await self._retry(verdict)
            case Conclude(verdict):
                return await self._conclude(verdict)
            case _:
                assert_never(action)

    async def _launch(self) -> float | None:
        context, rollout, attempt = self._context, self._rollout, self._attempt()
        await context.check_store(rollout.namespace)
        try:
            body = await self._planner.pod(rollout, self._store, benchmark_of(context.cache, rollout.item))
        except StoreError:
            raise
        except RollyardError as error:
            return await self._claim(Failure(outcome=Outcome.SETUP_FAILED, message=str(error)))
        still_untimed = isinstance(body, Obstacle) and body.reason in UNTIMED
        if rollout.reason in (STORE_DOWN, *UNTIMED) and not still_untimed:
            attempt.start_time = timestamp(context.now())
        if isinstance(body, Obstacle):
            return await self._blocked(body)
        if not rollout.attempt_is_written or rollout.reason == STORE_DOWN:
            await show(context, rollout, *STARTING)
        try:
            await context.create(PODS, rollout.namespace, body)
        except KubeError as error:
            if "NamespaceTerminating" in error.causes:
                return await self._claim(
                    Failure(outcome=Outcome.CANCELLED, message="its namespace was deleted")
                )
            if _may_pass(error):
                raise
            return await self._blocked(refusal(error))
        return None

    async def _blocked(self, obstacle: Obstacle) -> float | None:
        """Waits, within the attempt's time to start, for what keeps its pod from being created."""
        rollout, now = self._rollout, self._context.now()
        state = blocked_by(obstacle, now, opened_at=rollout.opened_at or now, start_limit=rollout.start_limit)
        if isinstance(state, Over) and state.failure:
            return await self._claim(state.failure)
        await show(self._context, rollout, obstacle.reason, obstacle.message)
        return ASK_AGAIN_SECONDS if obstacle.reason == CHECKING else _BLOCKED_SECONDS

    async def _remount(self, volumes: dict[str, list[str]]) -> float:
        """The write makes the old pod a stray, which the next turn lets go."""
        rollout, attempt = self._rollout, self._attempt()
        rollout.status.folder_volumes, rollout.status.phase = volumes, "Pending"
        attempt.pod_name, attempt.start_time = f"{attempt.pod_name}v", timestamp(self._context.now())
        await show(self._context, rollout, *STARTING)
        return 0

    async def _keep_waiting(self, action: KeepWaiting) -> float | None:
        context, rollout, state, pod = self._context, self._rollout, action.state, self._observed.pod
        if action.stop_pod and pod:
            await finalize.stop(context, pod)
        elif state.reason != "Stopping":
            if rollout.reason == GATED and state.reason != GATED:
                self._attempt().start_time = timestamp(context.now())
            if state.running:
                rollout.status.phase = "Running"
            await show(context, rollout, state.reason, state.message)
        return action.seconds

    async def _claim(self, failure: Failure) -> float:
        """The next turn reads whichever report won."""
        rollout, attempt = self._rollout, self._attempt()
        if not rollout.attempt_is_written:
            await show(self._context, rollout, *STARTING)
        if (facts := self._observed.facts) and not failure.recoverable:
            await self._planner.builds.forget_unpullable(rollout.tenant, facts)
        await claim(self._store, rollout.artifacts, attempt.number, failure)
        return 0

    async def _await_control(self, agent: str, verdict: Verdict) -> float | None:
        context, rollout, observed = self._context, self._rollout, self._observed
        self._attempt()
        try:
            name = await controls.request(context, rollout, agent, observed.control_folder)
        except KubeError as error:
            if _may_pass(error) or error.status == 404:
                raise
            refused = Control(Outcome.START_FAILED, f"the API server refused it: {error}")
            return await self._conclude(
                classify(observed.facts, observed.report, control=refused, count_doubt=rollout.counts_doubt)
            )
        rollout.status.phase = "Running"
        message = f"Rollout {name} runs {agent} on this task, to show whose doing this is: {verdict.message}"
        await show(context, rollout, WAITING_FOR_CONTROL, message)
        if observed.pod and "deletionTimestamp" in observed.pod["metadata"]:
            await finalize.release(context, observed.pod)  # or it would hold up its node's drain
        return _CONTROL_SECONDS

    async def _retry(self, verdict: Verdict) -> float:
        context, rollout, attempt = self._context, self._rollout, self._attempt()
        attempt.outcome, attempt.message = verdict.outcome.value, verdict.message[:MAX_MESSAGE]
        self._open_attempt()
        await show(context, rollout, *STARTING)
        context.metrics.retried.labels(rollout.namespace, verdict.outcome).inc()
        message = f"attempt {attempt.number} ended as {verdict.outcome}: {verdict.message}"
        announce(context, rollout, "Retrying", message, warning=True)
        return 0

    async def _conclude(self, verdict: Verdict) -> float | None:
        observed = self._observed
        if observed.report and verdict.outcome != Outcome.CANCELLED:
            self._attempt()  # an earlier Rollout of this slot committed it
        draft = self._rollout.draft(finalize.record_of(observed.pod) if observed.pod else None)
        result = make_result(draft, verdict, observed.report, observed.facts, self._context.now())
        return await self._finish(await publish(self._store, result))

    async def _finish(self, result: Result) -> float | None:
        """The write queues the Rollout again, and that turn lets its pod go."""
        context, rollout = self._context, self._rollout
        await write_status(
            context, ROLLOUTS, rollout.item, final_status(rollout.status, result), result.outcome
        )
        if not rollout.is_control:
            context.metrics.ended(result)
        graded = "" if result.reward is None else f", with reward {result.reward:g}"
        announce(context, rollout, result.outcome, result.message + graded, warning=result.phase == "Failed")
        return None

    def _attempt(self) -> AttemptStatus:
        """The current attempt. The first is opened here, with a copy of the agent's spec."""
        rollout = self._rollout
        if not rollout.agent:
            rollout.status.agent_snapshot = self._observed.agent
        return rollout.attempt or self._open_attempt()

    def _open_attempt(self) -> AttemptStatus:
        rollout, now = self._rollout, timestamp(self._context.now())
        status = rollout.status
        number = status.attempt = (status.attempt or 0) + 1
        opened = AttemptStatus(
            number=number, pod_name=pod_name(rollout.name, rollout.uid, number), start_time=now
        )
        status.attempts = [*(status.attempts or ()), opened]
        status.start_time, status.phase = status.start_time or now, "Pending"
        return opened


def _may_pass(error: KubeError) -> bool:
    return error.status in (0, 401, 409, 429) or (error.status >= 500 and "webhook" not in str(error))
