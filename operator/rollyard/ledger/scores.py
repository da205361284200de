"""Scores, kept up to date one result at a time.

Sums are exact fractions. So a score does not depend on the order in which results arrived, replacing a
slot's result leaves no rounding behind, and neither recording nor reading gets dearer as a run grows.
"""

import math
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple, Protocol

from rollyard.formats.codec import Message
from rollyard.formats.outcomes import score as scored_value

PASS_REWARD = 1  # partial credit raises the mean, but is not a pass


class Verdict(Protocol):
    """The part of a `formats.result.Result` that is scored."""

    @property
    def agent(self) -> str: ...
    @property
    def task(self) -> str: ...
    @property
    def outcome(self) -> str: ...
    @property
    def cause(self) -> str: ...
    @property
    def reward(self) -> float | None: ...


class Score(Message, kw_only=True):
    """One agent's score. A figure that the results cannot support is None, never 0."""

    agent: str
    scored: int = 0
    unscored: int = 0
    tasks: int = 0  # those with a scored rollout
    mean_reward: float | None = None  # over scored rollouts; rewards outside 0..1 count as they are
    stderr: float | None = None  # over per-task means; needs two tasks
    lower_bound: float | None = None  # the mean if every unscored rollout had got 0
    upper_bound: float | None = None  # and if every one had got 1
    pass_at_k: dict[str, float] = {}  # over the tasks that have at least k scored rollouts
    pass_at_k_tasks: dict[str, int] = {}  # how many tasks that is

    @property
    def bounds(self) -> tuple[float, float] | None:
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
class _Task:
    scored: int = 0
    passed: int = 0
    total: Fraction = Fraction(0)


class _Agent:
    def __init__(self) -> None:
        self.scored = 0
        self.unscored = 0
        self.total = Fraction(0)
        self.tasks: dict[str, _Task] = {}
        self.means = Moments()
        self.shapes: Counter[tuple[int, int]] = Counter()  # how many tasks have each (scored, passed)

    def add(self, name: str, value: float | None, times: int) -> None:
        if value is None:
            self.unscored += times
            return
        task = self.tasks.setdefault(name, _Task())
        change = times * Fraction(value)
        self._count(task, -1)
        task.scored += times
        task.passed += times * (value >= PASS_REWARD)
        task.total += change
        self._count(task, 1)
        self.scored += times
        self.total += change

    def _count(self, task: _Task, times: int) -> None:
        if task.scored:
            self.means.add(task.total / task.scored, times)
            self.shapes[task.scored, task.passed] += times

    def score(self, name: str) -> Score:
        score = Score(agent=name, scored=self.scored, unscored=self.unscored, tasks=self.means.count)
        if ended := self.scored + self.unscored:
            score.lower_bound = float(self.total / ended)
            score.upper_bound = float((self.total + self.unscored) / ended)
        if self.scored:
            score.mean_reward = float(self.total / self.scored)
            score.stderr = self.means.stderr
        shapes = +self.shapes
        for k in reported_ks(max((scored for scored, _ in shapes), default=0)):
            able = {shape: tasks for shape, tasks in shapes.items() if shape[0] >= k}
            count = sum(able.values())
            chances = math.fsum(tasks * pass_at_k(*shape, k) for shape, tasks in able.items())
            score.pass_at_k[str(k)] = chances / count
            score.pass_at_k_tasks[str(k)] = count
        return score


class _Counted(NamedTuple):
    agent: str
    task: str
    outcome: str
    value: float | None
    graded: bool


class Scoreboard:
    """Holds one result a slot. `agents` fixes the order of the scores, and lists those with no result yet."""

    def __init__(self, agents: Iterable[str] = ()) -> None:
        self.graded = 0
        self._agents = {name: _Agent() for name in agents}
        self._slots: dict[Hashable, _Counted] = {}
        self._outcomes: Counter[str] = Counter()

    def record(self, slot: Hashable, result: Verdict) -> None:
        """Counts a result in place of the slot's earlier one, so recording it twice changes nothing."""
        self.forget(slot)
        value = scored_value(result.reward, result.cause)
        counted = _Counted(result.agent, result.task, result.outcome, value, result.reward is not None)
        self._slots[slot] = counted
        self._add(counted, 1)

    def forget(self, slot: Hashable) -> None:
        if counted := self._slots.pop(slot, None):
            self._add(counted, -1)

    def is_scored(self, slot: Hashable) -> bool:
        """False for a slot that a retry round refills."""
        return slot in self._slots and self._slots[slot].value is not None

    def __contains__(self, slot: Hashable) -> bool:
        return slot in self._slots

    @property
    def done(self) -> int:
        return len(self._slots)

    @property
    def outcomes(self) -> dict[str, int]:
        """The commonest first."""
        return dict(sorted((+self._outcomes).items(), key=lambda item: (-item[1], item[0])))

    def scores(self) -> list[Score]:
        return [agent.score(name) for name, agent in self._agents.items()]

    def task_means(self, agent: str) -> dict[str, Fraction]:
        tasks = self._agents[agent].tasks
        return {name: task.total / task.scored for name, task in tasks.items() if task.scored}

    def _add(self, counted: _Counted, times: int) -> None:
        if counted.agent not in self._agents:
            self._agents[counted.agent] = _Agent()
        self._agents[counted.agent].add(counted.task, counted.value, times)
        self._outcomes[counted.outcome] += times
        self.graded += times * counted.graded


def tally(results: Iterable[Verdict], agents: Iterable[str] = ()) -> Scoreboard:
    """The board of results that each fill a slot of their own."""
    board = Scoreboard(agents)
    for slot, result in enumerate(results):
        board.record(slot, result)
    return board
