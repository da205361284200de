"""Whether to go on waiting for a pod, as a pure function of its status and the time."""

from typing import NamedTuple

from rollyard.attempts.pod_facts import PodFacts
from rollyard.attempts.starting import UNTIMED, Obstacle, dead_runner, obstacle
from rollyard.formats.outcomes import Failure, Outcome
from rollyard.util.durations import format_duration

# The kubelet publishes why it stopped a pod only with the final phase, a moment after the containers end.
SETTLE_SECONDS = 45
_PAST_DEADLINE_SECONDS = 120
_YOUNG_SECONDS = 20
_SIDECAR_NOTICES_SECONDS = 30  # and commits, if it ever heard from the runner that died


class Wait(NamedTuple):
    """What is being waited for, and when to give up."""

    reason: str
    message: str
    until: float | None
    running: bool = False


class Over(NamedTuple):
    """`failure` is set where the pod's status cannot show why: the operator itself gave up."""

    failure: Failure | None = None


def progress(
    pod: PodFacts, now: float, *, opened_at: float, start_limit: float, node_limit: float
) -> Wait | Over:
    """Whether the pod's attempt is over. The two limits are in seconds, from `opened_at` and from silence."""
    if pod.ended:
        return Over()
    if pod.grace_ends_at is not None or pod.capture.state == "terminated":
        stopping_since = min(moment for moment in (pod.grace_ends_at, pod.capture.finished_at, now) if moment)
        # The other container of a pod that never started would keep it from ever ending.
        waiting = any(container.state == "waiting" for container in pod.containers.values())
        abandoned = pod.capture.state == "terminated" and waiting
        if abandoned or now >= stopping_since + SETTLE_SECONDS:
            return Over()
        return Wait("Stopping", "the pod is stopping", stopping_since + SETTLE_SECONDS, pod.started)
    if not pod.started:
        # A pod gets its whole time, however long an outage or a quota kept it from being created.
        began = max(opened_at, pod.created_at)
        return blocked_by(obstacle(pod), now, opened_at=began, start_limit=start_limit)
    if pod.node_silent_since is not None:
        if now >= pod.node_silent_since + node_limit:
            message = f"the pod's node {pod.node} has not been ready for {format_duration(node_limit)}"
            return Over(Failure(outcome=Outcome.DISRUPTED, message=message))
        return Wait("NodeNotReady", "the pod's node is not ready", pod.node_silent_since + node_limit, True)
    if dead := dead_runner(pod):
        due = dead[0] + _SIDECAR_NOTICES_SECONDS
        return Over(dead[1]) if now >= due else Wait("Running", "the pod is running", due, True)
    # The kubelet enforces the deadline, unless it is gone in a way that left no sign.
    give_up_at = pod.deadline_at and pod.deadline_at + _PAST_DEADLINE_SECONDS
    if give_up_at and now >= give_up_at:
        message = "the pod's backstop deadline passed, and its node did not stop it"
        return Over(Failure(outcome=Outcome.DEADLINE_EXCEEDED, message=message))
    return Wait("Running", "the pod is running", give_up_at, True)


def is_young(pod: PodFacts, now: float) -> bool:
    """Whether it pays to look in the store for a report that the pod's status does not yet announce.

    A busy kubelet takes up to 10 s to say that a container has ended. That is much of a short rollout, such
    as an oracle's, and nothing of a long one.

    A pod with services is never young, since only a status that is up to date shows whether one has failed.
    """
    return pod.started and not pod.has_services and now < (pod.capture.started_at or 0) + _YOUNG_SECONDS


def blocked_by(blocked: Obstacle, now: float, *, opened_at: float, start_limit: float) -> Wait | Over:
    """Whether an obstacle to starting is still worth waiting out."""
    if blocked.final:
        return Over(blocked.failure())
    if blocked.reason in UNTIMED:
        return Wait(blocked.reason, blocked.message, None)
    if now >= opened_at + start_limit:
        return Over(blocked.failure(waited=start_limit))
    return Wait(blocked.reason, blocked.message, opened_at + start_limit)
