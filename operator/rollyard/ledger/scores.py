"""One agent's figures, kept up to date one result at a time.

Sums are exact fractions. So a score does not depend on the order in which results arrived, replacing a
slot's result leaves no rounding behind, and recording gets no dearer as a run grows.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction

from rollyard.formats.codec import Message
from rollyard.formats.outcomes import Outcome
from rollyard.ledger.entries import LedgerEntry, is_pass
from rollyard.ledger.intervals import Interval, TaskMean, interval


class Score(Message, kw_only=True):
    """One agent's score. A figure that the results cannot support is None, never 0."""

    agent: str
    scored: int = 0
    unscored: int = 0
    doubtful: int = 0  # of either kind: `grading.doubtful` decides whether they are scored
    tasks: int = 0  # those with a scored rollout
    mean_reward: float | None = None  # over scored rollouts; rewards outside 0..1 count as they are
    interval: Interval | None = None  # 95%, with the tasks as the sample; needs two tasks
    stderr: float | None = None  # over per-task means; needs two tasks
    lower_bound: float | None = None  # the mean if every unscored or doubtful rollout had got 0
    upper_bound: float | None = None  # and if every one had got 1; both follow rewards that go further
    pass_at_k: dict[str, float] = {}  # over the tasks that have at least k scored rollouts
    pass_at_k_tasks: dict[str, int] = {}  # how many tasks that is
    mean_rewards: dict[str, float] = {}  # by key of reward.json, if it has others than `reward`
    message: str | None = None  # why there is no overall score, though rollouts were graded

    @property
    def bounds(self) -> Interval | None:
        if self.lower_bound is None or self.upper_bound is None:
            return None
        return self.lower_bound, self.upper_bound


def pass_at_k(scored: int, passed: int, k: int) -> float:
    """The chance that k rollouts, drawn from a task's scored ones without replacement, include a pass."""
    if passed * k > 40 * scored:  # the chance of a miss is below e**-40, which no float near 1 can show
        return 1.0
    few, many = sorted(
        (passed, k)
    )  # the formula is symmetric in them, and this order keeps the numbers small
    draws = math.comb(scored, few)
    return (draws - math.comb(scored - many, few)) / draws


def reported_ks(rollouts_per_task: int) -> list[int]:
    """The usual values of k, and the largest possible. A short list keeps a Benchmark's status small."""
    usual = {5, 10, 100, *(1 << power for power in range(rollouts_per_task.bit_length()))}
    return sorted(k for k in {*usual, rollouts_per_task} if 1 <= k <= rollouts_per_task)


@dataclass(slots=True)
class Moments:
    """The mean and the standard error of values that can also be taken back."""

    count: int = 0
    total: Fraction = Fraction(0)
    squares: Fraction = Fraction(0)

    def add(self, value: Fraction, times: int = 1) -> None:
        self.count += times
        self.total += times * value
        self.squares += times * value * value

    @property
    def mean(self) -> float | None:
        return float(self.total / self.count) if self.count else None

    @property
    def stderr(self) -> float | None:
        if self.count < 2:
            return None
        square = (self.squares - self.total**2 / self.count) / (self.count * (self.count - 1))
        # The root is taken in integers, since the square of a large reward does not fit in a float.
        return math.isqrt(square.numerator * square.denominator << 128) / (square.denominator << 64)


@dataclass(slots=True)
class TaskTotals:
    """One agent's rollouts of one task."""

    scored: int = 0
    unscored: int = 0
    doubtful: int = 0
    passed: int = 0
    total: Fraction = Fraction(0)

    def add(self, entry: LedgerEntry, times: int = 1) -> None:
        self.scored += times * entry.scored
        self.unscored += times * (not entry.scored)
        self.doubtful += times * entry.doubtful
        self.passed += times * is_pass(entry.score)
        if entry.score:
            self.total += times * Fraction(entry.score)

    @property
    def mean(self) -> Fraction | None:
        return self.total / self.scored if self.scored else None

    @property
    def solved(self) -> bool:
        """Whether most of the scored rollouts passed."""
        return 2 * self.passed > self.scored


class KeyMeans:
    """The mean of each key of reward.json. A 0 that the agent earned ungraded is a 0 under every key."""

    def __init__(self) -> None:
        self._keys: dict[str, Moments] = defaultdict(Moments)
        self._ungraded_zeros = 0

    def add(self, entry: LedgerEntry, times: int = 1) -> None:
        if entry.reward is not None or (entry.outcome == Outcome.NO_REWARD_KEY and not entry.doubtful):
            for key, reward in entry.rewards or [("reward", entry.reward or 0)]:
                self._keys[key].add(Fraction(reward), times)
        elif entry.scored:
            self._ungraded_zeros += times

    def means(self) -> dict[str, float]:
        """Empty if `reward` is the only key."""
        means = {
            key: float(sums.total / (sums.count + self._ungraded_zeros))
            for key, sums in sorted(self._keys.items())
            if sums.count
        }
        return means if means.keys() - {"reward"} else {}


class AgentTotals:
    """Sums of the entries that count for one agent. `times=-1` takes one back."""

    def __init__(self, name: str, entries: Iterable[LedgerEntry] = ()) -> None:
        self.name = name
        self.tasks: dict[str, TaskTotals] = defaultdict(TaskTotals)
        self._all = TaskTotals()
        self._certain = Moments()  # the scores that are not in doubt
        self._means = Moments()  # of the tasks
        self._task_means: Counter[TaskMean] = Counter()
        self._shapes: Counter[tuple[int, int]] = Counter()  # how many tasks have each (scored, passed)
        self._out_of_range: Counter[float] = Counter()
        self._keys = KeyMeans()
        self._without_key = 0
        self._score: Score | None = None
        for entry in entries:
            self.add(entry)

    def add(self, entry: LedgerEntry, times: int = 1) -> None:
        self._score = None
        task, value = self.tasks[entry.task], Fraction(entry.score or 0)
        self._count_task(task, -1)
        task.add(entry, times)
        self._all.add(entry, times)
        self._count_task(task, 1)
        if entry.scored and not entry.doubtful:
            self._certain.add(value, times)
        if entry.score and not 0 <= entry.score <= 1:
            self._out_of_range[entry.score] += times
        self._without_key += times * (entry.outcome == Outcome.NO_REWARD_KEY)
        self._keys.add(entry, times)

    @property
    def limits(self) -> Interval:
        """The range that scores are taken to have: 0..1, stretched to any that were seen outside it."""
        seen = [0.0, 1.0, *+self._out_of_range]
        return min(seen), max(seen)

    @property
    def has_overall(self) -> bool:
        """False once a reward.json left the reward open: the other rollouts alone are a biased sample."""
        return not self._without_key

    def score(self) -> Score:
        self._score = self._score or self._work_out()
        return self._score

    def _count_task(self, task: TaskTotals, times: int) -> None:
        if (mean := task.mean) is not None:
            self._means.add(mean, times)
            self._shapes[task.scored, task.passed] += times
            self._task_means[key := TaskMean(mean, task.scored)] += times
            if not self._task_means[key]:
                del self._task_means[key]

    def _work_out(self) -> Score:
        totals, limits = self._all, self.limits
        score = Score(
            agent=self.name,
            scored=totals.scored,
            unscored=totals.unscored,
            doubtful=totals.doubtful,
            tasks=self._means.count,
            mean_rewards=self._keys.means(),
        )
        if ended := totals.scored + totals.unscored:
            unknown = ended - self._certain.count
            score.lower_bound, score.upper_bound = (
                float((self._certain.total + unknown * Fraction(limit)) / ended) for limit in limits
            )
        if not self.has_overall:
            score.message = (
                f"there is no overall score, since in {self._without_key:,} of {ended:,} rollouts "
                "reward.json has several keys and none is the reward: name one in grading.rewardKey"
            )
        elif totals.mean is not None:
            score.mean_reward, score.stderr = float(totals.mean), self._means.stderr
            score.interval = interval(self._task_means.items(), limits)
            self._add_pass_at_k(score)
        return score

    def _add_pass_at_k(self, score: Score) -> None:
        shapes = +self._shapes
        for k in reported_ks(max(scored for scored, _ in shapes)):
            able = {shape: tasks for shape, tasks in shapes.items() if shape[0] >= k}
            count = sum(able.values())
            chances = math.fsum(tasks * pass_at_k(*shape, k) for shape, tasks in able.items())
            score.pass_at_k[str(k)] = chances / count
            score.pass_at_k_tasks[str(k)] = count
