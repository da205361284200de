"""Stops an agent whose rollouts all fail for one cause, before it burns through the dataset.

The breaker is a function of the latest results and never latches. Failures tend to end sooner than real
work, so a rollout that is still running gets the chance to prove it wrong.
"""

from dataclasses import dataclass, field

from rollyard.formats.outcomes import Cause, Outcome
from rollyard.ledger.entries import LedgerEntry

_TASKS = 3  # fewer could be one or two broken tasks, which must not stop the others


@dataclass
class Breaker:
    """One agent's streak of unscored results with one outcome."""

    halt_after: int
    dataset_size: int
    last: LedgerEntry | None = None
    streak: int = 0
    _tasks: set[str] = field(default_factory=set)
    _ever_worked: bool = False

    def observe(self, entry: LedgerEntry) -> None:
        if entry.cause == Cause.USER:
            return
        worked = entry.scored or entry.outcome == Outcome.NO_REWARD_KEY  # that has a mean for each key
        self._ever_worked |= worked
        if worked or (self.last and self.last.outcome != entry.outcome):
            self.reset()
        if not worked:
            self.last = entry
            self.streak += 1
            self._tasks.add(entry.task)

    def reset(self) -> None:
        self.last, self.streak = None, 0
        self._tasks.clear()

    @property
    def open(self) -> bool:
        """Whether to halt. A model server can fail at any point of a run, but any other streak after a scored
        rollout is more likely a bad stretch of the dataset than a bad set-up."""
        if self.last is None or not 0 < self.halt_after <= self.streak:
            return False
        if self.last.cause == Cause.MODEL:
            return True
        return not self._ever_worked and len(self._tasks) >= min(_TASKS, self.dataset_size)
