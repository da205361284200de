"""The geometry of the plots, in percentages, so that they fit any width and their text keeps its size."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rollyard.ledger.intervals import Interval
from rollyard.reports.several import RunsSummary
from rollyard.reports.summary import AgentSummary
from rollyard.reports.text import amount, figure, span

_TICKS = 5
_NAMED_TICKS = 4
_LOG_FROM = 30  # costs that differ by more than this factor get a logarithmic axis


@dataclass(frozen=True)
class Axis:
    """A range of values."""

    low: float
    high: float
    log: bool = False

    @classmethod
    def around(cls, values: Iterable[float | None], low: float = 0, high: float = 1) -> "Axis":
        known = [value for value in values if value is not None]
        return cls(min([low, *known]), max([high, *known]))

    def share(self, value: float) -> float:
        """From 0 to 100. Values are halved first, since the distance between two floats may not be one."""
        low, high, value = (math.log(each) if self.log else each / 2 for each in (self.low, self.high, value))
        return round(100 * min(max((value - low) / (high - low), 0), 1), 2) if high > low else 50

    def at(self, value: float) -> str:
        return f"{self.share(value)}%"

    def ticks(self) -> list[tuple[float, str]]:
        """Round values, with their labels."""
        if self.log:
            powers = range(math.ceil(math.log10(self.low)), math.floor(math.log10(self.high)) + 1)
            return [(10.0**power, f"{10.0**power:g}") for power in powers]
        rough = self.high / _TICKS - self.low / _TICKS
        if rough < 1e-300:
            return [(self.low, f"{self.low:g}")]
        unit = 10.0 ** math.floor(math.log10(rough))
        step = next(unit * factor for factor in (1, 2, 5, 10, 20) if unit * factor >= rough)
        numbers = range(math.ceil(self.low / step), math.floor(self.high / step + 1e-9) + 1)
        return [(number * step, f"{number * step:,.10g}") for number in numbers]


class Dot(NamedTuple):
    """A score, with its interval."""

    x: float
    y: float
    interval: Interval | None
    title: str


class Chart(NamedTuple):
    """Scores against something. The dots of one series are joined."""

    x_title: str
    x: Axis
    x_ticks: list[tuple[float, str]]
    y: Axis
    series: list[tuple[str, list[Dot]]]


def cost_chart(scores: Sequence[tuple[str, AgentSummary]]) -> Chart | None:
    """Score against cost, for the named agents that have both."""
    series = [
        (name, [_dot(cost, score.mean_reward, score.interval, f"{name}, at {amount(cost)} a rollout")])
        for name, score in scores
        if (cost := score.cost_per_rollout) is not None and score.mean_reward is not None
    ]
    if not series:
        return None
    low, high = min(dot.x for _, [dot] in series), max(dot.x for _, [dot] in series)
    x = Axis(low / 2, high * 2, log=True) if 0 < low * _LOG_FROM < high else Axis(0, high * 1.1 or 1)
    title = "Cost per rollout" + (", on a log scale" if x.log else "")
    return Chart(title, x, x.ticks(), _score_axis(series), series)


def curve_chart(summary: RunsSummary) -> Chart | None:
    """Score against checkpoint."""
    if not (points := {point.at: point.label for curve in summary.curves for point in curve.points}):
        return None
    series = [
        (
            curve.agent,
            [
                _dot(point.at, point.mean_reward, point.interval, f"{curve.agent} in {point.run}")
                for point in curve.points
                if point.mean_reward is not None
            ],
        )
        for curve in summary.curves
    ]
    if tag := summary.checkpoint_tag:
        x = Axis(min(points), max(points))
        return Chart(tag, x, x.ticks(), _score_axis(series), series)
    named = [
        (at, label if len(label) <= 14 else f"\u2026{label[-13:]}") for at, label in sorted(points.items())
    ]
    x, ticks = Axis(0.5, len(summary.runs) + 0.5), named[:: math.ceil(len(named) / _NAMED_TICKS)]
    return Chart("Runs, in the order given", x, ticks, _score_axis(series), series)


def _dot(x: float, mean: float, interval: Interval | None, name: str) -> Dot:
    return Dot(x, mean, interval, f"{name}: {figure(mean)}, 95% interval {span(interval)}")


def _score_axis(series: Sequence[tuple[str, list[Dot]]]) -> Axis:
    return Axis.around(end for _, dots in series for dot in dots for end in dot.interval or [dot.y])
