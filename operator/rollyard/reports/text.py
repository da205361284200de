"""Keeps users' text as text in spreadsheets, and words figures one way everywhere."""

import itertools
import math
import re
from collections.abc import Mapping

from rollyard.ledger.entries import PASS_SCORE
from rollyard.util.text import printable

_FORMULA_START = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n]")


def spreadsheet_text(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the cell as a formula."""
    return printable("'" + text if _FORMULA_START.match(text) else text)


def figure(value: float | None, *, signed: bool = False, places: int = 3) -> str:
    """Three decimals, or as many more as it takes not to show 0 or 1 for what is neither."""
    if value is None:
        return "-"
    sign = "+" if signed else ""
    if abs(value) >= 1e6:
        return f"{value:{sign}.3g}"
    return f"{value:{sign}z.{_places(value, places)}f}"


def short_figure(value: float) -> str:
    """One rollout's reward, as in 1, 0.25 or 0.9999999."""
    text = figure(value, places=6)
    return text if "e" in text else text.rstrip("0").removesuffix(".")


def amount(value: float | None) -> str:
    """Money, to three digits and at least two decimals. It has no sign, as prices can be in any currency."""
    if value is None:
        return "unknown"
    return f"{value:,.{max(2, 2 - math.floor(math.log10(value))) if value > 0 else 2}f}"


def whole(value: float | None) -> str:
    """A count, or a mean of counts."""
    return "-" if value is None else f"{value:,.0f}"


def percent(share: float, places: int = 0) -> str:
    """Never 0% or 100% for what is neither."""
    return f"{share:.{_places(share, places + 2) - 2}%}"


def span(ends: tuple[float, float] | None, *, signed: bool = False) -> str:
    """An interval or a pair of bounds."""
    return "-" if ends is None else "..".join(figure(end, signed=signed) for end in ends)


def tallied(counts: Mapping[str, int]) -> str:
    """As in "3 Completed, 1 Disrupted", the commonest first."""
    commonest = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    return ", ".join(f"{count:,} {name}" for name, count in commonest)


def _places(value: float, fewest: int) -> int:
    """A value that misses 0 or 1 only by what adding floats can lose is taken for that number."""
    if min(abs(value), abs(abs(value) - 1)) <= 1 - PASS_SCORE:
        return fewest
    return next(places for places in itertools.count(fewest) if abs(round(value, places)) not in (0, 1))
