"""The failed calls that an agent has not recovered from, and what they make of its ending.

The exit code plays no part, since an agent may swallow an error and exit with 0. Nor does the reward.
"""

from collections.abc import Sequence
from typing import NamedTuple

from rollyard.capture.blame import Blame, Owner
from rollyard.formats.outcomes import Doubt, Failure
from rollyard.record.prompts import Setup

_LONE, _CONVERSATION, _WITH_TOOLS = range(3)
_MOST_KEPT = 64


class Work(NamedTuple):
    """What a call is for, as far as its shape tells the agent's main work from a title or a summary."""

    rank: int
    system_prompt: tuple[int, ...]

    @classmethod
    def of(cls, setup: Setup, messages: int) -> "Work":
        """`messages` counts those after the system prompt."""
        return cls(_WITH_TOOLS if setup.tools else _CONVERSATION if messages > 1 else _LONE, setup.system)

    def continues(self, failed: "Work") -> bool:
        """Whether this is the work that failed, or more important, and no mere aside after it."""
        same_prompt = self.system_prompt == failed.system_prompt
        return self.rank >= failed.rank or (
            same_prompt and bool(self.system_prompt or failed.rank < _WITH_TOOLS)
        )


class Incident(NamedTuple):
    """A call that the agent got no reply to. `work` is None if the proxy did not read it."""

    call: int | None
    work: Work | None
    blame: Blame
    calls_so_far: int  # a call with a higher number was made in the knowledge of this one


class Incidents:
    """An incident stands until a later call for the same work is answered."""

    def __init__(self) -> None:
        self._unresolved: list[Incident] = []
        self._finished = False  # the last call that offered tools got a final answer

    @property
    def standing(self) -> list[Incident]:
        """Oldest first. A title or a summary that fails beside a finished session cost it nothing."""
        return [
            each
            for each in self._unresolved
            if not (self._finished and each.work and each.work.rank < _WITH_TOOLS)
        ]

    def add(self, incident: Incident) -> None:
        self._unresolved = [*self._unresolved, incident][-_MOST_KEPT:]
        if incident.work and incident.work.rank == _WITH_TOOLS:
            self._finished = False

    def revise(self, call: int, blame: Blame) -> None:
        self._unresolved = [
            each._replace(blame=blame) if each.call == call else each for each in self._unresolved
        ]

    def answered(self, call: int, work: Work, *, final: bool) -> None:
        self._unresolved = [
            each
            for each in self._unresolved
            if call <= each.calls_so_far or (each.work and not work.continues(each.work))
        ]
        if work.rank == _WITH_TOOLS:
            self._finished = final


def settle(blames: Sequence[Blame], *, answered: bool, count_doubt: bool) -> Failure | Doubt | None:
    """What the standing verdicts, oldest first, make of an attempt.

    A failure that could have been provoked is only a doubt where doubt is counted, so that it does not pay.
    A model that never `answered` has had no say in the requests, and so has provoked nothing.
    """
    failures = [Owner.SERVER] if answered and count_doubt else [Owner.SERVER, Owner.SERVER_OR_PROVOKED]
    for owner in (Owner.SERVER, Owner.SERVER_OR_PROVOKED, Owner.NOBODY):
        if blame := next((each for each in reversed(blames) if each.owner is owner), None):
            if owner in failures:
                return Failure(outcome=blame.outcome, message=blame.message)
            return Doubt(reason=blame.reason, message=blame.message)
    return None
