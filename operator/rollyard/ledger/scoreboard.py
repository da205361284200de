"""Which round of each slot counts, which slots a retry runs, and the scores. Pure bookkeeping.

The operator, the client and the reports all keep one, so they cannot disagree.
"""

from collections import Counter

from rollyard.formats.benchmark import BenchmarkPlan
from rollyard.ledger.entries import LedgerEntry
from rollyard.ledger.scores import AgentTotals, Score


class Scoreboard:
    """Takes entries in any order and any number of times. Slots go by their `plan.position`."""

    def __init__(self, plan: BenchmarkPlan) -> None:
        self.plan = plan
        self.agents = [AgentTotals(agent.name) for agent in plan.agents]
        self.counted: dict[int, LedgerEntry] = {}
        self.graded = 0
        self._latest: dict[int, LedgerEntry] = {}
        self._outcomes: Counter[str] = Counter()

    def record(self, entry: LedgerEntry) -> bool:
        """Returns whether the entry is now the one that counts for its slot."""
        position = self.plan.position(entry.slot)
        if entry.slot.round >= self._latest.get(position, entry).slot.round:
            self._latest[position] = entry
        if earlier := self.counted.get(position):
            if earlier.slot != entry.slot and earlier.precedence < entry.precedence:
                return False
            self._add(earlier, -1)
        self.counted[position] = entry
        self._add(entry, 1)
        return True

    def is_due(self, position: int, round: int, *, redraw: bool = False) -> bool:
        """Whether a slot has yet to run in this round: it never ran, or an earlier round of it was lost.

        With `redraw`, so has one that is unscored and was not lost. Its first result still counts.
        """
        if position not in self.counted:
            return True
        counted, latest = self.counted[position], self._latest[position]
        wanted = counted.lost or (redraw and not counted.scored and not latest.scored)
        return wanted and latest.slot.round < round

    def is_scored(self, position: int) -> bool:
        return position in self.counted and self.counted[position].scored

    @property
    def outcomes(self) -> dict[str, int]:
        """The commonest first."""
        return dict(sorted((+self._outcomes).items(), key=lambda item: (-item[1], item[0])))

    def scores(self) -> list[Score]:
        """One for each agent of the plan, whether or not it has a result yet."""
        return [agent.score() for agent in self.agents]

    def _add(self, entry: LedgerEntry, times: int) -> None:
        self.agents[entry.slot.agent].add(entry, times)
        self._outcomes[entry.outcome] += times
        self.graded += times * (entry.reward is not None)
