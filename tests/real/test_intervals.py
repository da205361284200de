"""How often the 95% intervals hold the truth, in seeded simulations. It needs no part, only minutes."""

import statistics

import pytest

from tests.unit.ledger.test_intervals import PAIRS, difference_coverages, score_coverages

SIZES = [5, 10, 30, 100, 500]
RATES = [0.02, 0.1, 0.25, 0.5, 0.8, 0.98]
SHAPES = [("equal", 1), ("equal", 8), ("unequal", 8), ("mixed", 8), ("partial", 1), ("partial", 8)]
RUNS = 500


def check(what, coverages):
    print(f"{what}: lowest {min(coverages):.3f}, mean {statistics.fmean(coverages):.3f}")
    assert min(coverages) >= 0.93


@pytest.mark.parametrize(("kind", "rollouts"), SHAPES)
def test_scores_are_covered(kind, rollouts):
    check(f"scores, {kind} tasks of {rollouts}", score_coverages(kind, rollouts, SIZES, RATES, RUNS))


@pytest.mark.parametrize(("kind", "rollouts"), SHAPES[:5])
def test_paired_differences_are_covered(kind, rollouts):
    check(
        f"differences, {kind} tasks of {rollouts}", difference_coverages(kind, rollouts, SIZES, PAIRS, RUNS)
    )
