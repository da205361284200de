"""What a pod's status says of a task's services."""

from dataclasses import dataclass

from rollyard.formats.codec import Message
from rollyard.util.text import printable

_RESTARTS_AT_START = 3
_LOG_CHARACTERS = 600


class ServiceTerms(Message, kw_only=True, omit_defaults=True):
    """What the task expects of one service. It rides on the pod, by the container's name."""

    name: str
    finishes: bool = False
    restarts: bool = False
    health_seconds: float = 0  # how long its health check may keep failing
    has_secret: bool = False  # so its log is not quoted


@dataclass(frozen=True)
class ServiceExit:
    """The last time that a service ended while it was still needed."""

    container: str
    terms: ServiceTerms
    code: int
    reason: str
    seconds: float  # how long it had run
    at: float
    restarts: int
    log: str

    @property
    def was_unhealthy(self) -> bool:
        """For a pod that has not started: it ran until its startup probe gave up."""
        return 0 < self.terms.health_seconds <= self.seconds + 1

    @property
    def stops_the_start(self) -> bool:
        return not self.terms.restarts or self.was_unhealthy or self.restarts >= _RESTARTS_AT_START

    def describe(self, *, starting: bool) -> str:
        how = f"exited with code {self.code}"
        if self.reason == "OOMKilled":
            how = "was killed at its memory limit"
        elif self.reason in ("StartError", "ContainerCannotRun"):
            how = "could not start"
        elif starting and self.was_unhealthy:
            how = "never passed its health check"
        log = printable(self.log.strip()[-_LOG_CHARACTERS:], keep="\n")
        if self.terms.has_secret:
            return f"the service {self.terms.name} {how}; its log is not shown, since it may hold a Secret"
        return f"the service {self.terms.name} {how}; " + (
            f"its log ends: {log}" if log else "its log is empty"
        )
