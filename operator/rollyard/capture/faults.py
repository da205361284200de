"""What a model server's error means: to wait, to give up, or to tell the agent."""

import enum
import math
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime

from rollyard.capture.overflow import is_overflow
from rollyard.dialects import errors

# A gateway gave up on a slow reply (524 is Cloudflare's word). A probe is too short to meet that limit, so
# its answer would put the blame on whichever agent thinks longest.
GATEWAY_TIMEOUTS = (504, 524)


class FaultKind(enum.Enum):
    OVERFLOW = enum.auto()
    REQUEST = enum.auto()  # this request is at fault
    BUSY = enum.auto()  # the server is down, full or too slow for its gateway: never the request's fault
    BROKEN = enum.auto()  # the server failed, perhaps only on this request
    REFUSED = enum.auto()  # the key, the model or the route, perhaps only for this request
    NO_TOKENS = enum.auto()


class Fault(Exception):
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

    def describe(self) -> str:
        return " ".join(self.message.split())[:500]


def read_error(status: int | None, body: bytes, headers: Mapping[str, str] | None = None) -> Fault:
    """`status` is None for an error inside a reply that began with 200."""
    error = errors.read_error(body, status)
    kind = _kind(error.status, error.message, error.codes)
    return Fault(kind, error.message, error.status, error.body, _retry_after(headers or {}))


def names_a_server_flag(message: str) -> bool:
    """As when tools need vLLM's --enable-auto-tool-choice or llama.cpp's --jinja."""
    return re.search(r"requires? --[a-z]", message[:200]) is not None


def _kind(status: int, message: str, codes: tuple[str, str]) -> FaultKind:
    if is_overflow(status, message, codes):
        return FaultKind.OVERFLOW
    if status in (401, 402, 403, 404, 405, 407) or status < 400 or "insufficient_quota" in codes:
        return FaultKind.REFUSED
    if status == 429 and message.startswith("Request too large"):  # for the rate limit: waiting cannot help
        return FaultKind.REQUEST
    if names_a_server_flag(message):
        return FaultKind.REQUEST
    if status in (429, 503, 529, *GATEWAY_TIMEOUTS):
        return FaultKind.BUSY
    return FaultKind.BROKEN if status >= 500 or status in (408, 409) else FaultKind.REQUEST


def _retry_after(headers: Mapping[str, str]) -> float | None:
    value = headers.get("Retry-After", "")
    try:
        seconds = float(value)
    except ValueError:
        try:
            seconds = parsedate_to_datetime(value).timestamp() - time.time()
        except (ValueError, OverflowError):
            return None
    return max(0.0, seconds) if math.isfinite(seconds) else None
