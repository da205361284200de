"""A report's figures. `ReportSummary` is what `rollyard report -o json` prints; the other forms show it."""

from rollyard.formats.benchmark import BrokenTask, GitOrigin
from rollyard.formats.codec import Message
from rollyard.ledger.intervals import Interval
from rollyard.ledger.scores import Score


class AgentSummary(Score, kw_only=True):
    """One agent's score, and how its rollouts went."""

    model: str | None = None
    outcomes: dict[str, int] = {}
    retried: dict[str, int] = {}  # slots that ran more than once, by their first outcome
    redrawn: int = 0  # those of them whose earlier result still counts, since it was not lost
    mean_reward_with_redraws: float | None = None  # if their new results counted; it flatters the agent
    mean_seconds: dict[str, float] = {}  # by phase, over the rollouts that were timed
    median_total_seconds: float | None = None
    p95_total_seconds: float | None = None
    mean_usage: dict[str, float] = {}  # each over the rollouts for which it is known
    cost: float | None = None  # of every rollout and round whose cost is known
    # Over the scored rollouts for which the amount is known. "Per solved" divides by their passes.
    cost_per_rollout: float | None = None
    cost_per_solved: float | None = None
    tokens_per_solved: float | None = None
    provenance: dict[str, list[str]] = {}  # the distinct values of each field


class TaskScore(Message, kw_only=True):
    """One agent on one task."""

    task: str
    agent: str
    scored: int = 0
    unscored: int = 0
    doubtful: int = 0
    passed: int = 0
    mean_reward: float | None = None
    mean_rewards: dict[str, float] = {}  # by key of reward.json, if it has others than `reward`
    outcomes: dict[str, int] = {}


class FlaggedRollout(Message, kw_only=True):
    """A rollout that is doubtful or tampered."""

    task: str
    agent: str
    replicate: int
    outcome: str
    score: float | None
    explanation: str
    artifacts: str


class MetadataGroup(Message, kw_only=True):
    """The tasks that share one value of a metadata key."""

    by: str
    value: str | None  # None for the tasks that lack the key
    tasks: int
    scores: list[Score]


class Flip(Message, kw_only=True):
    """A task that is mostly passed on one side of a comparison only."""

    task: str
    baseline: float  # the task's mean reward
    mean_reward: float


class Comparison(Message, kw_only=True):
    """Paired by task name, over the tasks that both sides scored, each task weighing the same."""

    agent: str
    baseline: str  # the other Benchmark's name, or this one's
    baseline_agent: str
    baseline_artifacts: str
    tasks: int
    mean_reward: float | None
    baseline_mean_reward: float | None
    difference: float | None
    stderr: float | None
    interval: Interval | None
    finding: str = ""  # it follows from the interval
    gained: list[Flip]  # most of the task's scored rollouts pass now, and did not in the baseline
    lost: list[Flip]
    warnings: list[str]

    def __post_init__(self) -> None:
        if self.interval is None:
            self.finding = "too few tasks to tell"
        else:
            low, high = self.interval
            self.finding = "better" if low > 0 else "worse" if high < 0 else "no clear difference"


class ReportSummary(Message, kw_only=True):
    """A whole report."""

    format_version: int = 1
    namespace: str
    name: str
    artifacts: str
    created: str
    dataset: str
    git: GitOrigin | None = None
    regrade_of: str | None = None  # the artifacts of the Benchmark whose kept work was graded
    tags: dict[str, str] = {}
    rollouts_per_task: int
    total: int
    done: int
    replaced: int  # results that another round of their slot counts instead of
    outcomes: dict[str, int]
    scores: list[AgentSummary]
    groups: list[MetadataGroup] = []
    comparisons: list[Comparison] = []
    warnings: list[str] = []
    broken: list[BrokenTask] = []
    doubtful: list[FlaggedRollout] = []
    tampered: list[FlaggedRollout] = []
    tasks: list[TaskScore]
