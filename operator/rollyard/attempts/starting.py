"""Why a pod has not started, and what that becomes if it lasts."""

import os
from typing import NamedTuple

from rollyard.api import names
from rollyard.attempts.pod_facts import ContainerFacts, PodFacts
from rollyard.formats.outcomes import Failure, Outcome
from rollyard.formats.pod import RUNNER_DIR, TOOLCHAIN_SOURCE
from rollyard.kube.client import KubeError
from rollyard.util.durations import format_duration
from rollyard.util.text import printable

GATED = "SchedulingGated"
BUILDING = "Building"
UNTIMED = (GATED, BUILDING)  # waits that do not count as time to start

_RUNNER_START_SECONDS = 2

# A registry's definite no. Any other failed pull (a timeout, a rate limit) may pass on another attempt.
_NO_SUCH_IMAGE = ("not found", "manifest unknown", "access denied", "unauthorized", "403 forbidden")


class Obstacle(NamedTuple):
    reason: str
    message: str
    outcome: Outcome = Outcome.START_FAILED
    recoverable: bool = True  # another attempt may do better
    final: bool = False  # waiting longer cannot help this pod

    def failure(self, waited: float | None = None) -> Failure:
        prefix = f"the pod did not start within {format_duration(waited)}: " if waited is not None else ""
        return Failure(outcome=self.outcome, message=prefix + self.message, recoverable=self.recoverable)


STILL_STARTING = Obstacle("Starting", "the pod is starting")


def obstacle(pod: PodFacts) -> Obstacle:
    """For a pod that has not started."""
    if pod.gates:
        return Obstacle(GATED, f"the pod is queued behind the scheduling gate {', '.join(pod.gates)}")
    if pod.unschedulable:
        return Obstacle("Unschedulable", f"the pod cannot be scheduled: {pod.unschedulable.message}")
    if failed := next((each for each in pod.service_exits if each.stops_the_start), None):
        return Obstacle("ServiceFailed", failed.describe(starting=True), Outcome.SETUP_FAILED, final=True)
    # While capture waits, the others fail for want of the runner, which is no news.
    blamed = pod.containers
    if not pod.capture.ran:
        later = (
            names.SANDBOX_CONTAINER,
            names.GRADER_CONTAINER,
            *(each.container for each in pod.service_exits),
        )
        blamed = {name: each for name, each in pod.containers.items() if name not in later}
    found = [each for name, container in blamed.items() if (each := _of_container(name, container))]
    return max(found, key=lambda each: each.final, default=STILL_STARTING)


def dead_runner(pod: PodFacts) -> tuple[float, Failure] | None:
    """When and how a runner failed as it started. One that had connected ends the attempt by dying."""
    for name in (names.SANDBOX_CONTAINER, names.GRADER_CONTAINER):
        container = pod.container(name)
        began, ended = container.started_at, container.finished_at
        if container.exit_code and began and ended and ended - began <= _RUNNER_START_SECONDS:
            how = f"{container.reason}, exit code {container.exit_code}"
            said = printable(container.message.strip()[-500:])
            message = (
                f"the {name} container ended as it started ({how}{said and ': ' + said}): check its memory "
                "limit, and any LD_PRELOAD in its image"
            )
            return ended, Failure(outcome=Outcome.SETUP_FAILED, message=message)
    return None


def refusal(error: KubeError) -> Obstacle:
    """For a pod that the API server would not create."""
    if "exceeded quota" in str(error):
        return Obstacle("QuotaExceeded", str(error))
    message = f"the API server refused the pod: {error}"
    if error.status in (400, 413, 422):
        return Obstacle("PodRefused", message, Outcome.SETUP_FAILED, final=True)
    # A 403 passes when a new namespace gets its service account, or someone adds the missing class.
    return Obstacle("PodRefused", message, recoverable=error.status != 403)


def _of_container(name: str, container: ContainerFacts) -> Obstacle | None:
    reason, detail = container.reason, container.message.strip() or container.reason
    if reason in ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"):
        of_volume = "failed to resolve reference" in detail and container.image not in detail
        which = f"an image volume of the {name}" if of_volume else f"the {name} image {container.image}"
        message = f"cannot pull {which}: {detail}"
        if reason == "InvalidImageName":
            return Obstacle(reason, message, Outcome.SETUP_FAILED, final=True)
        final = reason == "ErrImageNeverPull"
        refused = final or any(words in detail.lower() for words in _NO_SUCH_IMAGE)
        # One reason and one text for both halves of the kubelet's loop, or each turn would cost a write.
        return Obstacle("ImagePull", _without_backoff(message), recoverable=not refused, final=final)
    if reason == "CreateContainerConfigError":
        return Obstacle(reason, f"the {name} container cannot be configured: {detail}", Outcome.SETUP_FAILED)
    if (
        name == names.TOOLCHAIN_CONTAINER
        and container.exit_code
        and container.reason != "ContainerStatusUnknown"
    ):
        message = (
            f"the toolchain image {container.image} needs `cp` and a readable {TOOLCHAIN_SOURCE}: {detail}"
        )
        return Obstacle("ToolchainFailed", message, Outcome.SETUP_FAILED, final=True)
    if name == names.NETWORK_GUARD_CONTAINER and container.exit_code == 1:
        message = (
            "the task limits its network, but NetworkPolicy did not cut its pod off, though it did others: "
            f"check the CNI on its node, and any policy that selects the pod ({printable(detail[-200:])})"
        )
        return Obstacle("NetworkNotCutOff", message, Outcome.SETUP_FAILED, final=True)
    if names.fills_volumes(name) and container.exit_code and container.reason != "ContainerStatusUnknown":
        outcome = Outcome.STORAGE_FAILED if container.exit_code == os.EX_TEMPFAIL else Outcome.SETUP_FAILED
        message = f"cannot fill the volumes of the task's compose file: {printable(detail[-500:])}"
        return Obstacle("VolumesFailed", message, outcome, final=True)
    if container.could_not_start:
        if name == names.CAPTURE_CONTAINER or (RUNNER_DIR in detail and "no such file" in detail):
            return Obstacle(
                reason, f"the sidecar was not up when the {name} container started: {detail}", final=True
            )
        return Obstacle(
            reason, f"the {name} container could not start: {detail}", Outcome.SETUP_FAILED, final=True
        )
    if container.state == "waiting" and reason not in ("", "ContainerCreating", "PodInitializing"):
        return Obstacle(reason, f"the {name} container is waiting: {detail}")
    return None


def _without_backoff(message: str) -> str:
    before, found, after = message.partition("Back-off pulling image ")
    return before + after.partition("ErrImagePull: ")[2] if found and "ErrImagePull: " in after else message
