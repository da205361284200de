"""The time for which the agent's clock stands still because the model server is failing or paused."""

import asyncio

import msgspec


def now() -> float:
    """The event loop's time, so that tests can run on virtual time."""
    return asyncio.get_running_loop().time()


class Hold(msgspec.Struct, eq=False):
    """One stretch of waiting. `end` is None while it lasts."""

    start: float
    end: float | None = None
    paused: bool = False  # for a weight update, which is no failure

    @property
    def seconds(self) -> float:
        return (now() if self.end is None else self.end) - self.start


class Holds:
    """Calls that are held at once stop the clock once. A hold that the agent provoked is taken back."""

    def __init__(self) -> None:
        self._holds: list[Hold] = []

    def begin(self, start: float, *, paused: bool = False) -> Hold:
        self._holds.append(Hold(start, paused=paused))
        return self._holds[-1]

    def take_back(self, hold: Hold) -> None:
        hold.end = hold.start
        self._holds.remove(hold)

    @property
    def seconds(self) -> float:
        """Of failures, outside any pause. These count against model.retryFor."""
        return _covered(self._holds) - self.paused_seconds

    @property
    def paused_seconds(self) -> float:
        return _covered([hold for hold in self._holds if hold.paused])

    def given_back(self, retry_seconds: float) -> float:
        """For how long the agent's clock has stood still."""
        return min(self.seconds, retry_seconds) + self.paused_seconds


def _covered(holds: list[Hold]) -> float:
    total, reached = 0.0, float("-inf")
    for start, end in sorted((hold.start, hold.start + hold.seconds) for hold in holds):
        total += max(0.0, end - max(start, reached))
        reached = max(reached, end)
    return total
