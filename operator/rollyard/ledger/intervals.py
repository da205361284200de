"""Gaffke's 95% interval for the mean of bounded scores, with the tasks as the sample.

For the upper end, add one more task that has the highest possible score, give every task a random weight
that is exponentially distributed, and take the 97.5th percentile of the weighted mean. The lower end mirrors
it. This assumes nothing about how scores are distributed, and raising a score never lowers either end. On
scores of 0 and 1 it is the Clopper-Pearson interval, and with many tasks it tends to the usual normal one.

The percentile is computed by inverting a moment generating function, so it involves no random numbers.
"""

import cmath
import itertools
import math
import statistics
from collections import Counter
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import NamedTuple

Interval = tuple[float, float]

_Z = statistics.NormalDist().inv_cdf(0.025)
_GRID = 1024  # task means are rounded outwards to this many steps, which bounds the work
_STEP = 0.15  # of the integration
_NEGLIGIBLE = 1e-11


class TaskMean(NamedTuple):
    """One task's mean score, and its weight: how many rollouts the mean rests on."""

    mean: Fraction
    weight: int = 1


def interval(
    tasks: Iterable[tuple[TaskMean, int]], limits: Sequence[float | Fraction] = (0, 1)
) -> Interval | None:
    """Takes each TaskMean with the number of tasks that have it, and a score's range. It needs two tasks."""
    low, high = (Fraction(limit) for limit in limits)
    above: Counter[tuple[float, int]] = Counter()
    below: Counter[tuple[float, int]] = Counter()
    for (mean, weight), count in tasks:
        if count:
            steps = round(float((mean - low) / (high - low)) * _GRID, 6)
            above[math.ceil(steps) / _GRID, weight] += count
            below[1 - math.floor(steps) / _GRID, weight] += count
    if above.total() < 2:
        return None
    ends = 1 - round(Fraction(_upper_end(below)), 8), round(Fraction(_upper_end(above)), 8)
    return float(low + (high - low) * ends[0]), float(low + (high - low) * ends[1])


def _upper_end(tasks: Counter[tuple[float, int]]) -> float:
    """Finds the percentile for means in 0..1, by false position on a scale on which it is nearly linear."""
    rows = sorted((tasks + Counter([(1.0, max(weight for _, weight in tasks))])).items())
    if rows[0][0][0] == 1:
        return 1

    def excess(end: float) -> float:
        chance = chance_positive([(weight * (mean - end), count) for (mean, weight), count in rows])
        return statistics.NormalDist().inv_cdf(min(max(chance, 1e-15), 0.999)) - _Z

    total = sum(weight * count for (_, weight), count in rows)
    centre = sum(mean * weight * count for (mean, weight), count in rows) / total
    spread = math.sqrt(sum((weight * (mean - centre)) ** 2 * count for (mean, weight), count in rows)) / total
    left, right = centre, min(centre + 4 * spread, 1)
    at_left, at_right = excess(left), excess(right)
    for _ in range(100):
        end = (left * at_right - right * at_left) / (at_right - at_left)
        at_end = excess(end)
        if abs(at_end) < 1e-7:
            break
        left, at_left = (right, at_right) if at_end * at_right < 0 else (left, at_left / 2)
        right, at_right = end, at_end
    return end


def chance_positive(terms: list[tuple[float, int]]) -> float:
    """The chance that a sum of independent exponential variables is above 0, given (factor, how many).

    It integrates M(s) / s upwards from that function's lowest real point, along a hyperbola that leans to
    the side on which it dies away without oscillating. Many small factors make a pole far off to one side,
    near which it grows again. The path then leans the other way or, failing that, goes straight up.
    """
    largest = max(factor for factor, _ in terms)
    if largest <= 0 or min(factor for factor, _ in terms) >= 0:
        return float(largest > 0)
    terms = [(factor / largest, count) for factor, count in terms]
    start, width, lean = _lowest_point(terms)
    areas = (_area(terms, start, width, each) for each in (lean, -lean, 0))
    return next(area for area in areas if area is not None) / math.pi


def _area(terms: list[tuple[float, int]], start: float, width: float, lean: float) -> float | None:
    """None if the function grows along a path that leans. Straight up it never does."""
    area, height = 0.0, math.inf
    for step in itertools.count():
        sinh, cosh = math.sinh(step * _STEP), math.cosh(step * _STEP)
        point = complex(start + width * lean * (cosh - 1), width * sinh)
        exponent = -sum(count * cmath.log(1 - factor * point) for factor, count in terms) - cmath.log(point)
        if lean and exponent.real > height:
            return None
        strip, height = cmath.exp(exponent) * width * complex(cosh, -lean * sinh) * _STEP, exponent.real
        area += strip.real if step else strip.real / 2
        if abs(strip) <= _NEGLIGIBLE * abs(area):
            break
    return area


def _lowest_point(terms: list[tuple[float, int]]) -> tuple[float, float, float]:
    """Roughly where M(s) / s is lowest between its poles at 0 and 1, and that trough's width and skew."""
    low, high = 0.0, 1.0
    point = 1 / math.sqrt(1 + sum(count * factor**2 for factor, count in terms))
    while True:
        rates = [(factor / (1 - factor * point), count) for factor, count in terms]
        slope = sum(rate * count for rate, count in rates) - 1 / point
        curvature = sum(rate**2 * count for rate, count in rates) + 1 / point**2
        if slope**2 < 0.01 * curvature:
            skew = (sum(rate**3 * count for rate, count in rates) - 1 / point**3) / curvature**1.5
            return point, curvature**-0.5, skew * 2 / 3
        low, high = (low, point) if slope > 0 else (point, high)
        point -= slope / curvature
        if not low < point < high:
            point = (low + high) / 2
