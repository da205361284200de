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


def test_many_small_terms_do_not_lead_the_integral_astray():
    chance = random.Random(1)
    for _ in range(300):
        groups = [
            (chance.choice([1, -1]) * 10 ** chance.uniform(-5, 0), chance.choice([1, 30, 300])) for _ in "ab"
        ]
        terms = [(1, 1), *groups]
        sides = ([abs(f) for f, count in terms if f * sign > 0 for _ in range(count)] for sign in (1, -1))
        assert chance_positive(terms) == pytest.approx(race(*sides), abs=1e-4)


@pytest.mark.parametrize("seed", range(20))
def test_thousands_of_tasks_that_nearly_agree_give_the_percentile_that_sampling_does(seed):
    chance = random.Random(seed)
    base = chance.randrange(100, 900)
    tasks = [
        (TaskMean(Fraction(base + chance.randint(-most, most), 1024), chance.choice([1, 8])), count)
        for most, count in ((0, 5000), (100, chance.choice([1, 30])), (20, chance.choice([1, 500])))
    ]
    _, high = interval(tasks)
    groups = [(float(mean) - high, weight, count) for (mean, weight), count in tasks]
    groups.append((1 - high, max(weight for _, weight, _ in groups), 1))
    draws = (
        sum(gap * chance.gammavariate(count, weight) for gap, weight, count in groups) for _ in range(4000)
    )
    assert statistics.fmean(draw > 0 for draw in draws) == pytest.approx(0.025, abs=0.01)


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


@pytest.mark.parametrize("tasks", [5, 6, 7, 8, 10, 15, 20, 30, 50, 100, 500])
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


PAIRS = [(0.02, 0.02), (0.1, 0.02), (0.5, 0.5), (0.5, 0.8), (0.98, 0.02), (0.9, 0.98)]


def score_coverages(kind, rollouts, sizes, rates, runs):
    return [
        coverage(task_means(kind, rate, rollouts), tasks, rate, (0, 1), runs)
        for tasks in sizes
        for rate in rates
    ]


def difference_coverages(kind, rollouts, sizes, pairs, runs):
    changes = {pair: differences(*(task_means(kind, rate, rollouts) for rate in pair)) for pair in pairs}
    return [
        coverage(changes[now, before], tasks, now - before, (-1, 1), runs)
        for tasks in sizes
        for now, before in pairs
    ]


@pytest.mark.parametrize(("kind", "rollouts"), [("unequal", 8), ("mixed", 8), ("equal", 1)])
def test_scores_and_differences_are_covered_at_the_extremes(kind, rollouts):
    """tests/real/test_intervals.py has every size, rate and shape."""
    assert min(score_coverages(kind, rollouts, [5, 500], [0.02, 0.5, 0.98], 300)) >= 0.93
    assert min(difference_coverages(kind, rollouts, [5, 500], PAIRS[1:3], 300)) >= 0.93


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
