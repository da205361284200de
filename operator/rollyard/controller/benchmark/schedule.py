"""Which slots are done, running and waiting. Pure bookkeeping, rebuilt from the store after a restart.

Every slot is in exactly one of the three sets. Only `begin_round` walks all the slots; every other step
costs the same however large the run is.
"""

from collections import deque
from collections.abc import Iterator

from rollyard.controller.benchmark.breaker import Breaker
from rollyard.formats.benchmark import BenchmarkPlan, Slot
from rollyard.ledger.entries import LedgerEntry
from rollyard.ledger.scoreboard import Scoreboard


class Schedule:
    """Hands out the slots of one run in order, and takes their results back."""

    def __init__(self, plan: BenchmarkPlan, halt_after: int, round: int = 0) -> None:
        self.plan = plan
        self.round = round
        self.redraw_round: int | None = None  # the round that also runs slots that were not lost
        self.board = Scoreboard(plan)
        self.active: dict[int, Slot] = {}  # by position
        self.last_failures: dict[str, LedgerEntry] = {}  # by agent
        self._breakers = [Breaker(halt_after, len(plan.tasks)) for _ in plan.agents]
        # Each agent's waiting positions. A retry is queued as position + total, behind the slots that never
        # ran, so that every round gets further than the last even if the same tasks fail again.
        self._queues: list[deque[int]] = [deque() for _ in plan.agents]

    def begin_round(self, round: int, redraw_round: int | None = None) -> None:
        """Queues every slot that is due. To restore a run, `adopt` and `record` first."""
        self.redraw_round = redraw_round
        if round != self.round:
            self.round = round
            for breaker in self._breakers:
                breaker.reset()
        self._queues = [deque() for _ in self.plan.agents]
        due = (p for p in range(self.plan.total) if p not in self.active and self._is_due(p))
        for position in sorted(due, key=self._turn):
            self._queues[self.plan.slot(position).agent].append(self._turn(position))

    def adopt(self, slot: Slot) -> None:
        """Notes a slot that an earlier operator started."""
        self.active[self.plan.position(slot)] = slot

    def record(self, entry: LedgerEntry) -> None:
        """Counts a result, unless another round of its slot counts instead."""
        if not self.board.record(entry):
            return
        if entry.scored or entry.slot.round == self.round:
            self._breakers[entry.slot.agent].observe(entry)
        if entry.reward is None:
            self.last_failures[entry.agent] = entry

    def take(self, parallelism: int) -> Slot | None:
        """The next slot to start, which from now on counts as active."""
        if len(self.active) >= parallelism:
            return None
        queue = min(self._open_queues(), key=lambda queue: queue[0], default=None)
        if queue is None:
            return None
        slot = self.plan.slot(queue.popleft() % self.plan.total, self.round)
        self.adopt(slot)
        return slot

    def release(self, slot: Slot) -> None:
        """Ends an active slot. It waits again if it left no result, or a lost one of an old round."""
        position = self.plan.position(slot)
        del self.active[position]
        if position not in self.board.counted:
            self._queues[slot.agent].appendleft(position)
        elif self._is_due(position):
            self._queues[slot.agent].append(self._turn(position))

    @property
    def waiting(self) -> int:
        return sum(map(len, self._queues))

    @property
    def done(self) -> int:
        return self.plan.total - self.waiting - len(self.active)

    @property
    def halted(self) -> list[Breaker]:
        """The open breakers that are holding slots back."""
        return [breaker for breaker, queue in self._lanes() if queue and breaker.open]

    @property
    def exhausted(self) -> bool:
        """Whether nothing is running and nothing more can be started in this round."""
        return not self.active and not self._open_queues()

    def _lanes(self) -> Iterator[tuple[Breaker, deque[int]]]:
        return zip(self._breakers, self._queues, strict=True)

    def _open_queues(self) -> list[deque[int]]:
        return [queue for breaker, queue in self._lanes() if queue and not breaker.open]

    def _is_due(self, position: int) -> bool:
        return self.board.is_due(position, self.round, redraw=self.redraw_round == self.round)

    def _turn(self, position: int) -> int:
        return position + self.plan.total * (position in self.board.counted)
