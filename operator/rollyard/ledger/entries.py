"""What counts as a pass, which results a retry may replace, and the little of a result that scores need."""

from typing import NamedTuple, Self

from rollyard.formats.benchmark import BenchmarkPlan, Slot
from rollyard.formats.outcomes import Cause, Outcome
from rollyard.formats.result import Result

# Full marks, less what adding up floats can lose: ten checks of 0.1 come to 0.9999999999999999.
PASS_SCORE = 1 - 1e-9

_OUTSIDE_CAUSES = (Cause.MODEL, Cause.SYSTEM, Cause.USER)


def is_pass(score: float | None) -> bool:
    """Whether a score is full marks. Partial credit raises the mean, but is not a pass."""
    return score is not None and score >= PASS_SCORE


def is_lost(result: Result) -> bool:
    """Whether a rollout is unscored for a reason that its agent cannot have brought about.

    Only such a rollout can be drawn again without bias. Where the agent may have had a hand in the ending,
    as when the grader fails on its work, drawing again until there is a score would erase its failures.
    """
    if result.score is not None or result.doubt:
        return False
    if result.outcome == Outcome.SETUP_FAILED:
        return result.agent_outcome is None  # a separate grader is set up after the agent has run
    return result.cause in _OUTSIDE_CAUSES


class LedgerEntry(NamedTuple):
    """One round's result, cut down so that a million fit in memory."""

    slot: Slot
    agent: str
    task: str
    outcome: str
    cause: str
    reward: float | None
    score: float | None
    lost: bool = False
    doubtful: bool = False
    rewards: tuple[tuple[str, float], ...] = ()  # empty if `reward` is the only key
    message: str = ""  # only of one that was not graded

    @classmethod
    def of(cls, plan: BenchmarkPlan, slot: Slot, result: Result) -> Self:
        return cls(
            slot,
            plan.agents[slot.agent].name,
            plan.tasks[slot.task].name,
            result.outcome,
            result.cause,
            result.reward,
            result.score,
            is_lost(result),
            result.doubt is not None,
            tuple(result.rewards.items()) if result.rewards.keys() - {"reward"} else (),
            result.message if result.reward is None else "",
        )

    @property
    def scored(self) -> bool:
        return self.score is not None

    @property
    def precedence(self) -> tuple[bool, int]:
        """Of a slot's rounds the lowest of these counts: the first that was not lost, or else the latest."""
        return self.lost, -self.slot.round if self.lost else self.slot.round
