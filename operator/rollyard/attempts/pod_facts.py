"""A pod's status, read once into the facts that decisions need."""

from dataclasses import dataclass, field
from typing import Literal

from rollyard.api import names
from rollyard.kube.client import Object
from rollyard.util.timestamps import seconds

State = Literal["waiting", "running", "terminated"]


@dataclass(frozen=True)
class Container:
    state: State = "waiting"
    reason: str = ""
    message: str = ""
    exit_code: int | None = None
    started_at: float | None = None
    finished_at: float | None = None
    image: str = ""
    image_id: str = ""

    @property
    def could_not_start(self) -> bool:
        """The runtime failed to launch its first process. Nothing inside a container can cause this."""
        return self.reason in ("StartError", "ContainerCannotRun")

    @property
    def ran(self) -> bool:
        return bool(self.started_at) and not self.could_not_start


@dataclass(frozen=True)
class Condition:
    reason: str = ""
    message: str = ""
    since: float | None = None


@dataclass(frozen=True)
class PodFacts:
    phase: str = "Pending"
    reason: str = ""
    message: str = ""
    containers: dict[str, Container] = field(default_factory=dict)  # ours, the init container too
    gates: tuple[str, ...] = ()
    unschedulable: Condition | None = None
    disruption: Condition | None = None
    node_silent_since: float | None = None
    deleted_at: float | None = None  # when the deletion was asked for
    grace_ends_at: float | None = None
    deadline_at: float | None = None

    def container(self, name: str) -> Container:
        return self.containers.get(name, Container())

    @property
    def capture(self) -> Container:
        return self.container(names.CAPTURE_CONTAINER)

    @property
    def sandbox(self) -> Container:
        return self.container(names.SANDBOX_CONTAINER)

    @property
    def ended(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def started(self) -> bool:
        return bool(self.containers) and all(container.ran for container in self.containers.values())


def read_pod(pod: Object) -> PodFacts:
    metadata, spec, status = pod["metadata"], pod["spec"], pod["status"]
    conditions = {(each["type"], each["status"]): each for each in status.get("conditions") or ()}

    def condition(kind: str, state: str) -> Condition | None:
        if not (found := conditions.get((kind, state))):
            return None
        return Condition(
            found.get("reason", ""), found.get("message", ""), seconds(found.get("lastTransitionTime"))
        )

    # Only the node controller marks a pod unready while the kubelet's last word is that all is well.
    unready = condition("Ready", "False")
    silent = (
        unready
        and ("ContainersReady", "True") in conditions
        and not unready.reason.startswith("ReadinessGates")
    )
    grace_ends_at = seconds(metadata.get("deletionTimestamp"))
    started_at, deadline = seconds(status.get("startTime")), spec.get("activeDeadlineSeconds")
    statuses = [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]
    return PodFacts(
        phase=status.get("phase", "Pending"),
        reason=status.get("reason", ""),
        message=status.get("message", ""),
        # One that a webhook injected can wait or restart while ours work, and that ends no attempt.
        containers={each["name"]: _container(each) for each in statuses if each["name"] in names.CONTAINERS},
        gates=tuple(gate["name"] for gate in spec.get("schedulingGates", ())),
        unschedulable=condition("PodScheduled", "False"),
        disruption=condition("DisruptionTarget", "True"),
        node_silent_since=unready.since if unready and silent else None,
        deleted_at=grace_ends_at and grace_ends_at - metadata.get("deletionGracePeriodSeconds", 0),
        grace_ends_at=grace_ends_at,
        deadline_at=started_at + deadline if started_at and deadline else None,
    )


def _container(status: Object) -> Container:
    states = status.get("state", {})
    state: State = "terminated" if "terminated" in states else "running" if "running" in states else "waiting"
    detail = states.get(state, {})
    return Container(
        state=state,
        reason=detail.get("reason", ""),
        message=detail.get("message", ""),
        exit_code=detail.get("exitCode"),
        started_at=seconds(detail.get("startedAt")),
        finished_at=seconds(detail.get("finishedAt")),
        image=status.get("image", ""),
        image_id=status.get("imageID", ""),
    )
