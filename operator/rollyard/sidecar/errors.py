"""What ends an attempt early."""

from typing import ClassVar, Literal

from rollyard.formats.outcomes import Failure, Outcome


class RunnerError(Exception):
    """Cuts a phase short. It goes in the report as a fact, and the operator decides whose fault it is."""

    kind: ClassVar[Literal["refused", "unresponsive", "exited", "brokenByAgent"]]


class RunnerRefused(RunnerError):
    """Something could not be done in a container."""

    kind = "refused"


class RunnerUnresponsive(RunnerError):
    """The runner stopped answering, or made no sense."""

    kind = "unresponsive"


class RunnerExited(RunnerError):
    """The runner closed its socket, so its container has ended."""

    kind = "exited"


class BrokenByAgent(RunnerError):
    """Grading cannot go on, because of something that worked before the agent and that it changed."""

    kind = "brokenByAgent"


class AttemptFailed(Exception):
    """A failure outside the containers, whose outcome is already known."""

    def __init__(self, outcome: Outcome, message: str, *, recoverable: bool = False) -> None:
        super().__init__(message)
        self.failure = Failure(outcome=outcome, message=message, recoverable=recoverable)


class AttemptClosed(Exception):
    """The attempt has its report already, so this pod is a stray and must write nothing."""


class NeedsVolumes(Exception):
    """An image's user cannot make the task's folders, so the pod must be made again with volumes there."""

    def __init__(self, volumes: dict[str, list[str]]) -> None:
        super().__init__(volumes)
        self.volumes = volumes
