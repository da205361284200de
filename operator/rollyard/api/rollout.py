"""Rollout: one agent on one task, graded."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, StringConstraints
from pydantic.alias_generators import to_camel

from rollyard.api.agent import AgentSpec, SecretKey
from rollyard.api.base import (
    CANCEL_IS_FINAL,
    ApiModel,
    Conditions,
    Duration,
    Image,
    Name,
    OwnKeys,
    Quantity,
    Reference,
    StatusModel,
    Uri,
    cel,
    immutable,
    one_of,
    rule,
)

MAX_INLINE_BYTES = 256 << 10
TERMINAL_PHASES = ("Succeeded", "Failed", "Cancelled")

_Text = Annotated[str, StringConstraints(max_length=MAX_INLINE_BYTES)]
_Short = Annotated[str, StringConstraints(max_length=1024)]


class InlineTask(ApiModel):
    model_config = ConfigDict(
        json_schema_extra=cel(
            rule("'tests/test.sh' in self.files", "files needs tests/test.sh, the task's grader", "files")
        )
    )

    image: Image
    """The sandbox's image, used unchanged."""
    instruction: Annotated[_Text, StringConstraints(min_length=1)]
    """What the agent is asked to do."""
    files: dict[str, _Text] = Field(max_length=256)
    """Files of a Harbor task folder by relative path: tests/test.sh, solution/solve.sh, task.toml,
    setup_files/... At most 256 KiB together with the instruction."""


class DatasetTask(ApiModel):
    uri: Uri
    """A dataset written by `rollyard tasks push`, under a prefix that the chart allows."""
    name: Annotated[str, StringConstraints(min_length=1, max_length=512)]
    """The task's name in the dataset."""
    digest: Annotated[str, StringConstraints(max_length=71, pattern=r"^sha256:[0-9a-f]{64}$")] | None = None
    """Pins one version of the task. Without it, the version at the start is used for every attempt."""
    image: Image | None = None
    """The image to use if the task names none."""
    verifier_image: Image | None = None
    """The image to use if the task's separate verifier environment names none."""
    service_images: dict[str, Image] | None = Field(None, max_length=16)
    """The images for services of its compose file that have none, by the digests of their builds."""


class TaskSource(ApiModel):
    model_config = ConfigDict(json_schema_extra=cel(one_of("inline", "dataset")))

    inline: InlineTask | None = None
    """A small task, written out here."""
    dataset: DatasetTask | None = None
    """A task in object storage."""


class Timeouts(ApiModel):
    start: Duration | None = None
    """For scheduling, image pulls and quota. Time behind a scheduling gate does not count."""
    agent: Duration | None = None
    """For the agent. Its clock stops while the model server is being waited out."""
    grading: Duration | None = None
    """For tests/test.sh."""


class GradingOptions(ApiModel):
    isolation: Literal["Shared", "Separate"] | None = None
    """Shared grades in the sandbox, with the agent's services still up. Separate grades in a fresh
    container that gets only the working directory and the declared artifacts. The default is Shared,
    unless the task asks for a separate verifier environment."""
    require_files: list[Annotated[_Short, StringConstraints(min_length=1)]] | None = Field(
        None, max_length=16
    )
    """Files in /logs/verifier that prove the tests really ran. A report file that test.sh names is required
    without being listed."""
    reward_key: Annotated[str, StringConstraints(min_length=1, max_length=128)] | None = None
    """Which key of reward.json is the reward. Without it, the key `reward`, or the only key."""
    doubtful: Literal["Unscored", "Count"] | None = None
    """For an ending that nobody can be proved to own. Unscored leaves it out of means. Count charges it to
    the agent, so that a policy gains nothing by provoking doubt. The default is Count in Tokens mode, and
    otherwise Unscored."""
    keep_workspace: bool | None = None
    """Stores every change that the agent made to the sandbox's files, for `rollyard regrade`."""


class Regrade(ApiModel):
    source: Uri
    """The `status.artifacts` of an earlier run in this namespace, which kept its workspace."""


class Resources(ApiModel):
    requests: dict[str, Quantity] | None = Field(None, max_length=16)
    """What the scheduler reserves."""
    limits: dict[str, Quantity] | None = Field(None, max_length=16)
    """What the container may use."""


class Sandbox(ApiModel):
    resources: Resources | None = None
    """For each resource that it names, this wins over task.toml, which wins over the chart."""


class Toleration(ApiModel):
    key: _Short | None = None
    """The taint's key."""
    operator: Literal["Exists", "Equal"] | None = None
    """How the value is compared."""
    value: _Short | None = None
    """The taint's value."""
    effect: Literal["", "NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None
    """The taint's effect."""
    toleration_seconds: int | None = None
    """How long a NoExecute taint is tolerated."""


class PodOptions(ApiModel):
    node_selector: dict[str, _Short] | None = Field(None, max_length=64)
    """As in a pod's spec."""
    tolerations: list[Toleration] | None = Field(None, max_length=64)
    """As in a pod's spec."""
    affinity: dict[str, Any] | None = None
    """As in a pod's spec."""
    labels: OwnKeys | None = None
    """Added to the pod. Keys under rollyard.dev/ are refused."""
    annotations: OwnKeys | None = None
    """Added to the pod. Keys under rollyard.dev/ are refused."""
    runtime_class_name: Name | None = None
    """A RuntimeClass, such as gVisor's or Kata's."""
    priority_class_name: Name | None = None
    """As in a pod's spec."""
    image_pull_secrets: list[Reference] | None = Field(None, max_length=16)
    """Secrets for pulling the task's and the toolchain's images."""


class TaskVariable(ApiModel):
    model_config = ConfigDict(json_schema_extra=cel(one_of("value", "secretKeyRef")))

    name: Annotated[str, StringConstraints(max_length=128, pattern=r"^[A-Za-z_][-.A-Za-z0-9_]*$")]
    """The NAME of the task's ${NAME}."""
    value: Annotated[str, StringConstraints(max_length=4096, pattern=r"^[^\x00]*$")] | None = None
    """A value that is no secret. It shows in the pod's spec."""
    secret_key_ref: SecretKey | None = None
    """A value from a Secret. It goes to the process that the task names, and is redacted from what is
    stored."""


class RunOptions(ApiModel):
    """A Rollout without its agent and task."""

    timeouts: Timeouts | None = None
    """Time limits. They win over task.toml, which wins over the chart."""
    grading: GradingOptions | None = None
    """How the agent's work is graded."""
    retries: int | None = Field(None, ge=0, le=20)
    """Further attempts after an outcome that is retried. The chart's default is 2."""
    sandbox: Sandbox | None = None
    """The container in which the agent works."""
    pod: PodOptions | None = None
    """Where and how the pod is scheduled."""
    tags: dict[str, _Short] | None = Field(None, max_length=64)
    """Echoed into the result and every exported row."""
    variables: list[TaskVariable] | None = Field(
        None,
        max_length=64,
        json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]},
    )
    """Fill ${NAME} in task.toml and in compose files when the pod runs. A task gets only those that it
    names."""


RUN_OPTIONS = tuple(map(to_camel, RunOptions.model_fields))


class RolloutSpec(RunOptions):
    """One agent on one task. Immutable, except that cancel may become true."""

    model_config = ConfigDict(
        json_schema_extra=cel(
            one_of("agentRef", "agent"),
            *immutable("agentRef", "agent", "task", "regrade", *RUN_OPTIONS),
            CANCEL_IS_FINAL,
        )
    )

    agent_ref: Reference | None = None
    """An AgentSpec. It is copied at the start, and waited for if it does not exist yet."""
    agent: AgentSpec | None = None
    """An AgentSpec's spec, inline."""
    task: TaskSource
    """What the agent works on."""
    regrade: Regrade | None = None
    """Grades an earlier Rollout's work with this task's tests. The agent is not run."""
    cancel: bool | None = None
    """Set to true to stop the rollout. Its artifacts are kept."""


class AttemptStatus(StatusModel):
    number: int
    """Counts from 1."""
    pod_name: str
    """The attempt's pod."""
    start_time: str | None = None
    """When the attempt was opened."""
    outcome: str | None = None
    """How the attempt ended."""
    message: str | None = None
    """Why it ended so."""


class UsageStatus(StatusModel):
    calls: int = 0
    """Model calls."""
    input_tokens: int | None = None
    """Prompt tokens over all calls. Absent if a reply did not report them."""
    output_tokens: int | None = None
    """Sampled tokens over all calls, reasoning included. Absent if a reply did not report them."""
    cached_tokens: int | None = None
    """Those of the prompt tokens that the server read from its cache."""
    cost: float | None = None
    """At `model.price`. Absent without one, or if a reply did not report its tokens."""
    unmetered_calls: int = 0
    """Replies that reported no usage."""
    throttled_seconds: float = 0
    """How long the agent's clock was stopped for the model server."""


class DoubtStatus(StatusModel):
    reason: str
    """One word for what is unproven. An open set."""
    message: str
    """What was seen, and what to do about it."""
    reward: float | None = None
    """What the grader said, if it ran."""


class StepStatus(StatusModel):
    name: str
    """As in task.toml."""
    outcome: str | None = None
    """How the step ended. Absent if it never ran."""
    reward: float | None = None
    """What its tests gave."""


class RolloutStatus(StatusModel):
    """What happened. Once the phase is Succeeded, Failed or Cancelled, the verdict never changes."""

    observed_generation: int = -1
    """The generation of the spec that the operator has seen."""
    phase: Literal["Pending", "Running", "Succeeded", "Failed", "Cancelled"] | None = None
    """Succeeded means graded, even with a reward of 0. Failed means that there is no reward."""
    outcome: str | None = None
    """Why the rollout ended. An open set: readers must tolerate new values."""
    cause: str | None = None
    """Whose doing the outcome is: agent, task, model, system or user, or unknown for a doubtful rollout
    that is left unscored."""
    message: str | None = None
    """What is being waited for, or why the rollout ended."""
    reward: float | None = None
    """Absent unless graded."""
    rewards: dict[str, float] | None = None
    """Every key of reward.json."""
    score: float | None = None
    """What means count: the reward, or 0 for an ungraded ending that is the agent's. Absent when unscored."""
    doubt: DoubtStatus | None = None
    """Set when nothing proves whose doing the ending is."""
    steps: list[StepStatus] | None = None
    """Each step of a task that has several."""
    context_limited: bool | None = None
    """Whether the main session's last call stopped on length or did not fit, whatever the outcome."""
    agent: str | None = None
    """The agent's name."""
    agent_snapshot: dict[str, Any] | None = None
    """The AgentSpec's spec as it was at the start. Every attempt uses it."""
    task_digest: str | None = None
    """The version of the task that every attempt uses."""
    folder_volumes: dict[str, list[str]] | None = None
    """By container, the task's folders that are volumes, since its image's user cannot make them."""
    attempt: int | None = None
    """The current attempt, and in the end the one that counted."""
    attempts: list[AttemptStatus] | None = None
    """Every attempt so far."""
    usage: UsageStatus | None = None
    """What the attempt that counted asked of the model."""
    artifacts: str | None = None
    """The folder in object storage that holds result.json and the attempts."""
    start_time: str | None = None
    """When the first attempt was opened."""
    completion_time: str | None = None
    """When the rollout ended."""
    conditions: Conditions | None = None
    """Ready when Succeeded, Stalled when Failed or Cancelled, and otherwise Reconciling."""
