"""What ends an attempt early."""

from rollyard.formats.outcomes import Failure, Outcome


class RunnerError(Exception):
    """Whose fault it is depends on whether the agent has started, which only the lifecycle knows."""


class Refused(RunnerError):
    """The runner said that it could not do something."""


class Lost(RunnerError):
    """The runner stopped answering, or made no sense."""


class Gone(Lost):
    """The runner closed its socket, so its container has ended."""


class Failed(Exception):
    """A failure whose outcome is already known."""

    def __init__(self, outcome: Outcome, message: str, *, recoverable: bool = False) -> None:
        super().__init__(message)
        self.failure = Failure(outcome=outcome, message=message, recoverable=recoverable)
