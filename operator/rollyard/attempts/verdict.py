"""Why an attempt ended, and whose doing that is."""

from typing import NamedTuple

from msgspec.structs import replace

from rollyard.formats.outcomes import RULES, Cause, Doubt, DoubtReason, Failure, Outcome, Retry


class Verdict(NamedTuple):
    """An outcome with its evidence weighed."""

    outcome: Outcome
    message: str
    reward: float | None = None
    recoverable: bool = False
    doubt: Doubt | None = None
    counts_doubt: bool = False  # whether a doubtful ending is charged to the agent
    needs_control: bool = False  # the verdict is provisional, until a control has run
    step: str | None = None  # the one that ended the attempt without a reward

    @classmethod
    def from_failure(cls, failure: Failure) -> "Verdict":
        return cls(failure.outcome, failure.message, recoverable=failure.recoverable, doubt=failure.doubt)

    def failure(self) -> Failure:
        return Failure(
            outcome=self.outcome, message=self.message, recoverable=self.recoverable, doubt=self.doubt
        )

    def doubted(self, reason: DoubtReason, message: str, reward: float | None = None) -> "Verdict":
        return self._replace(doubt=Doubt(reason=reason, message=message, reward=reward))

    def under(self, *, count_doubt: bool) -> "Verdict":
        """Applies `grading.doubtful`. An unscored rollout's reward stays only in its doubt."""
        if not self.doubt:
            return self
        doubt = self.doubt if self.reward is None else replace(self.doubt, reward=self.reward)
        return self._replace(
            doubt=doubt, counts_doubt=count_doubt, reward=self.reward if count_doubt else None
        )

    @property
    def cause(self) -> Cause:
        if self.doubt:
            return Cause.AGENT if self.counts_doubt else Cause.UNKNOWN
        return RULES[self.outcome].cause

    @property
    def retried(self) -> bool:
        """Never a doubtful ending, since the agent may have caused it and would get a second draw."""
        rule = Retry.NO if self.doubt else RULES[self.outcome].retry
        return rule == Retry.YES or (rule == Retry.IF_RECOVERABLE and self.recoverable)

    @property
    def phase(self) -> str:
        if self.outcome == Outcome.CANCELLED:
            return "Cancelled"
        return "Failed" if self.reward is None else "Succeeded"
