"""A Dockerfile's HEALTHCHECK, as the wait that it makes of `docker compose up --wait`."""

import re
import shlex
from collections.abc import Mapping

from rollyard.formats.task import Healthcheck
from rollyard.tasks.errors import TaskError

_DEFAULTS = {"interval": 30, "timeout": 30, "start-period": 0, "start-interval": 5}
_UNITS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_PART = r"(\d{1,9}\.?\d{0,9}|\.\d{1,9})(ns|us|ms|s|m|h)"
_POLL_SECONDS = 1


def read_healthcheck(flags: Mapping[str, str], command: str | list[str]) -> Healthcheck:
    """Docker first tries after one interval. This tries at once and often, and gives up when Docker would."""
    seconds = {name: _seconds(name, flags.get(name, "0")) or default for name, default in _DEFAULTS.items()}
    if not re.fullmatch(r"[0-9]{1,6}", retries := flags.get("retries", "0").strip("\"'")):
        raise TaskError(f"HEALTHCHECK --retries={retries[:40]} must be a whole number")
    return Healthcheck(
        command=command if isinstance(command, str) else shlex.join(command),
        timeout_seconds=seconds["timeout"],
        start_period_seconds=seconds["start-period"] + (int(retries) or 3) * seconds["interval"],
        start_interval_seconds=min(seconds["interval"], _POLL_SECONDS),
        interval_seconds=0,
        retries=1,
    )


def _seconds(name: str, given: str) -> float:
    if not re.fullmatch(rf"0|(?:{_PART}){{1,6}}", text := given.strip("\"'")):
        raise TaskError(f"HEALTHCHECK --{name}={given[:40]} must be a duration, such as 30s or 1m30s")
    return float(sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, text)))
