"""result.json: the one verdict of a rollout."""

from typing import Any

import msgspec

from rollyard.formats.capture import Usage
from rollyard.formats.codec import Message
from rollyard.formats.outcomes import Doubt, score
from rollyard.formats.tampering import Tampering


class AttemptSummary(Message, kw_only=True):
    """How one attempt ended."""

    number: int
    pod_name: str
    outcome: str | None = None
    message: str | None = None


class StepScore(Message, kw_only=True):
    """How one step of a task went. One that never ran has only its name."""

    name: str
    outcome: str | None = None
    reward: float | None = None
    rewards: dict[str, float] = {}
    calls: int = 0
    input_tokens: int | None = None
    output_tokens: int | None = None
    agent_seconds: float | None = None
    grading_seconds: float | None = None


class Provenance(Message, kw_only=True):
    """What ran, and under which rules, so that two results can be compared."""

    task_digest: str | None = None
    image_id: str | None = msgspec.field(default=None, name="imageID")
    agent_digest: str | None = None  # of the agent's spec
    agent_folder: str | None = None  # the digest of its own files
    agent_version: str | None = None
    base_url: str | None = msgspec.field(default=None, name="baseURL")  # where the attempt sent its calls
    served_model: str | None = None
    weight_versions: list[str] = []
    capture_mode: str | None = None
    isolation: str | None = None
    doubtful: str | None = None  # how a doubtful ending is scored
    reward_key: str | None = None
    regrade_of: str | None = None  # the rollout whose kept work was graded
    rollyard_version: str | None = None


class Result(Message, kw_only=True):
    """A rollout's verdict. The status, the client's result and exported rows take their fields from it."""

    format_version: int = 1
    namespace: str
    name: str
    uid: str
    agent: str
    task: str
    phase: str
    outcome: str  # an open set: see formats.outcomes for today's
    cause: str
    message: str
    reward: float | None = None
    rewards: dict[str, float] = {}
    score: float | None = None  # what means count; it follows from `reward` and `cause`
    doubt: Doubt | None = None
    tampering: Tampering | None = None
    steps: list[StepScore] = []  # of a task that has several
    context_limited: bool = False
    agent_outcome: str | None = None  # how the agent itself ended, even where something outranks it
    agent_exit_code: int | None = None
    agent_error: str | None = None
    oom_kills: int = 0
    refused_hosts: list[str] = []  # by the task's network settings
    warnings: list[str] = []
    attempt: int = 0  # the one that counted; 0 if none was started
    attempts: list[AttemptSummary] = []
    usage: Usage
    samples: int = 0
    masked_tokens: int = 0
    artifacts: str
    start_time: str | None = None
    completion_time: str
    timings: dict[str, float] = {}  # seconds in: pending, setup, agent, grading, upload, and the total
    tags: dict[str, str] = {}
    metadata: dict[str, Any] = {}  # the task's
    provenance: Provenance

    def __post_init__(self) -> None:
        self.score = score(self.reward, self.cause)
