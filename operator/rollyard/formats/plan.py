"""What the operator hands a sidecar: the pod's containers, and the phases to run in them, in order."""

from enum import StrEnum
from typing import Literal

from rollyard.formats.agent import AgentPlan
from rollyard.formats.codec import Message
from rollyard.formats.task import Environment, TaskManifest
from rollyard.formats.workspace import RegradeSource

SANDBOX, GRADER = "sandbox", "grader"

ControlAgent = Literal["oracle", "nop"]


class PhaseKind(StrEnum):
    """What a phase does. `sidecar.phases` has a handler for each."""

    CONNECT = "connect"  # fetch the task, start the proxy, and wait for the runners
    STAGE = "stage"  # put the task's files in place
    SNAPSHOT = "snapshot"  # keep what the image itself has in /tests
    INSTALL = "install"  # put the agent's files in place, and try it
    HEALTH = "health"  # start ENTRYPOINT, and wait for the health check
    CLEAR = "clear"  # remove what the step before left of its tests and logs
    PREPARE = "prepare"  # put a step's files in place, and run its setup.sh and its health check
    MCP = "mcp"  # wait for the task's MCP servers
    CHECK = "check"  # make sure that the tests can run
    MEASURE = "measure"  # make sure that the carried paths can be carried, and size them
    SURVEY = "survey"  # note what decides how tests run
    AGENT = "agent"
    RECORD = "record"  # put the trajectory where the tests can read it
    BASELINE = "baseline"  # note which files there are before the agent
    KEEP = "keep"  # store the agent's changes to them
    RESTORE = "restore"  # make the stored changes again, in place of the agent
    COLLECT = "collect"  # run one collect hook
    STOP = "stop"  # end every process
    SAVE = "save"  # keep the artifacts and the agent's logs
    CARRY = "carry"  # copy the agent's work to the grader
    SERVICES = "services"  # run the collect hooks of the services, and take their artifacts
    SCREEN = "screen"  # see what of that has changed, and remove links to the tests
    GRADE = "grade"
    REPEAT = "repeat"  # run the tests again, to see whether they fail again
    VERIFY = "verify"  # run controls that must fail


class When(StrEnum):
    """The condition on which a phase runs."""

    ALWAYS = "always"
    NO_PROOF = "noProof"  # the tests left no reward, or not the report that they were told to write
    SUSPECT_PASS = "suspectPass"  # the tests gave credit, and the screen had found a sign


class Phase(Message, kw_only=True):
    """One thing to do, in one container."""

    kind: PhaseKind
    container: str = SANDBOX
    step: str | None = None  # it runs only if the step before lets it
    user: str | None = None  # None is the container's
    seconds: float = 0  # its time limit; 0 for a phase that takes a healthy runner no time
    network: bool = True
    hosts: list[str] = []  # without `network`, what it reaches through the egress proxy
    when: When = When.ALWAYS
    env: dict[str, str] = {}
    command: str | None = None  # a collect hook's


class PlannedContainer(Message, kw_only=True):
    """A container that has a runner."""

    name: str
    environment: Environment
    volumes: list[str] = []  # folders that its image's user cannot make


class PodTimeouts(Message, kw_only=True):
    """The limits that are no phase's own, in seconds."""

    start: float
    store: float = 600  # how long to wait out an unreachable store
    grace: float = 5  # from SIGTERM to SIGKILL


class EgressProxy(Message, kw_only=True):
    """The chart's, and the Secret that has its password."""

    host: str
    port: int
    secret: str


class Plan(Message, kw_only=True):
    """One attempt. Only a sidecar of the operator's own release reads it."""

    format_version: int = 2
    namespace: str
    name: str
    uid: str
    attempt: int
    artifacts: str  # the rollout's folder, above attempt-<n>/
    store_options: dict[str, str] = {}
    bundle: str
    task: TaskManifest
    agent: AgentPlan
    timeouts: PodTimeouts
    containers: list[PlannedContainer]
    phases: list[Phase]
    require_files: list[str] = []
    reward_key: str | None = None
    secrets: list[str] = []  # the variables whose values only the sidecar can read
    egress_proxy: EgressProxy | None = None
    control: ControlAgent | None = None  # None if this attempt is itself what a control would be
    regrade: RegradeSource | None = None


class StoredPlan(Message, kw_only=True):
    """Where to fetch a plan that is too large for a variable."""

    uri: str
    store_options: dict[str, str] = {}
    seconds: float  # how long to wait out an unreachable store
