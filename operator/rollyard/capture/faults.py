"""What went wrong with one try of a request, sorted by its status and words. `blame` decides whose it is."""

import difflib
import enum
import math
import re
import time

from rollyard.capture.overflow import names_an_overflow
from rollyard.dialects.errors import ServerError

GATEWAY_TIMEOUTS = (504, 524)  # 524 is Cloudflare's

_OUT_OF_CREDIT = ("insufficient_quota", "budget_exceeded")
_ABOUT_SIZE = re.compile(r"token|length|context|too l(ong|arge)", re.IGNORECASE)
_NEEDS_A_FLAG = re.compile(r"requires? --[a-z]")  # as tools need llama.cpp's --jinja, which says so in a 500


class FaultKind(enum.Enum):
    """The kinds of fault, each of which calls for its own line of experiments."""

    REFUSED = enum.auto()  # a 4xx, or another answer that waiting will not change
    OVERFLOW = enum.auto()  # a 4xx in the words of a full context
    FULL = enum.auto()  # a 5xx in those words, which may be about a cache that other requests fill
    BUSY = enum.auto()  # the server is down, throttling or slow, which may pass at any time
    BROKEN = enum.auto()  # any other 5xx, or a reply that was cut
    NO_TOKENS = enum.auto()  # a reply without the token ids that were asked for
    TOO_LARGE = enum.auto()  # a reply over the proxy's limit


class Fault(Exception):
    """A try that brought no complete reply."""

    def __init__(
        self,
        kind: FaultKind,
        message: str,
        status: int = 502,
        body: bytes | None = None,
        wait: float | None = None,
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.message = message
        self.status = status
        self.body = body  # the server's own JSON
        self.wait = wait  # from Retry-After

    def __str__(self) -> str:
        said = " ".join(self.message.split())[:300].rstrip(".")
        return f"HTTP {self.status}: {said}" if self.body else said

    @property
    def refused(self) -> bool:
        return self.kind in (FaultKind.REFUSED, FaultKind.OVERFLOW)

    @property
    def passing(self) -> bool:
        """Whether a later try may do better."""
        return self.kind in (FaultKind.FULL, FaultKind.BUSY, FaultKind.BROKEN)

    @property
    def wording(self) -> tuple[int, str]:
        """What stays the same between two errors of one cause: all but their counts and ids."""
        words = [word for word in self.message[:400].split() if not any(map(str.isdigit, word))]
        return self.status, " ".join(words)

    def resembles(self, other: "Fault") -> bool:
        """Whether this error seems to have the cause of the other."""
        if self.status != other.status:
            return False
        # vLLM has other words for a prompt that just fills the context than for one far beyond it.
        if self.kind is FaultKind.OVERFLOW and _ABOUT_SIZE.search(other.message[:400]):
            return True
        return difflib.SequenceMatcher(None, self.wording[1].split(), other.wording[1].split()).ratio() > 0.7


def kind_of(error: ServerError) -> FaultKind:
    """Sorts an error that a server sent, as a status or inside a 200."""
    status = error.status
    if any(code in _OUT_OF_CREDIT for code in error.codes) or _NEEDS_A_FLAG.search(error.message[:200]):
        return FaultKind.REFUSED
    if status == 429:  # OpenAI has these words for a request that is over the rate limit all by itself
        return FaultKind.BROKEN if error.message.startswith("Request too large") else FaultKind.BUSY
    if names_an_overflow(error.message, error.codes):
        return FaultKind.FULL if status >= 500 else FaultKind.OVERFLOW
    if status in (503, 529, *GATEWAY_TIMEOUTS):
        return FaultKind.BUSY
    return FaultKind.BROKEN if status >= 500 or status in (408, 409, 499) else FaultKind.REFUSED


def retry_after(header: str) -> float | None:
    """The seconds that a Retry-After asks for, as a number or as a date."""
    try:
        seconds = float(header)
    except ValueError:
        from email.utils import parsedate_to_datetime  # every sidecar would pay for it

        try:
            seconds = parsedate_to_datetime(header).timestamp() - time.time()
        except (ValueError, OverflowError):
            return None
    return max(0.0, seconds) if math.isfinite(seconds) else None
