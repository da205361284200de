"""What the phases of one attempt share."""

import time
from dataclasses import dataclass, field
from pathlib import Path

from rollyard.capture.recording import Recording
from rollyard.formats import codec
from rollyard.formats.plan import SANDBOX, Plan
from rollyard.formats.report import Report, Termination
from rollyard.formats.task import Step, TaskManifest
from rollyard.sidecar.container import Container
from rollyard.sidecar.egress.control import EgressControl
from rollyard.sidecar.errors import RunnerRefused
from rollyard.sidecar.outputs import Outputs
from rollyard.sidecar.paths import PodPaths
from rollyard.sidecar.runner_client import Job
from rollyard.sidecar.suite import Files, read_suite
from rollyard.storage.store import Store
from rollyard.util.redaction import Redactor


@dataclass
class Attempt:
    """The plan, the means to carry it out, and what one phase leaves for a later one."""

    plan: Plan
    paths: PodPaths
    store: Store
    recording: Recording
    outputs: Outputs
    report: Report = field(default_factory=lambda: Report(started_at=time.time()))
    redactor: Redactor = field(default_factory=Redactor)
    egress: EgressControl = field(default_factory=EgressControl)
    containers: dict[str, Container] = field(default_factory=dict)
    step: Step | None = None  # that of the phase which is running
    logs: dict[str, list[tuple[str, Job]]] = field(default_factory=dict)  # by file: each part and its heading
    left_sessions: list[int] = field(default_factory=list)  # of the processes that earlier steps left
    agent_command: list[str] = field(default_factory=list)
    agent_version: str | None = None
    carry_limits: dict[str, dict[str, int]] = field(default_factory=dict)  # by source
    removable: set[str] = field(default_factory=set)  # sources that the grader loses if the sandbox did
    own_logs: list[str] = field(default_factory=list)  # what the sidecar put among the agent's logs
    _suite: tuple[Path, Files] | None = None

    @property
    def bundle(self) -> Path:
        """The folder of the task's unpacked files."""
        return self.paths.work / "bundle"

    @property
    def task(self) -> TaskManifest:
        """The task as it is during this step."""
        return self.plan.task.at_step(self.step.name if self.step else None)

    @property
    def files(self) -> Path:
        """The folder of this step's instruction.md, tests/ and solution/."""
        return self.in_bundle(self.step.folder) if self.step else self.bundle

    @property
    def instruction(self) -> str:
        return (self.files / "instruction.md").read_bytes().decode(errors="replace")

    @property
    def all_instructions(self) -> str:
        """Those of every step."""
        return (self.bundle / "instruction.md").read_bytes().decode(errors="replace")

    @property
    def sandbox(self) -> Container:
        return self.containers[SANDBOX]

    def in_bundle(self, name: str) -> Path:
        """The manifest is as little trusted as the bundle: this container holds the credentials."""
        path = self.bundle / name
        if "\0" in name or not (path.exists() and path.resolve().is_relative_to(self.bundle.resolve())):
            raise RunnerRefused(
                f"the task names {name[:200]!r}, which is not in its bundle: push the task again"
            )
        return path

    def suite(self, container: str) -> Files:
        """This step's tests as text, with those that the container's image has."""
        folder = self.files / "tests"
        if not self._suite or self._suite[0] != folder:
            self._suite = folder, read_suite(folder, self.paths.tests_snapshot(container))
        return self._suite[1]

    def new_log(self, name: str, container: Container) -> Job:
        """A job whose output is this step's part of the file of that name."""
        job = container.runner.new_job()
        self.logs.setdefault(name, []).append(
            (f"[rollyard: step {self.step.name}]\n" if self.step else "", job)
        )
        return job

    def output_name(self, name: str) -> str:
        """Where in outputs.tar.gz this step's file or folder goes."""
        return f"steps/{self.step.name.replace('/', '_').strip('.')}/{name}" if self.step else name

    def warn(self, warning: str) -> None:
        self.report.warnings.append(warning)

    def leave_word(self, *, agent_started: bool) -> None:
        """Writes the termination message that stands if the sidecar is killed."""
        word = Termination(committed=False, agent_started=agent_started)
        self.paths.termination_log.write_bytes(codec.encode(word))
