"""What the phases of one attempt share."""

import time
from dataclasses import dataclass, field
from pathlib import Path

from rollyard.capture.recording import Recording
from rollyard.formats import codec
from rollyard.formats.plan import SANDBOX, Plan
from rollyard.formats.report import Report, Termination
from rollyard.sidecar.container import Container
from rollyard.sidecar.outputs import Outputs
from rollyard.sidecar.paths import PodPaths
from rollyard.sidecar.runner_client import Job
from rollyard.sidecar.tampering.suite import Files, read_suite
from rollyard.storage.store import Store


@dataclass
class Attempt:
    """The plan, the means to carry it out, and what one phase leaves for a later one."""

    plan: Plan
    paths: PodPaths
    store: Store
    recording: Recording
    outputs: Outputs
    report: Report = field(default_factory=lambda: Report(started_at=time.time()))
    containers: dict[str, Container] = field(default_factory=dict)
    logs: dict[str, Job] = field(default_factory=dict)  # by the name of the file to upload
    instruction: str = ""
    agent_command: list[str] = field(default_factory=list)
    agent_version: str | None = None
    carry_limits: dict[str, dict[str, int]] = field(default_factory=dict)  # by source
    removable: set[str] = field(default_factory=set)  # sources that the grader loses if the sandbox did
    own_logs: list[str] = field(default_factory=list)  # what the sidecar put among the agent's logs
    _suite: Files | None = None

    @property
    def bundle(self) -> Path:
        """The folder of the task's unpacked files."""
        return self.paths.work / "bundle"

    @property
    def sandbox(self) -> Container:
        return self.containers[SANDBOX]

    def suite(self) -> Files:
        """The tests as text."""
        if self._suite is None:
            self._suite = read_suite(self.bundle / "tests", self.paths.tests_snapshot)
        return self._suite

    def warn(self, warning: str) -> None:
        self.report.warnings.append(warning)

    def leave_word(self, *, agent_started: bool) -> None:
        """Writes the termination message that stands if the sidecar is killed."""
        word = Termination(committed=False, agent_started=agent_started)
        self.paths.termination_log.write_bytes(codec.encode(word))
