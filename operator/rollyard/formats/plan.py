"""The finished plan that the operator hands a sidecar."""

from typing import Literal

from rollyard.formats.agent import AgentPlan
from rollyard.formats.codec import Message
from rollyard.formats.task import TaskManifest


class Timeouts(Message, kw_only=True):
    """In seconds."""

    start: float
    agent: float
    grading: float
    store: float = 600  # how long to wait out an unreachable store
    grace: float = 5  # from SIGTERM to SIGKILL


class Plan(Message, kw_only=True):
    format_version: int = 1
    namespace: str
    name: str
    uid: str
    attempt: int
    artifacts: str  # the rollout's folder, above attempt-<n>/
    store_options: dict[str, str] = {}
    bundle: str
    task: TaskManifest
    agent: AgentPlan
    timeouts: Timeouts
    isolation: Literal["Shared", "Separate"] = "Shared"
    require_files: list[str] = []
