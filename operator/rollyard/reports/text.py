"""Keeps users' text as text in terminals and spreadsheets, and words figures one way everywhere."""

import re

from rollyard.util.text import printable

_FORMULA_START = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n]")


def spreadsheet_text(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the cell as a formula."""
    return printable("'" + text if _FORMULA_START.match(text) else text)


def figure(value: float | None, *, signed: bool = False) -> str:
    if value is None:
        return "-"
    return format(value, ("+" if signed else "") + (".3f" if abs(value) < 1e6 else ".3g"))


def span(ends: tuple[float, float] | None, *, signed: bool = False) -> str:
    return "-" if ends is None else "..".join(figure(end, signed=signed) for end in ends)


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    if seconds < 59.95:
        return f"{seconds:.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m{rest:02}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02}m"
