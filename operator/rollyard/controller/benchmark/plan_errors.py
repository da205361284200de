"""Why a Benchmark has no plan. `reason` becomes its conditions' reason."""

from rollyard.util.errors import RollyardError


class PlanError(RollyardError):
    """It cannot be planned as things stand. Raising `retryRound` tries again."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class Waiting(RollyardError):
    """Not yet. Without `seconds`, an event will say when."""

    def __init__(self, reason: str, message: str, seconds: float | None = None) -> None:
        super().__init__(message)
        self.reason, self.seconds = reason, seconds
