"""The next step for a Rollout, as a pure function of what was observed."""

from dataclasses import dataclass

from rollyard.attempts.classify import classify, is_graded
from rollyard.attempts.verdict import Verdict
from rollyard.controller.rollout.observe import Observed
from rollyard.controller.rollout.progress import Over, Wait, is_young
from rollyard.formats.outcomes import Failure, Outcome
from rollyard.formats.result import Result

_PEEK_EVERY_SECONDS = 1
_CONTROL_EVERY_SECONDS = 30  # to notice that nothing waits for it any more


@dataclass(frozen=True)
class Adopt:
    """End with the result that is in the store."""

    result: Result


@dataclass(frozen=True)
class LaunchPod:
    """Open the attempt if need be, and create its pod."""


@dataclass(frozen=True)
class Remount:
    """Replace the attempt's pod with one that has volumes at these folders."""

    volumes: dict[str, list[str]]


@dataclass(frozen=True)
class KeepWaiting:
    """Say what is being waited for, or stop the pod, and look again after `seconds`."""

    state: Wait
    seconds: float | None = None
    stop_pod: bool = False


@dataclass(frozen=True)
class Claim:
    """Write the attempt's report, so that its sidecar no longer can."""

    failure: Failure


@dataclass(frozen=True)
class AwaitControl:
    """Have a control run, which the verdict depends on."""

    agent: str
    verdict: Verdict


@dataclass(frozen=True)
class RetryAttempt:
    """Close the attempt, and open the next."""

    verdict: Verdict


@dataclass(frozen=True)
class Conclude:
    """Publish the result, and end."""

    verdict: Verdict


Action = Adopt | LaunchPod | Remount | KeepWaiting | Claim | AwaitControl | RetryAttempt | Conclude


def decide(observed: Observed, now: float) -> Action:
    """Whatever was done last, and wherever the process died, deciding again leads to the same verdict."""
    rollout, report, facts, state = observed.rollout, observed.report, observed.facts, observed.progress
    if observed.result:
        return Adopt(observed.result)
    if not rollout.attempt and observed.cancelled:
        return Conclude(Verdict(Outcome.CANCELLED, observed.cancelled))
    if not observed.agent:
        wanted = rollout.spec["agentRef"]["name"]
        return KeepWaiting(
            Wait("WaitingForAgentSpec", f"waiting for the AgentSpec {wanted} to be created", None)
        )
    volumes = facts.last_words.volumes if facts and facts.last_words else None
    if volumes and not (report or observed.cancelled or rollout.status.folder_volumes):
        return Remount(volumes)
    # Nothing that the pod's final status could say outranks a reward.
    if isinstance(state, Wait) and not (report and is_graded(report)):
        return _keep_waiting(observed, state, now)
    if not (facts or report or observed.cancelled or rollout.status.phase == "Running"):
        return LaunchPod()
    if not report:
        gave_up = state.failure if isinstance(state, Over) and not observed.cancelled else None
        return Claim(gave_up or classify(facts, None, observed.cancelled).failure())
    verdict = classify(
        facts, report, observed.cancelled, control=observed.control, count_doubt=rollout.counts_doubt
    )
    if verdict.needs_control and report.control:
        return AwaitControl(report.control, verdict)
    if verdict.retried and (rollout.status.attempt or 1) <= rollout.retries:
        return RetryAttempt(verdict)
    return Conclude(verdict)


def _keep_waiting(observed: Observed, state: Wait, now: float) -> KeepWaiting:
    seconds = state.until and state.until - now
    if observed.facts and is_young(observed.facts, now):
        # The older the pod, the less a second matters, and each look costs a read of the store.
        seconds = max(_PEEK_EVERY_SECONDS, (now - (observed.facts.capture.started_at or now)) / 3)
    elif observed.rollout.is_control:
        seconds = min(seconds or _CONTROL_EVERY_SECONDS, _CONTROL_EVERY_SECONDS)
    # The sidecar stops first, so that Cancelled means that no model call is in flight.
    return KeepWaiting(state, seconds, stop_pod=bool(observed.cancelled))
