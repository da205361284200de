"""Benchmark: some agents on a dataset's tasks, several times each, scored."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, StringConstraints

from rollyard.api.agent import AgentSpec, BaseUrl, SecretKey
from rollyard.api.base import (
    CANCEL_IS_FINAL,
    ApiModel,
    Conditions,
    Image,
    Name,
    OwnKeys,
    Reference,
    StatusModel,
    Uri,
    cel,
    immutable,
    one_of,
    rule,
)
from rollyard.api.names import shorten
from rollyard.api.rollout import Regrade, RunOptions
from rollyard.formats.benchmark import Slot

MAX_AGENTS = 16
MAX_NAMES = 20_000
MAX_SLOTS = 1_000_000

_TaskName = Annotated[str, StringConstraints(min_length=1, max_length=512)]
_BY_NAME: dict[str, Any] = {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]}

# No password in the URL, and no transport that runs a program or reads the importer's own disk.
_GIT_URL = (
    r"^((https?|git)://[A-Za-z0-9\[][^\s/@]*/"
    r"|ssh://([A-Za-z0-9_][-\w.]*@)?[A-Za-z0-9\[][^\s/@]*/"
    r"|[A-Za-z0-9_][-\w.]*@[A-Za-z0-9][-\w.]*:)\S+$"
)


def rollout_name(benchmark: str, uid: str, slot: Slot) -> str:
    """The uid keeps a re-created Benchmark apart from the Rollouts of the one that it replaced."""
    return f"{shorten(benchmark, 32)}-{uid[:5]}-{slot.name}"


class DatasetOrigin(ApiModel):
    """The commit from which a dataset was pushed."""

    url: Annotated[str, StringConstraints(max_length=1024)]
    """The repository. Nothing is fetched from it."""
    ref: Annotated[str, StringConstraints(max_length=256)] | None = None
    """The branch or tag that was asked for."""
    path: Annotated[str, StringConstraints(max_length=1024)] | None = None
    """The folder that held the tasks."""
    commit: Annotated[str, StringConstraints(max_length=64, pattern=r"^[0-9a-f]+$")]
    """The commit's id."""


class DatasetSource(ApiModel):
    uri: Uri
    """A dataset written by `rollyard tasks push`, under a prefix that the chart allows."""
    origin: DatasetOrigin | None = None
    """Where its tasks came from, for the status and reports. `rollyard run` sets it."""


class GitSource(ApiModel):
    url: Annotated[str, StringConstraints(max_length=1024, pattern=_GIT_URL)]
    """https://, http://, git://, ssh:// or user@host:path. Credentials go in secretRef, never here."""
    ref: Annotated[str, StringConstraints(max_length=256, pattern=r"^[^-+^\s:*][^\s:*]*$")] | None = None
    """A branch, a tag or a whole commit id. Without it, the default branch. It is resolved once."""
    path: Annotated[str, StringConstraints(max_length=1024)] | None = None
    """The folder of the repository that holds the tasks. Without it, the root."""
    secret_ref: Reference | None = None
    """A Secret with `password` (a token) and optionally `username`, or with `identity` (an ssh private
    key) and `known_hosts`. `ca.crt` adds a certificate authority. Only the importer's pod mounts it."""


class Select(ApiModel):
    names: list[_TaskName] | None = Field(None, min_length=1, max_length=MAX_NAMES)
    """Exact task names, run in this order. A repeated name runs again, and its scores are pooled. One that
    the dataset lacks is reported as a broken task."""
    include: list[_TaskName] | None = Field(None, max_length=256)
    """Shell patterns. A task's name must match one of them, if there are any."""
    exclude: list[_TaskName] | None = Field(None, max_length=1024)
    """Shell patterns. A task's name must match none of them."""
    limit: int | None = Field(None, ge=1)
    """Keeps the first tasks that can run, in the order of `names` or else sorted by name."""


class NamedAgent(ApiModel):
    name: Name
    """The agent's name in scores and results."""
    spec: AgentSpec
    """An AgentSpec's spec, inline."""


class Endpoint(ApiModel):
    model_config = ConfigDict(
        json_schema_extra=cel(
            rule("has(self.baseURL) || has(self.apiKeySecretRef)", "set baseURL, apiKeySecretRef or both")
        )
    )

    base_url: BaseUrl | None = Field(None, alias="baseURL")
    """The server's API root, in place of the agent's `model.baseURL`."""
    api_key_secret_ref: SecretKey | None = None
    """The server's key. Without it, the agent's own key is sent."""


class TemplateMetadata(ApiModel):
    labels: OwnKeys | None = None
    """Added to each Rollout. Keys under rollyard.dev/ are refused."""
    annotations: OwnKeys | None = None
    """Added to each Rollout. Keys under rollyard.dev/ are refused."""


class Template(ApiModel):
    metadata: TemplateMetadata | None = None
    """Each Rollout's labels and annotations."""
    spec: RunOptions | None = None
    """Each Rollout's spec, without its agent and task."""


def _round(spec: str) -> str:
    return f"(has({spec}.retryRound) ? {spec}.retryRound : 0)"


class BenchmarkSpec(ApiModel):
    """Agents on a dataset. Only endpoints, minScored, parallelism, suspend, cancel and the rounds change."""

    model_config = ConfigDict(
        json_schema_extra=cel(
            one_of("dataset", "git"),
            rule(
                "(has(self.agentRefs) && size(self.agentRefs) > 0)"
                " || (has(self.agents) && size(self.agents) > 0)",
                "name at least one agent in agentRefs or agents",
            ),
            rule(
                "!has(self.agentRefs) || !has(self.agents)"
                " || self.agents.all(agent, self.agentRefs.all(other, other.name != agent.name))",
                "agents and agentRefs share a name: rename the inline agent",
                "agents",
            ),
            rule(
                "!has(self.endpoints) || self.endpoints.all(name,"
                " (has(self.agentRefs) && self.agentRefs.exists(agent, agent.name == name))"
                " || (has(self.agents)"
                " && self.agents.exists(agent, agent.name == name && has(agent.spec.model))))",
                "each key of endpoints must name an agent in agentRefs or agents that has a model",
                "endpoints",
            ),
            *immutable("dataset", "git", "select", "images", "agentRefs", "agents"),
            *immutable("rolloutsPerTask", "template", "haltAfter", "regrade"),
            CANCEL_IS_FINAL,
            rule(f"{_round('self')} >= {_round('oldSelf')}", "retryRound cannot be lowered", "retryRound"),
            rule(
                f"!has(oldSelf.cancel) || !oldSelf.cancel || {_round('self')} == {_round('oldSelf')}",
                "a cancelled Benchmark cannot be retried: apply it under a new name",
                "retryRound",
            ),
        )
    )

    dataset: DatasetSource | None = None
    """Tasks in object storage."""
    git: GitSource | None = None
    """Harbor task folders in a git repository, imported at one commit."""
    select: Select | None = None
    """Which tasks to run. Without it, all."""
    images: dict[str, Image] | None = Field(None, max_length=4096)
    """Environment digest to image, for tasks that have only a Dockerfile."""
    agent_refs: list[Reference] | None = Field(None, max_length=MAX_AGENTS, json_schema_extra=_BY_NAME)
    """AgentSpecs. They are copied at the start, and waited for if they do not exist yet."""
    agents: list[NamedAgent] | None = Field(None, max_length=MAX_AGENTS, json_schema_extra=_BY_NAME)
    """Agents written out here."""
    endpoints: dict[str, Endpoint] | None = Field(None, max_length=2 * MAX_AGENTS)
    """By agent's name, where its model is served now. It applies to every attempt that starts afterwards."""
    rollouts_per_task: int = Field(1, ge=1, le=MAX_SLOTS)
    """How often each agent runs on each task."""
    template: Template | None = None
    """What the Rollouts have in common."""
    regrade: Regrade | None = None
    """Grades an earlier Benchmark's work with these tasks' tests. The agents and rolloutsPerTask must be its
    own, and no agent is run."""
    halt_after: int = Field(10, ge=0)
    """No more rollouts of an agent are started once this many in a row end unscored with one outcome, as
    with a wrong key or a missing image. Raising retryRound resumes. 0 never halts."""
    min_scored: float | None = Field(None, ge=0, le=1)
    """The share of each agent's slots, from 0 to 1, that must be scored for the Benchmark to succeed and be
    Ready. Whatever it is, each agent needs one scored rollout."""
    parallelism: int = Field(16, ge=1)
    """The most Rollouts that may be unfinished at once. Lowering it stops none that have started."""
    suspend: bool | None = None
    """While true, no Rollout is started. One that is created suspended resolves nothing until resumed."""
    cancel: bool | None = None
    """Set to true to stop every Rollout. Results and artifacts are kept."""
    retry_round: int | None = Field(None, ge=0, le=1_000_000)
    """Raise it to run again the slots that were lost to the cluster or the model server, with the same agents
    and tasks. Earlier results are kept."""
    redraw_round: int | None = Field(None, ge=1, le=1_000_000)
    """The retry round that also runs the unscored slots whose ending the agent may have caused. Their first
    results still count, and the report gives the mean with the new ones beside that."""


class ScoreStatus(StatusModel):
    agent: str
    """The agent's name."""
    scored: int = 0
    """Rollouts that count: the graded ones, and as 0 the ungraded ones whose cause is the agent."""
    unscored: int = 0
    """Rollouts that ended ungraded through no fault of the agent, and are left out of the mean."""
    doubtful: int = 0
    """Rollouts whose ending nobody can be proved to own. `grading.doubtful` says whether they are scored."""
    mean_reward: float | None = None
    """The mean reward of the scored rollouts. Absent until there is one."""
    mean_rewards: dict[str, float] | None = None
    """The mean of each key of reward.json, over the rollouts that have it. The first 32 keys by name."""
    interval: list[float] | None = None
    """The two ends of the mean's 95% interval, with the tasks as the sample. Absent until two are scored."""
    message: str | None = None
    """Why there is no mean, though the tests ran."""
    stderr: float | None = None
    """The standard error, taken over per-task means. Absent until two tasks are scored."""
    lower_bound: float | None = None
    """The mean if every unscored or doubtful rollout had got 0."""
    upper_bound: float | None = None
    """The mean if every unscored or doubtful rollout had got 1."""
    pass_at_k: dict[str, float] | None = None
    """Unbiased pass@k, by k."""


class BrokenTaskStatus(StatusModel):
    name: str
    """The task's name."""
    reason: str
    """Why it cannot run."""


class BenchmarkStatus(StatusModel):
    """A summary whose size does not depend on the number of rollouts. The store holds the rest."""

    observed_generation: int = -1
    """The generation of the spec that the operator has seen."""
    phase: Literal["Pending", "Running", "Suspended", "Succeeded", "Failed", "Cancelled"] | None = None
    """Succeeded means that every slot has ended, and enough of each agent's were scored: see minScored."""
    message: str | None = None
    """What is being waited for, or how the run ended."""
    total: int | None = None
    """Slots: tasks times agents times rolloutsPerTask. Absent until plan.json is written."""
    done: int | None = None
    """Slots that have a result and are not due for a retry."""
    active: int | None = None
    """Rollouts that have been created and have not ended."""
    outcomes: dict[str, int] | None = None
    """How the done slots ended."""
    scores: list[ScoreStatus] | None = None
    """For each agent."""
    tasks: int | None = None
    """Selected tasks that can run."""
    broken: int | None = None
    """Selected tasks that cannot run. They have no slots."""
    broken_tasks: list[BrokenTaskStatus] | None = None
    """The first ten of them. plan.json lists all."""
    commit: str | None = None
    """The commit that a git source was pinned to."""
    retry_round: int | None = None
    """The round that this status describes."""
    min_scored: float | None = None
    """The gate that this status was judged by."""
    artifacts: str | None = None
    """The folder in object storage that holds plan.json and the slots."""
    start_time: str | None = None
    """When plan.json was written."""
    completion_time: str | None = None
    """When the latest round ended."""
    conditions: Conditions | None = None
    """Ready when Succeeded, Stalled when Failed or Cancelled, and otherwise Reconciling, unless it is
    Suspended."""
