"""A report's figures. `Summary` is what `rollyard report -o json` prints, and the other forms show it."""

from rollyard.formats.benchmark import BrokenTask, GitOrigin
from rollyard.formats.codec import Message
from rollyard.ledger.scores import Score
from rollyard.reports.intervals import Interval


class Estimate(Score, kw_only=True):
    interval: Interval | None = None  # 95%, around meanReward


class AgentSummary(Estimate, kw_only=True):
    outcomes: dict[str, int] = {}
    mean_seconds: dict[str, float] = {}  # by phase, over the rollouts that were timed
    median_total_seconds: float | None = None
    p95_total_seconds: float | None = None
    mean_usage: dict[str, float] = {}
    provenance: dict[str, list[str]] = {}  # the distinct values of each field


class TaskScore(Message, kw_only=True):
    task: str
    agent: str
    scored: int
    unscored: int
    passed: int
    mean_reward: float | None
    outcomes: dict[str, int]

    @property
    def solved(self) -> bool:
        return 2 * self.passed > self.scored


class Group(Message, kw_only=True):
    by: str
    value: str | None  # None for the tasks that lack the key
    tasks: int
    scores: list[Estimate]


class Flip(Message, kw_only=True):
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
    gained: list[Flip]  # most of the task's scored rollouts pass now, and did not in the baseline
    lost: list[Flip]
    warnings: list[str]

    @property
    def finding(self) -> str:
        if self.interval is None:
            return "too few tasks to tell"
        low, high = self.interval
        return "better" if low > 0 else "worse" if high < 0 else "no clear difference"


class Summary(Message, kw_only=True):
    format_version: int = 1
    namespace: str
    name: str
    artifacts: str
    created: str
    dataset: str
    git: GitOrigin | None = None
    tags: dict[str, str] = {}
    rollouts_per_task: int
    total: int
    done: int
    replaced: int  # results of earlier retry rounds, which no longer count
    outcomes: dict[str, int]
    scores: list[AgentSummary]
    groups: list[Group] = []
    comparisons: list[Comparison] = []
    warnings: list[str] = []
    broken: list[BrokenTask] = []
    tasks: list[TaskScore]
