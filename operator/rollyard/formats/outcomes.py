"""Every way a rollout can end. This one table drives classification, retries, scores, metrics and docs."""

from enum import StrEnum
from typing import NamedTuple

from rollyard.formats.codec import Message


class Outcome(StrEnum):
    COMPLETED = "Completed"
    AGENT_FAILED = "AgentFailed"
    AGENT_TIMEOUT = "AgentTimeout"
    CONTEXT_LIMITED = "ContextLimited"
    BUDGET_EXCEEDED = "BudgetExceeded"
    OUT_OF_MEMORY = "OutOfMemory"
    DISK_LIMIT = "DiskLimit"
    SANDBOX_LOST = "SandboxLost"
    TESTS_ABORTED = "TestsAborted"
    TAMPERED = "Tampered"
    SETUP_FAILED = "SetupFailed"
    GRADER_FAILED = "GraderFailed"
    GRADER_TIMEOUT = "GraderTimeout"
    NO_REWARD_KEY = "NoRewardKey"
    NOT_REGRADABLE = "NotRegradable"
    MODEL_REJECTED = "ModelRejected"
    MODEL_UNAVAILABLE = "ModelUnavailable"
    CAPTURE_FAILED = "CaptureFailed"
    START_FAILED = "StartFailed"
    DISRUPTED = "Disrupted"
    STORAGE_FAILED = "StorageFailed"
    DEADLINE_EXCEEDED = "DeadlineExceeded"
    CANCELLED = "Cancelled"


class Cause(StrEnum):
    AGENT = "agent"
    TASK = "task"
    MODEL = "model"
    SYSTEM = "system"
    USER = "user"
    UNKNOWN = "unknown"  # a doubtful rollout that is left unscored


class DoubtReason(StrEnum):
    """Why nothing proves whose doing an ending is."""

    FAILS_ONLY_THIS_REQUEST = "FailsOnlyThisRequest"
    MODEL_STALLED = "ModelStalled"
    MAY_BE_PROVOKED = "MayBeProvoked"
    PROXY_LIMIT = "ProxyLimit"
    NEVER_CALLED_MODEL = "NeverCalledModel"
    FAILED_AFTER_AGENT = "FailedAfterAgent"
    UNPROVEN_MEMORY_KILL = "UnprovenMemoryKill"
    UNPROVEN_EVICTION = "UnprovenEviction"
    ENTRYPOINT_FAILED = "EntrypointFailed"
    FLAKY_TESTS = "FlakyTests"
    SERVICE_FAILED = "ServiceFailed"
    JUDGE_FAILED = "JudgeFailed"
    CONTROL_INCONCLUSIVE = "ControlInconclusive"


class Doubt(Message, kw_only=True):
    """An ending that nobody can be proved to own."""

    reason: str  # an open set: see DoubtReason for today's
    message: str  # what was seen, and what a user can do about it
    reward: float | None = None  # what the grader said, if it ran


class Failure(Message, kw_only=True):
    """An ending without a reward."""

    outcome: Outcome
    message: str
    recoverable: bool = False  # only read for an outcome that is retried "if it can recover"
    doubt: Doubt | None = None


def score(reward: float | None, cause: str) -> float | None:
    """What a rollout counts as in means, or None if it is left out."""
    if reward is not None:
        return reward
    return 0.0 if cause == Cause.AGENT else None


class Graded(StrEnum):
    YES = "yes"
    IF_SURVIVED = "if the sandbox survived"
    NO = "no"


class Retry(StrEnum):
    YES = "yes"
    IF_RECOVERABLE = "if it can recover"
    NO = "no"


class Rule(NamedTuple):
    cause: Cause
    graded: Graded
    retry: Retry
    meaning: str
    advice: str


def _graded(meaning: str, advice: str, graded: Graded = Graded.YES) -> Rule:
    return Rule(Cause.AGENT, graded, Retry.NO, meaning, advice)


def _ungraded(cause: Cause, meaning: str, advice: str, retry: Retry = Retry.NO) -> Rule:
    return Rule(cause, Graded.NO, retry, meaning, advice)


RULES: dict[Outcome, Rule] = {
    Outcome.COMPLETED: _graded("The agent finished", "Use the reward."),
    Outcome.AGENT_FAILED: _graded(
        "The agent exited with an error of its own", "Read `agentError` in the result, then `agent.log`."
    ),
    Outcome.AGENT_TIMEOUT: _graded(
        "The agent was stopped at its time limit", "Raise `timeouts.agent` if it was making progress."
    ),
    Outcome.CONTEXT_LIMITED: _graded(
        "The main session's last call stopped on length or did not fit",
        "Serve a longer context, set `capture.onOverflow: PassThrough`, or mask it when training.",
    ),
    Outcome.BUDGET_EXCEEDED: _graded(
        "The agent reached `limits`", "Look for a loop in the trajectory, or raise `limits`."
    ),
    Outcome.OUT_OF_MEMORY: _graded(
        "The sandbox's memory limit ended the agent",
        "Raise the memory limit in `sandbox.resources` if the task needs more.",
        Graded.IF_SURVIVED,
    ),
    Outcome.DISK_LIMIT: _graded(
        "The sandbox's disk limit ended the agent",
        "Raise the ephemeral-storage limit in `sandbox.resources` if the task needs more.",
        Graded.IF_SURVIVED,
    ),
    Outcome.SANDBOX_LOST: _ungraded(
        Cause.AGENT,
        "The runner broke after the agent started, and the cluster did nothing",
        "Read the trajectory's last tool calls. Scores count it as 0.",
    ),
    Outcome.TESTS_ABORTED: _ungraded(
        Cause.AGENT,
        "The tests hung or left no reward, and a control showed that they work without this agent",
        "Read `grader.log` for what the agent's work did to them. Scores count it as 0.",
    ),
    Outcome.TAMPERED: _ungraded(
        Cause.AGENT,
        "The tests passed, and so did a control that no solution can pass",
        "Read `tampering` in the result, then the trajectory. Scores count it as 0.",
    ),
    Outcome.SETUP_FAILED: _ungraded(
        Cause.TASK,
        "A bad task, no image, a missing program, variable or Secret, or a failed service or health check",
        "Fix what the message names, then run it again.",
    ),
    Outcome.GRADER_FAILED: _ungraded(
        Cause.TASK,
        "The grader wrote no valid reward or no required file, or its judge was down",
        "Read `grader.log`, and try the task with `rollyard tasks check`.",
    ),
    Outcome.GRADER_TIMEOUT: _ungraded(
        Cause.TASK, "The grader did not finish in time", "Read `grader.log`, or raise `timeouts.grading`."
    ),
    Outcome.NO_REWARD_KEY: _ungraded(
        Cause.TASK,
        "reward.json has several keys, and nothing says which is the reward",
        "Name one in `grading.rewardKey`. `rewards` holds them all.",
    ),
    Outcome.NOT_REGRADABLE: _ungraded(
        Cause.TASK,
        "A regrade lacks what the tests would need, such as the agent's processes",
        "Run the agent again on this task.",
    ),
    Outcome.MODEL_REJECTED: _ungraded(
        Cause.MODEL,
        "The model server refused the configuration",
        "Check the key, `model.name` and `model.baseURL`.",
    ),
    Outcome.MODEL_UNAVAILABLE: _ungraded(
        Cause.MODEL,
        "The model server kept failing past `retryFor`",
        "Restore the server, or lower `parallelism`, then `rollyard retry`.",
        Retry.YES,
    ),
    Outcome.CAPTURE_FAILED: _ungraded(
        Cause.SYSTEM,
        "Tokens were asked for and are missing, or a required pin never matched",
        "Change the server setting or the pin that the message names.",
    ),
    Outcome.START_FAILED: _ungraded(
        Cause.SYSTEM,
        "An image pull, scheduling or a quota outlasted `timeouts.start`",
        "Fix what the message names, or raise `timeouts.start`.",
        Retry.IF_RECOVERABLE,
    ),
    Outcome.DISRUPTED: _ungraded(
        Cause.SYSTEM,
        "The pod was preempted, drained or deleted, its node was lost, or the sidecar died",
        "Raise `retries` on spot nodes, or set `pod.priorityClassName`.",
        Retry.YES,
    ),
    Outcome.STORAGE_FAILED: _ungraded(
        Cause.SYSTEM,
        "The artifacts could not be written",
        "Check the store and the namespace's store Secret.",
        Retry.YES,
    ),
    Outcome.DEADLINE_EXCEEDED: _ungraded(
        Cause.SYSTEM,
        "The pod's backstop deadline passed",
        "Check the node's health: the limits inside the pod should have ended it first.",
        Retry.YES,
    ),
    Outcome.CANCELLED: _ungraded(
        Cause.USER, "`spec.cancel` was set, or the resource was deleted", "The journal so far is kept."
    ),
}
