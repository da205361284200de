"""The endings that only the pod's status can show: what the cluster did to it."""

from rollyard.attempts.pod_facts import PodFacts
from rollyard.attempts.starting import obstacle
from rollyard.attempts.verdict import Verdict
from rollyard.formats.outcomes import DoubtReason, Outcome
from rollyard.formats.report import Report

# The kubelet lost track of the container, or its runtime did. The first comes with exit code 137.
_LOST_CONTAINER = ("ContainerStatusUnknown", "Unknown")


def by_cluster(pod: PodFacts, report: Report | None) -> Verdict | None:
    """The verdict, if the cluster ended the pod."""
    # A sidecar that reported and exited untouched had the last word. Tidying its pod away changes nothing.
    undisturbed = report and not (report.failure and report.failure.outcome == Outcome.DISRUPTED)
    over_at = pod.capture.finished_at if undisturbed else None

    def in_time(moment: float | None) -> bool:
        return over_at is None or moment is None or moment <= over_at

    if pod.reason == "DeadlineExceeded" and in_time(pod.deadline_at):
        return Verdict(Outcome.DEADLINE_EXCEEDED, "the pod's backstop deadline passed")
    if pod.phase == "Failed" and pod.reason and not pod.disruption:
        # Told apart by the kubelet's words: an evicted pod's containers can lose all trace of having run.
        if pod.message.startswith("Pod was rejected"):
            message = f"the node refused the pod ({pod.reason}): {pod.message}"
            return Verdict(Outcome.START_FAILED, message, recoverable=True)
        if pod.reason == "Evicted":
            return _own_disk_limit(pod, report)
    if pod.disruption and in_time(pod.disruption.since):
        detail = pod.disruption.message or pod.message
        return Verdict(Outcome.DISRUPTED, f"the cluster stopped the pod ({pod.disruption.reason}): {detail}")
    if pod.deleted_at is not None and in_time(pod.deleted_at):
        return Verdict(Outcome.DISRUPTED, "the pod was deleted")
    for name, container in pod.containers.items():
        if container.reason in _LOST_CONTAINER and not (report and report.grading):
            return Verdict(Outcome.DISRUPTED, f"the node lost the {name} container ({container.reason})")
    return None


def never_started(pod: PodFacts, report: Report | None) -> Verdict | None:
    """The verdict, if something kept a container from starting."""
    if pod.started or (report and report.agent):
        return None
    blocked = obstacle(pod)
    return None if blocked.reason == "Starting" else Verdict.from_failure(blocked.failure())


def unreported(pod: PodFacts | None) -> Verdict:
    """The verdict when the sidecar committed nothing, and the cluster did nothing."""
    if not pod:
        return Verdict(Outcome.DISRUPTED, "the pod disappeared")
    words = pod.last_words
    if not words or not (words.committed or words.failure or pod.capture.exit_code == 0):
        how = f"{pod.capture.reason or pod.reason or 'no reason given'}, exit code {pod.capture.exit_code}"
        return Verdict(Outcome.DISRUPTED, f"the sidecar died ({how})")
    if words.failure and words.failure.outcome in (Outcome.STORAGE_FAILED, Outcome.DISRUPTED):
        return Verdict.from_failure(words.failure)
    return Verdict(Outcome.STORAGE_FAILED, "the sidecar ended, and its report is not in the store")


def _own_disk_limit(pod: PodFacts, report: Report | None) -> Verdict:
    """The kubelet adds no DisruptionTarget when it evicts a pod for that pod's own limit.

    It notices up to a minute late, so what had been written by when counts for more than the moment.
    """
    detail, agent = pod.message.strip(), report.agent if report else None
    started = bool(agent) if report else pod.last_words and pod.last_words.agent_started
    if started is False or (agent and pod.disk_limit and agent.written_before > pod.disk_limit):
        return Verdict(Outcome.SETUP_FAILED, f"the task filled its disk before the agent started: {detail}")
    verdict = Verdict(Outcome.DISK_LIMIT, f"the sandbox reached its disk limit: {detail}")
    if started is None:
        unknown = "the eviction left no sign of whether the agent had started"
    elif agent and agent.exit_code is not None and agent.written_after <= pod.disk_limit:
        unknown = "the agent had ended within the limit, so the tests or a leftover process filled the disk"
    else:
        return verdict
    advice = "raise the ephemeral-storage limit, or try the task with `rollyard tasks check`"
    return verdict.doubted(DoubtReason.UNPROVEN_EVICTION, f"{unknown}: {advice}")
