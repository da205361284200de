"""Stops an agent whose rollouts all fail for one cause, before it burns through the dataset.

The breaker is a function of the latest results and never latches. Failures tend to end sooner than real
work, so a rollout that is still running gets the chance to prove it wrong.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from rollyard.formats.outcomes import Cause
from rollyard.formats.outcomes import score as scored_value

_TASKS = 3  # fewer could be one or two broken tasks, which must not stop the others


class Verdict(NamedTuple):
    """The little of a result that a run keeps."""

    agent: str
    task: str
    outcome: str
    cause: str
    reward: float | None
    message: str = ""

    @property
    def scored(self) -> bool:
        return scored_value(self.reward, self.cause) is not None


@dataclass
class Breaker:
    """One agent's streak of unscored results with one outcome."""

    halt_after: int
    dataset_size: int
    last: Verdict | None = None
    streak: int = 0
    _tasks: set[str] = field(default_factory=set)
    _ever_scored: bool = False

    def observe(self, verdict: Verdict) -> None:
        if verdict.cause == Cause.USER:
            return
        self._ever_scored |= verdict.scored
        if verdict.scored or (self.last and self.last.outcome != verdict.outcome):
            self.reset()
        if not verdict.scored:
            self.last = verdict
            self.streak += 1
            self._tasks.add(verdict.task)

    def reset(self) -> None:
        self.last, self.streak = None, 0
        self._tasks.clear()

    @property
    def open(self) -> bool:
        """A model server can fail at any point of a run. Any other streak after a scored rollout is more
        likely a bad stretch of the dataset than a bad set-up."""
        if self.last is None or not 0 < self.halt_after <= self.streak:
            return False
        if self.last.cause == Cause.MODEL:
            return True
        return not self._ever_scored and len(self._tasks) >= min(_TASKS, self.dataset_size)
