"""A pod's status, read once into the facts that decisions need."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

import msgspec

from rollyard.api import names
from rollyard.attempts.services import ServiceExit, ServiceTerms
from rollyard.formats import codec
from rollyard.formats.report import Termination
from rollyard.kube.client import Object
from rollyard.util.timestamps import seconds

State = Literal["waiting", "running", "terminated"]


@dataclass(frozen=True)
class ContainerFacts:
    """One container's status."""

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
class PodCondition:
    """One of a pod's conditions."""

    reason: str = ""
    message: str = ""
    since: float | None = None


@dataclass(frozen=True)
class PodFacts:
    """A pod's status, and the little of its spec and metadata that decisions need."""

    phase: str = "Pending"
    reason: str = ""
    message: str = ""
    containers: dict[str, ContainerFacts] = field(default_factory=dict)  # ours, the init container too
    has_services: bool = False
    service_exits: tuple[ServiceExit, ...] = ()
    created_at: float = 0
    node: str = ""
    gates: tuple[str, ...] = ()
    unschedulable: PodCondition | None = None
    disruption: PodCondition | None = None
    node_silent_since: float | None = None
    deleted_at: float | None = None  # when the deletion was asked for
    grace_ends_at: float | None = None
    deadline_at: float | None = None
    disk_limit: int = 0  # the sandbox's, in bytes; 0 if it has none

    def container(self, name: str) -> ContainerFacts:
        return self.containers.get(name, ContainerFacts())

    @property
    def capture(self) -> ContainerFacts:
        return self.container(names.CAPTURE_CONTAINER)

    @property
    def sandbox(self) -> ContainerFacts:
        return self.container(names.SANDBOX_CONTAINER)

    @property
    def last_words(self) -> Termination | None:
        """The sidecar's termination message. Any other container's could be the agent's work."""
        try:
            return codec.decode(self.capture.message, Termination, "the termination message")
        except codec.FormatError:
            return None

    @property
    def ended(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def started(self) -> bool:
        """A service that is between two runs has started too."""
        restarted = {each.container for each in self.service_exits}
        return bool(self.containers) and all(
            each.ran or name in restarted for name, each in self.containers.items()
        )


def read_pod(pod: Object) -> PodFacts:
    """Reads a pod as the cache or the API server has it."""
    metadata, spec, status = pod["metadata"], pod["spec"], pod["status"]
    conditions = {(each["type"], each["status"]): each for each in status.get("conditions") or ()}

    def condition(kind: str, state: str) -> PodCondition | None:
        if not (found := conditions.get((kind, state))):
            return None
        return PodCondition(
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
    disk_limit = metadata.get("annotations", {}).get(names.DISK_LIMIT_ANNOTATION, "")
    annotation = metadata.get("annotations", {}).get(names.SERVICES_ANNOTATION)
    terms = msgspec.json.decode(annotation, type=dict[str, ServiceTerms]) if annotation else {}
    # One that a webhook injected can wait or restart while ours work, and that ends no attempt.
    containers = {
        each["name"]: _container(each)
        for each in statuses
        if each["name"] in names.CONTAINERS or each["name"] in terms or names.fills_volumes(each["name"])
    }
    return PodFacts(
        phase=status.get("phase", "Pending"),
        reason=status.get("reason", ""),
        message=status.get("message", ""),
        containers=containers,
        has_services=bool(terms),
        service_exits=tuple(_service_exits(statuses, terms, containers.get(names.CAPTURE_CONTAINER))),
        created_at=seconds(metadata.get("creationTimestamp")) or 0,
        node=spec.get("nodeName", ""),
        gates=tuple(gate["name"] for gate in spec.get("schedulingGates", ())),
        unschedulable=condition("PodScheduled", "False"),
        disruption=condition("DisruptionTarget", "True"),
        node_silent_since=unready.since if unready and silent else None,
        deleted_at=grace_ends_at and grace_ends_at - metadata.get("deletionGracePeriodSeconds", 0),
        grace_ends_at=grace_ends_at,
        deadline_at=started_at + deadline if started_at and deadline else None,
        disk_limit=int(disk_limit) if disk_limit.isdecimal() else 0,
    )


def _container(status: Object) -> ContainerFacts:
    states = status.get("state", {})
    state: State = "terminated" if "terminated" in states else "running" if "running" in states else "waiting"
    detail = states.get(state, {})
    return ContainerFacts(
        state=state,
        reason=detail.get("reason", ""),
        message=detail.get("message", ""),
        exit_code=detail.get("exitCode"),
        started_at=seconds(detail.get("startedAt")),
        finished_at=seconds(detail.get("finishedAt")),
        image=status.get("image", ""),
        image_id=status.get("imageID", ""),
    )


def _service_exits(
    statuses: list[Object], terms: dict[str, ServiceTerms], capture: ContainerFacts | None
) -> Iterator[ServiceExit]:
    """Leaves out a job that has succeeded, and the stop that comes once `capture` has ended."""
    over_at = (capture and capture.finished_at) or float("inf")
    for status in (each for each in statuses if each["name"] in terms):
        own = terms[status["name"]]
        for run in (_container(status), _container({"state": status.get("lastState", {})})):
            done = own.finishes and run.exit_code == 0
            if run.finished_at and run.finished_at < over_at and not (done or "Unknown" in run.reason):
                lasted = run.finished_at - (run.started_at or run.finished_at)
                restarts = status.get("restartCount", 0)
                yield ServiceExit(
                    status["name"],
                    own,
                    run.exit_code or 0,
                    run.reason,
                    lasted,
                    run.finished_at,
                    restarts,
                    run.message,
                )
                break
