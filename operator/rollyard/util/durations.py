"""Durations as Kubernetes users write them: 90s, 15m, 1h30m."""

import re

PATTERN = r"^([0-9]{1,7}(\.[0-9]{1,3})?(ms|s|m|h)){1,4}$"

_SECONDS = {"ms": 0.001, "s": 1.0, "m": 60.0, "h": 3600.0}


def parse_duration(text: str) -> float:
    if not re.fullmatch(PATTERN, text):
        raise ValueError(f"{text!r} is not a duration: write it like 90s, 15m or 1h30m")
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(r"([0-9.]+)(ms|s|m|h)", text))


def format_duration(seconds: float, *, brief: bool = False) -> str:
    """As in 1h30m. `brief` is for ages: it keeps one unit, which may be days."""
    for unit, length in (("d", 86400), ("h", 3600), ("m", 60)):
        if brief and seconds >= 2 * length:
            return f"{seconds // length:.0f}{unit}"
    if seconds < 10:
        return f"{round(seconds, 1):g}s"
    minutes, whole_seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return "".join(f"{n}{unit}" for n, unit in ((hours, "h"), (minutes, "m"), (whole_seconds, "s")) if n)
