"""report.json: the facts of one attempt. Writing it is the commit; the operator draws the verdict."""

from typing import Literal

from rollyard.formats.capture import CaptureSummary
from rollyard.formats.codec import Message
from rollyard.formats.outcomes import Failure


class AgentRun(Message, kw_only=True):
    exit_code: int | None = None  # 128 + n for signal n; None if its end was not seen
    error: str | None = None  # the tail of what it printed, if it failed or was stopped
    timed_out: bool = False
    time_limit: float | None = None  # seconds
    oom_killed: bool = False  # the memory limit ended the agent itself
    oom_kills: int = 0  # processes that the memory limit ended while it ran, its tools included
    version: str | None = None


class Grading(Message, kw_only=True):
    reward: float | None = None
    rewards: dict[str, float] = {}
    failure: Failure | None = None  # GraderFailed or GraderTimeout; then there is no reward
    exit_code: int | None = None


class Report(Message, kw_only=True):
    format_version: int = 1
    author: Literal["sidecar", "operator"] = "sidecar"
    # What kept the attempt from running its course. From the sidecar: SetupFailed, StartFailed,
    # SandboxLost, StorageFailed, or Disrupted after SIGTERM or a fault of its own. From the operator:
    # the verdict for which it claimed the key.
    failure: Failure | None = None
    agent: AgentRun | None = None  # None if the agent never started
    capture: CaptureSummary | None = None
    grading: Grading | None = None  # None if grading never finished
    warnings: list[str] = []
    started_at: float | None = None  # when the sidecar started, in seconds since the epoch
    timings: dict[str, float] = {}  # seconds in: setup, agent, grading, upload
    sidecar_peak_bytes: int | None = None  # the most memory that it held, for sizing its container


class Termination(Message, kw_only=True):
    """The sidecar's termination message, for when report.json could not say it."""

    committed: bool
    failure: Failure | None = None
