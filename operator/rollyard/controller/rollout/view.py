"""A Rollout as the reconciler reads it."""

import functools
import hashlib
import re

import msgspec

from rollyard import __version__
from rollyard.api import names
from rollyard.api.rollout import AttemptStatus, RolloutStatus
from rollyard.api.settings import Settings, Tenant
from rollyard.controller.runtime.inherited import settings_for
from rollyard.controller.runtime.policy import start_limit
from rollyard.controller.runtime.status import reason_of
from rollyard.formats.benchmark import Slot
from rollyard.formats.capture import Usage
from rollyard.formats.result import AttemptSummary, Provenance, Result
from rollyard.kube.client import Object
from rollyard.storage import layout
from rollyard.util.errors import RollyardError
from rollyard.util.timestamps import seconds

_SLOT = re.compile(r"[\w-][\w.-]*(/[\w-][\w.-]*)*", re.ASCII)


def is_own_folder(tenant: Tenant, uri: str) -> bool:
    """Whether a folder that an annotation names is the namespace's own, since any user can write one."""
    own = (layout.join(tenant.store.url, kind, tenant.name) for kind in ("rollouts", "benchmarks"))
    return any(layout.is_under(uri, prefix) for prefix in own)


class RolloutView:
    """A Rollout's fields with their defaults, and the status that its next write will have."""

    def __init__(self, item: Object, tenant: Tenant, settings: Settings) -> None:
        self.item, self.tenant, self._settings = item, tenant, settings  # `item` as last read or written
        metadata = item["metadata"]
        self.namespace: str = metadata["namespace"]
        self.name: str = metadata["name"]
        self.uid: str = metadata["uid"]
        self.spec: Object = item["spec"]
        self.status = RolloutStatus.model_validate(item["status"])
        self.status.phase = self.status.phase or "Pending"
        self.status.agent = self.status.agent or self._agent_name()
        control = metadata.get("annotations", {}).get(names.CONTROL_ANNOTATION, "")
        self.is_control = is_own_folder(tenant, control)
        shared = control if self.is_control else self._slot_folder()
        self.shares_folder = shared is not None  # with any earlier Rollout of its slot, or earlier control
        # Worked out and never read back: the operator's credentials reach every namespace's prefix.
        self.status.artifacts = shared or layout.rollout_folder(
            tenant.store.url, self.namespace, self.name, self.uid
        )
        self.artifacts = layout.Artifacts(self.status.artifacts)

    @property
    def agent(self) -> Object | None:
        """The agent's spec, unless its AgentSpec has yet to be copied."""
        return self.spec.get("agent") or self.status.agent_snapshot

    @property
    def attempt(self) -> AttemptStatus | None:
        return self.status.attempts[-1] if self.status.attempts else None

    @property
    def attempt_is_written(self) -> bool:
        return bool(self.item["status"].get("attempt") == self.status.attempt)

    @property
    def opened_at(self) -> float | None:
        return seconds(self.attempt.start_time) if self.attempt else None

    @property
    def reason(self) -> str | None:
        """The reason that the last write gave."""
        return reason_of(self.item)

    def settings(self) -> Settings:
        """The operator's, with what its Benchmark pinned. Raises RollyardError if that was mangled."""
        return settings_for(self.item, self._settings)

    @property
    def start_limit(self) -> float:
        return start_limit(self.spec, self._usable_settings)

    @property
    def retries(self) -> int:
        return int(self.spec.get("retries", self._usable_settings.defaults.retries))

    @property
    def counts_doubt(self) -> bool:
        """Whether a doubtful ending is charged to the agent, as it is by default in Tokens mode."""
        tokens = (self.agent or {}).get("capture", {}).get("mode") == "Tokens"
        return bool(self.spec.get("grading", {}).get("doubtful", "Count" if tokens else "") == "Count")

    @property
    def draw_variables(self) -> dict[str, str]:
        """The replicate's number and a 31-bit seed, for the agent's environment.

        The seed follows from names and places alone. So a retry or a run of the same name repeats it, and a
        Benchmark's agents are compared on the same seeds.
        """
        metadata = self.item["metadata"]
        slot = Slot.parse(metadata.get("annotations", {}).get(names.SLOT_ANNOTATION, "")) or Slot(0, 0, 0)
        run = metadata.get("labels", {}).get(names.BENCHMARK_LABEL, self.name)
        digest = hashlib.sha256(f"{run}/{slot.task}/{slot.replicate}".encode()).digest()
        return {
            "ROLLYARD_REPLICATE": str(slot.replicate),
            "ROLLYARD_SEED": str(int.from_bytes(digest[:4]) >> 1),
        }

    def draft(self, planned: Result | None = None) -> Result:
        """The result, as far as it is known before any verdict. `planned` is the draft that its pod got."""
        dataset = self.spec["task"].get("dataset", {})
        digest = hashlib.sha256(msgspec.json.encode(self.agent, order="sorted")).hexdigest()
        provenance = Provenance(
            task_digest=self.status.task_digest or dataset.get("digest"),
            agent_digest=f"sha256:{digest}" if self.agent else None,
            doubtful="Count" if self.counts_doubt else "Unscored",
            reward_key=self.spec.get("grading", {}).get("rewardKey"),
            rollyard_version=__version__,
        )
        return Result(
            namespace=self.namespace,
            name=self.name,
            uid=self.uid,
            agent=self.status.agent or "",
            task=dataset.get("name", self.name),
            phase="",
            outcome="",
            cause="",
            message="",
            attempt=self.status.attempt or 0,
            attempts=[msgspec.convert(each.dump(), AttemptSummary) for each in self.status.attempts or ()],
            usage=Usage(),
            artifacts=self.artifacts.uri,
            start_time=self.status.start_time,
            completion_time="",
            tags=self.spec.get("tags", {}),
            metadata=planned.metadata if planned else {},
            warnings=planned.warnings if planned else [],
            provenance=planned.provenance if planned else provenance,
        )

    @functools.cached_property
    def _usable_settings(self) -> Settings:
        """A mangled annotation ends the Rollout when its pod is planned, and must not keep it from that."""
        try:
            return self.settings()
        except RollyardError:
            return self._settings

    def _agent_name(self) -> str:
        given = self.item["metadata"].get("annotations", {}).get(names.AGENT_ANNOTATION)
        inline = self.spec.get("agent", {})
        program = inline.get("command", [""])[0].rpartition("/")[2]
        return str(given or self.spec.get("agentRef", {}).get("name") or inline.get("preset") or program)[
            :253
        ]

    def _slot_folder(self) -> str | None:
        metadata = self.item["metadata"]
        slot = metadata.get("annotations", {}).get(names.SLOT_ANNOTATION, "")
        for owner in metadata.get("ownerReferences", ()):
            if owner["kind"] == "Benchmark" and _SLOT.fullmatch(f"{owner['name']}/{owner['uid']}/{slot}"):
                root = self.tenant.store.url
                return layout.slot_folder(
                    layout.benchmark_folder(root, self.namespace, owner["name"], owner["uid"]), slot
                )
        # A Rollout that was orphaned from its Benchmark keeps the folder in which it began.
        begun = self.status.artifacts or ""
        return (
            begun
            if layout.is_under(begun, layout.join(self.tenant.store.url, "benchmarks", self.namespace))
            else None
        )
