"""A Rollout as the reconciler reads it."""

import hashlib
import re
from dataclasses import dataclass

import msgspec

from rollyard import __version__
from rollyard.api import names
from rollyard.api.rollout import RolloutStatus
from rollyard.api.settings import Tenant
from rollyard.formats.capture import Usage
from rollyard.formats.result import AttemptSummary, Provenance, Result
from rollyard.kube.client import Object
from rollyard.storage import layout

_SLOT = re.compile(r"[\w-][\w.-]*(/[\w-][\w.-]*)*", re.ASCII)


@dataclass
class Subject:
    item: Object  # as last read or written
    tenant: Tenant

    def __post_init__(self) -> None:
        metadata = self.item["metadata"]
        self.namespace: str = metadata["namespace"]
        self.name: str = metadata["name"]
        self.uid: str = metadata["uid"]
        self.spec: Object = self.item["spec"]
        self.status = RolloutStatus.model_validate(self.item["status"])  # what the next write will say
        self.status.phase = self.status.phase or "Pending"
        self.status.agent = self.status.agent or self._agent_name()
        slot = self._slot_folder()
        self.in_slot = slot is not None
        # Worked out and never read back: the operator's credentials reach every namespace's prefix.
        self.status.artifacts = slot or layout.rollout_folder(
            self.tenant.store.url, self.namespace, self.name, self.uid
        )
        self.artifacts = layout.Artifacts(self.status.artifacts)

    @property
    def agent(self) -> Object | None:
        """The agent's spec, unless its AgentSpec has yet to be copied."""
        return self.spec.get("agent") or self.status.agent_snapshot

    def draft(self) -> Result:
        """The result, as far as it is known before any verdict."""
        dataset = self.spec["task"].get("dataset", {})
        digest = hashlib.sha256(msgspec.json.encode(self.agent, order="sorted")).hexdigest()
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
            attempts=[
                AttemptSummary(
                    number=each.number, pod_name=each.pod_name, outcome=each.outcome, message=each.message
                )
                for each in self.status.attempts or ()
            ],
            usage=Usage(),
            artifacts=self.artifacts.uri,
            start_time=self.status.start_time,
            completion_time="",
            tags=self.spec.get("tags", {}),
            provenance=Provenance(
                task_digest=self.status.task_digest or dataset.get("digest"),
                agent_digest=f"sha256:{digest}" if self.agent else None,
                rollyard_version=__version__,
            ),
        )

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
