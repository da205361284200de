import functools
import math
import random
import statistics
from collections import Counter
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rollyard.ledger.intervals import TaskMean, chance_positive, interval

SIZES = [5, 10, 30, 100, 500]
RATES = [0.02, 0.1, 0.25, 0.5, 0.8, 0.98]


def ends(means, limits=(0, 1)):
    return interval([(TaskMean(Fraction(mean)), count) for mean, count in Counter(means).items()], limits)


@functools.cache
def ends_of_counts(passed, failed):
    return ends({1: passed, 0: failed})


def binomial(trials, rate):
    return [math.comb(trials, n) * rate**n * (1 - rate) ** (trials - n) for n in range(trials + 1)]


def race(ours, theirs):
    """The exact chance that one sum of exponential variables outlasts another, a term at a time."""
    chances = [0.0] * len(theirs) + [1.0]
    for mean in ours:
        for index in reversed(range(len(theirs))):
            outlasts = mean / (mean + theirs[index])
            chances[index] = outlasts * chances[index + 1] + (1 - outlasts) * chances[index]
    return chances[0]


def test_the_integral_agrees_with_an_exact_recursion():
    chance = random.Random(1)
    for _ in range(200):
        ours, theirs = ([chance.random() ** 3 + 1e-4 for _ in range(chance.randint(1, 30))] for _ in "ab")
        terms = [(mean, 1) for mean in ours] + [(-mean, 1) for mean in theirs]
        assert chance_positive(terms) == pytest.approx(race(ours, theirs), abs=1e-8)


@pytest.mark.parametrize(("passed", "tasks"), [(1, 2), (1, 15), (4, 5), (50, 100), (3, 500)])
def test_on_passes_and_fails_it_is_the_clopper_pearson_interval(passed, tasks):
    low, high = ends_of_counts(passed, tasks - passed)
    assert sum(binomial(tasks, low)[passed:]) == pytest.approx(0.025, abs=2e-6)
    assert sum(binomial(tasks, high)[: passed + 1]) == pytest.approx(0.025, abs=2e-6)


def test_tasks_that_all_agree_are_no_certainty():
    assert ends([1] * 10) == pytest.approx((0.025**0.1, 1))
    assert ends([0] * 1_000_000) == pytest.approx((0, 3.69e-6), abs=1e-9)
    assert ends([0.9999999999999999] * 3) == ends([1] * 3)
    assert ends([1]) is None


def test_tasks_weigh_as_many_rollouts_as_they_have():
    low, high = interval([(TaskMean(Fraction(1), 8), 200), (TaskMean(Fraction(0), 1), 200)])
    assert 0.85 < low < 8 / 9 < high < 0.92


@pytest.mark.parametrize("tasks", [5, 6, 7, 8, 10, 15, 20, 30, 50, 100, 200, 500])
def test_with_one_rollout_a_task_coverage_is_exactly_at_least_95_percent(tasks):
    """However unequal the tasks are, their one result each is a coin toss at the mean rate."""
    for rate in (percent / 100 for percent in range(2, 99)):
        intervals = [ends_of_counts(passed, tasks - passed) for passed in range(tasks + 1)]
        held = zip(binomial(tasks, rate), intervals, strict=True)
        assert sum(chance for chance, (low, high) in held if low <= rate <= high) >= 0.95


def task_means(kind, rate, rollouts):
    """The distribution of one task's mean score, whose expectation is `rate`."""
    spread = min(rate, 1 - rate)
    mixture = {
        "equal": [(1, rate)],
        "unequal": [(rate, 1), (1 - rate, 0)],
        "mixed": [(0.5, rate - 0.9 * spread), (0.5, rate + 0.9 * spread)],
        "partial": [(1, rate)],
    }[kind]
    checks = rollouts * (4 if kind == "partial" else 1)
    means = Counter()
    for share, difficulty in mixture:
        for passed, chance in enumerate(binomial(checks, difficulty)):
            means[passed / checks] += share * chance
    return +means


def differences(now, before):
    changes = Counter()
    for new, first in now.items():
        for old, second in before.items():
            changes[new - old] += first * second
    return changes


def holds(sample, truth, limits):
    """Whether the interval holds `truth`, by the two chances that define its ends: that is quicker."""
    terms = [(mean - truth, count) for mean, count in sample.items()]
    above = chance_positive([*terms, (limits[1] - truth, 1)])
    below = chance_positive([*((-factor, count) for factor, count in terms), (truth - limits[0], 1)])
    return min(above, below) >= 0.025


def coverage(distribution, tasks, truth, limits, runs):
    chance = random.Random(f"{tasks} {truth}")
    samples = [
        Counter(chance.choices(*zip(*distribution.items(), strict=True), k=tasks)) for _ in range(runs)
    ]
    for sample in samples[:3]:
        low, high = ends(sample, limits)
        assert holds(sample, truth, limits) == (low <= truth <= high)
        assert not holds(sample, high + 1e-5, limits) or high > limits[1] - 1e-5
    return statistics.fmean(holds(sample, truth, limits) for sample in samples)


SHAPES = [("equal", 8), ("unequal", 8), ("mixed", 8), ("partial", 1), ("partial", 8)]


@pytest.mark.parametrize(("kind", "rollouts"), SHAPES)
def test_scores_are_covered(kind, rollouts):
    for tasks in SIZES:
        for rate in RATES:
            assert coverage(task_means(kind, rate, rollouts), tasks, rate, (0, 1), 300) >= 0.93, (tasks, rate)


@pytest.mark.parametrize(("kind", "rollouts"), [("equal", 1), *SHAPES[:4]])
def test_paired_differences_are_covered(kind, rollouts):
    for tasks in SIZES:
        for now, before in [(0.02, 0.02), (0.1, 0.02), (0.5, 0.5), (0.5, 0.8), (0.98, 0.02), (0.9, 0.98)]:
            changes = differences(task_means(kind, now, rollouts), task_means(kind, before, rollouts))
            assert coverage(changes, tasks, now - before, (-1, 1), 300) >= 0.93, (tasks, now, before)


@pytest.mark.parametrize(("tasks", "most"), [(30, 1.6), (100, 1.25), (500, 1.07)])
@pytest.mark.parametrize(("kind", "rollouts"), [("equal", 1), ("equal", 8), ("mixed", 8)])
def test_it_is_little_wider_than_the_normal_interval_where_that_is_sound(kind, rollouts, tasks, most):
    means = random.Random(2).choices(*zip(*task_means(kind, 0.5, rollouts).items(), strict=True), k=tasks)
    low, high = ends(means)
    assert 0.98 < (high - low) / (2 * 1.96 * statistics.stdev(means) / math.sqrt(tasks)) < most


SCORES = st.one_of(st.sampled_from([0.0, 0.125, 0.5, 1.0]), st.floats(0, 1))


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.tuples(SCORES, st.sampled_from([1, 1, 3, 8])), min_size=2, max_size=30), SCORES)
def test_raising_a_score_lowers_neither_end_and_the_mean_lies_between_them(tasks, other):
    def with_first(score):
        rows = [(score, tasks[0][1]), *tasks[1:]]
        low, high = interval([(TaskMean(Fraction(mean), weight), 1) for mean, weight in rows])
        assert 0 <= low <= statistics.fmean(*zip(*rows, strict=True)) <= high <= 1
        return low, high

    before, after = map(with_first, sorted([tasks[0][0], other]))
    assert before[0] <= after[0]
    assert before[1] <= after[1]
