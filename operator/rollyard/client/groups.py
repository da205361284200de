"""One agent's rollouts of one task, and when to stop waiting for the rest of them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import overload

from typing_extensions import TypeVar

from rollyard.client.result import ResultFields, RolloutResult
from rollyard.util.errors import RollyardError

R = TypeVar("R", bound=ResultFields, default=RolloutResult)


@dataclass(frozen=True)
class Group(Sequence[R]):
    """The members that had ended when it was handed over, graded or not, in replicate order."""

    task: str
    agent: str
    results: tuple[R, ...]
    stragglers: int  # members that had not ended

    @property
    def graded(self) -> list[R]:
        return [result for result in self.results if result.reward is not None]

    @property
    def scored(self) -> list[R]:
        """The members that count in a mean or a baseline, each as its `score`."""
        return [result for result in self.results if result.score is not None]

    def __iter__(self) -> Iterator[R]:
        return iter(self.results)

    def __len__(self) -> int:
        return len(self.results)

    @overload
    def __getitem__(self, index: int) -> R: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[R]: ...
    def __getitem__(self, index: int | slice) -> R | Sequence[R]:
        return self.results[index]


class GroupSchedule:
    """Says when each group is due, and hands each out once. The caller supplies the clock."""

    def __init__(self, size: int, min_graded: int | None, grace: float) -> None:
        if min_graded is not None and not 1 <= min_graded <= size:
            raise RollyardError(
                f"min_graded is {min_graded}, but must be from 1 to rollouts_per_task, {size}"
            )
        if not grace >= 0:
            raise RollyardError(f"grace is {grace}, but must be a number of seconds, 0 or more")
        if grace and min_graded is None:
            raise RollyardError("grace counts from the moment that min_graded is reached: set that too")
        self._size, self._min_graded, self._grace = size, min_graded or math.inf, grace
        self._due: dict[int, float] = {}
        self._taken: set[int] = set()

    def update(self, group: int, *, ended: int, graded: int, now: float) -> None:
        if group in self._taken:
            return
        if ended == self._size:
            self._due[group] = min(self._due.get(group, now), now)
        elif graded >= self._min_graded:
            self._due.setdefault(group, now + self._grace)
        else:
            self._due.pop(group, None)  # a retry has reopened it

    def take(self, now: float) -> list[int]:
        """The groups that are due, those that have waited longest first."""
        groups = [
            group for due, group in sorted((due, group) for group, due in self._due.items()) if due <= now
        ]
        for group in groups:
            del self._due[group]
        self._taken.update(groups)
        return groups

    @property
    def taken(self) -> int:
        return len(self._taken)

    def rest(self, groups: int) -> list[int]:
        return [group for group in range(groups) if group not in self._taken]

    def seconds_to_next(self, now: float) -> float:
        return max(min(self._due.values(), default=math.inf) - now, 0)
