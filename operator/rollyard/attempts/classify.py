"""Why an attempt ended: one pure function over the pod's status and the sidecar's report.

Precedence, highest first: a graded report; cancellation; what the cluster did to the pod; a model or
capture failure; what the sidecar enforced; the context limit; the agent's exit code. So an error that a
kill left behind never hides the kill.
"""

from typing import NamedTuple

from rollyard.attempts.pod_facts import PodFacts
from rollyard.attempts.starting import obstacle
from rollyard.formats import codec
from rollyard.formats.outcomes import RULES, Failure, Outcome, Retry
from rollyard.formats.report import Report, Termination
from rollyard.util.durations import format_duration

_KILLED = 137


class Verdict(NamedTuple):
    outcome: Outcome
    message: str
    reward: float | None = None
    recoverable: bool = False

    @property
    def retried(self) -> bool:
        rule = RULES[self.outcome].retry
        return rule == Retry.YES or (rule == Retry.IF_RECOVERABLE and self.recoverable)

    @property
    def phase(self) -> str:
        if self.outcome == Outcome.CANCELLED:
            return "Cancelled"
        return "Failed" if self.reward is None else "Succeeded"

    def failure(self) -> Failure:
        return Failure(outcome=self.outcome, message=self.message, recoverable=self.recoverable)


def of(failure: Failure) -> Verdict:
    return Verdict(failure.outcome, failure.message, recoverable=failure.recoverable)


def classify(pod: PodFacts | None, report: Report | None, cancelled: str | None = None) -> Verdict:
    """`pod` is None if it is gone, `report` if nothing was committed. `cancelled` says why, if it was."""
    if report and (verdict := graded(report)):
        return verdict
    if cancelled:
        return Verdict(Outcome.CANCELLED, cancelled)
    if report and report.author == "operator" and report.failure:
        return of(report.failure)
    if pod and (verdict := _by_cluster(pod, report) or _never_started(pod, report)):
        return verdict
    return _ungraded(pod, report) if report else _unreported(pod)


def graded(report: Report) -> Verdict | None:
    """The verdict, if the report alone settles it."""
    ending, grading = agent_ending(report), report.grading
    if not ending or not grading or report.failure or grading.failure or grading.reward is None:
        return None
    return None if report.capture and report.capture.failure else ending._replace(reward=grading.reward)


def agent_ending(report: Report) -> Verdict | None:
    """How the agent itself ended, if it did."""
    agent, capture = report.agent, report.capture
    if not agent:
        return None
    if agent.timed_out:
        limit = format_duration(agent.time_limit or report.timings.get("agent", 0))
        return Verdict(Outcome.AGENT_TIMEOUT, f"the agent was stopped after {limit}")
    if capture and capture.budget_exceeded:
        return Verdict(Outcome.BUDGET_EXCEEDED, capture.budget_exceeded)
    if agent.oom_killed:
        return Verdict(Outcome.OUT_OF_MEMORY, "the agent was killed at the sandbox's memory limit")
    if capture and capture.context_limited:
        return Verdict(Outcome.CONTEXT_LIMITED, "the agent's last call stopped on length or did not fit")
    if agent.exit_code is None:
        return None
    # OpenCode exits 1 after an overflow even when it compacted and went on to finish.
    if agent.exit_code == 0 or (agent.exit_code == 1 and capture and capture.recovered_from_overflow):
        return Verdict(Outcome.COMPLETED, "the agent finished")
    return Verdict(Outcome.AGENT_FAILED, f"the agent exited with code {agent.exit_code}")


def _by_cluster(pod: PodFacts, report: Report | None) -> Verdict | None:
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
    return None


def _own_disk_limit(pod: PodFacts, report: Report | None) -> Verdict:
    """The kubelet adds no DisruptionTarget when it evicts a pod for that pod's own limit."""
    detail = pod.message.strip()
    if report and not report.agent:
        return Verdict(Outcome.SETUP_FAILED, f"the task filled its disk before the agent started: {detail}")
    # In a separate grader too, since the agent chooses the size of the files that are carried there.
    return Verdict(Outcome.DISK_LIMIT, f"the sandbox reached its disk limit: {detail}")


def _never_started(pod: PodFacts, report: Report | None) -> Verdict | None:
    if pod.started or (report and report.agent):
        return None
    blocked = obstacle(pod)
    return None if blocked.reason == "Starting" else of(blocked.failure())


def _unreported(pod: PodFacts | None) -> Verdict:
    if not pod:
        return Verdict(Outcome.DISRUPTED, "the pod disappeared")
    try:
        last_words = codec.decode(pod.capture.message, Termination, "the termination message")
    except codec.FormatError:
        how = f"{pod.capture.reason or pod.reason or 'no reason given'}, exit code {pod.capture.exit_code}"
        return Verdict(Outcome.DISRUPTED, f"the sidecar died ({how})")
    if last_words.failure and last_words.failure.outcome in (Outcome.STORAGE_FAILED, Outcome.DISRUPTED):
        return of(last_words.failure)
    return Verdict(Outcome.STORAGE_FAILED, "the sidecar ended, and its report is not in the store")


def _ungraded(pod: PodFacts | None, report: Report) -> Verdict:
    if failure := report.failure:
        # Nothing in a container can kill its first process. The kernel's kill can race to reason Error.
        if failure.outcome == Outcome.SANDBOX_LOST and pod and pod.sandbox.exit_code == _KILLED:
            return Verdict(Outcome.OUT_OF_MEMORY, "the whole sandbox was killed at its memory limit")
        return of(failure)
    if report.capture and report.capture.failure:
        return of(report.capture.failure)
    if report.grading and report.grading.failure:
        # A sandbox too starved to grade is still the agent's doing.
        ending = agent_ending(report)
        return ending if ending and ending.outcome == Outcome.OUT_OF_MEMORY else of(report.grading.failure)
    return Verdict(Outcome.DISRUPTED, "the sidecar's report holds neither a reward nor a failure")
