"""report.json: the facts of one attempt. Writing it is the commit; the operator draws the verdict."""

from typing import Any, Literal

import msgspec

from rollyard.formats.capture import CaptureSummary
from rollyard.formats.codec import Message
from rollyard.formats.outcomes import Doubt, Failure, Outcome
from rollyard.formats.plan import SANDBOX, ControlAgent, PhaseKind
from rollyard.formats.tampering import Screening, Tampering
from rollyard.formats.workspace import Workspace


class AgentRun(Message, kw_only=True):
    """How the agent's process ended."""

    exit_code: int | None = None  # 128 + n for signal n; None if its end was not seen
    error: str | None = None  # the tail of what it printed, if it failed or was stopped
    timed_out: bool = False
    time_limit: float = 0  # seconds
    oom_killed: bool = False  # a memory kill ended the agent itself
    oom_kills: int = 0  # processes that were killed for memory while it ran, its tools included
    version: str | None = None
    has_model: bool = False
    is_oracle: bool = False
    written_before: int = 0  # bytes that the sandbox had written to disk when the agent started
    written_after: int = 0  # and when it ended
    entrypoint_error: str | None = None  # how ENTRYPOINT failed meanwhile, other than by a signal


class Grading(Message, kw_only=True):
    """What one run of the tests left."""

    reward: float | None = None  # None with `rewards` means that no key is the reward
    rewards: dict[str, float] = {}
    failure: Failure | None = None  # GraderFailed or GraderTimeout; then there is no reward
    exit_code: int | None = None
    missing_reports: list[str] = []  # files that test.sh tells a test runner to write, and that are not there
    runner_started: bool = False  # a trace of test.sh shows that test runner being started

    @property
    def proven(self) -> bool:
        """Whether the tests ran to their end."""
        return not (self.failure or self.missing_reports)

    @property
    def gave_credit(self) -> bool:
        """Whether the reward is above 0 or, if no key is the reward, any key is."""
        return max(self.rewards.values() if self.reward is None else [self.reward], default=0) > 0


class PhaseError(Message, kw_only=True):
    """What cut a phase short."""

    # The runner refused a request, stopped answering or exited; or it showed what the agent had broken.
    kind: Literal["refused", "unresponsive", "exited", "brokenByAgent"]
    message: str
    memory_percent: int = 0  # of the container's limit, when its runner was last heard from


class PhaseResult(Message, kw_only=True, omit_defaults=True):
    """What one phase did. A phase whose condition did not hold has none."""

    kind: str  # an open set: see PhaseKind for today's
    container: str
    step: str | None = None
    seconds: float = 0
    error: PhaseError | None = None
    node_oom_kills: int = 0  # processes killed for memory, though the container was within its limit
    agent: AgentRun | None = None
    capture: CaptureSummary | None = None  # of the attempt so far, as a step's agent ended
    grading: Grading | None = None
    screening: Screening | None = None
    tampering: Tampering | None = None
    workspace: Workspace | None = None


class Report(Message, kw_only=True):
    """What each phase did, and what the proxy saw."""

    format_version: int = 2
    author: Literal["sidecar", "operator"] = "sidecar"
    # What ended the attempt from outside its phases. From the sidecar: a bad bundle, a runner that never
    # connected, the store, SIGTERM or a fault of its own. From the operator: why it claimed the key.
    failure: Failure | None = None
    phases: list[PhaseResult] = []
    agent: AgentRun | None = None  # the last agent phase's; None if the agent never started
    grading: Grading | None = None  # the last step's grade phase's; None if it never finished
    capture: CaptureSummary | None = None
    control: ControlAgent | None = None  # what would show whether the tests work without this agent
    steps: list[str] = []  # the task's, whether or not they ran
    last_step_counts: bool = False
    refused_hosts: list[str] = []
    doubt: Doubt | None = None  # some of the tests' calls to their judge failed
    judge_unseen: bool = False  # the tests may have called their judge over their own TLS
    warnings: list[str] = []
    started_at: float | None = None  # when the sidecar started, in seconds since the epoch
    timings: dict[str, float] = {}  # seconds in: setup, agent, grading, upload
    sidecar_peak_bytes: int | None = None  # the most memory that it held, for sizing its container

    def __post_init__(self) -> None:
        self.agent = next((each.agent for each in reversed(self.phases) if each.agent), None)
        graded = self.phase(PhaseKind.GRADE)
        self.grading = graded.grading if graded.step == self.last_step else None

    @property
    def last_step(self) -> str | None:
        """The last that was begun."""
        begun = {each.step for each in self.phases}
        return next((name for name in reversed(self.steps) if name in begun), None)

    def of_step(self, name: str | None) -> "Report":
        """The report as if the task were that step alone. For None, as it is."""
        phases = [each for each in self.phases if name in (None, each.step)]
        capture = next((each.capture for each in phases if name and each.capture), self.capture)
        fields = msgspec.structs.asdict(self)
        fields.update(steps=[name] if name else self.steps, phases=phases, capture=capture)
        return Report(**fields)  # and not `replace`, which would keep `agent` and `grading`

    def by_step(self) -> "list[Report]":
        """A report for each step that was begun, or else just this one."""
        return [step for step in map(self.of_step, self.steps) if step.phases] or [self]

    def phase(self, kind: PhaseKind) -> PhaseResult:
        """The last result of that kind, or an empty one."""
        found = [each for each in self.phases if each.kind == kind]
        return found[-1] if found else PhaseResult(kind=kind, container=SANDBOX)

    @property
    def tampering(self) -> Tampering | None:
        return next((each.tampering for each in self.phases if each.tampering), None)

    @property
    def workspace(self) -> Workspace | None:
        return next((each.workspace for each in self.phases if each.workspace), None)

    @staticmethod
    def upgrade(old: dict[str, Any]) -> dict[str, Any]:
        """Version 1 had one agent and one grading, and no list of phases."""
        timings, capture = old.get("timings", {}), old.get("capture")
        phases = [
            {"kind": kind, "container": SANDBOX, "seconds": timings.get(key, 0), key: old[key]}
            for kind, key in ((PhaseKind.AGENT, "agent"), (PhaseKind.GRADE, "grading"))
            if old.get(key)
        ]
        if phases and (failure := old.get("failure")) and failure["outcome"] == Outcome.SANDBOX_LOST:
            kind = "exited" if failure["message"].endswith("ended unexpectedly") else "brokenByAgent"
            phases[-1]["error"], old["failure"] = {"kind": kind, "message": failure["message"]}, None
        capture = capture and capture | {"recoveredFromOverflow": capture.get("finished", False)}
        return old | {"formatVersion": 2, "phases": phases, "capture": capture}


class Termination(Message, kw_only=True):
    """The sidecar's termination message, for when report.json could not say it.

    It is also written as the sidecar goes, so that a kill leaves word of whether the agent had started.
    """

    committed: bool
    failure: Failure | None = None
    agent_started: bool | None = None
    volumes: dict[str, list[str]] = {}  # by container: the pod must be made again, with these folders
