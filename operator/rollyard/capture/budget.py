"""What an attempt's calls have used, against the user's `limits` and the proxy's own."""

from decimal import Decimal
from typing import Any

from rollyard.capture import limits
from rollyard.dialects.base import Ending
from rollyard.dialects.request import Request
from rollyard.dialects.values import Json
from rollyard.formats.capture import CaptureConfig, Price, Usage
from rollyard.record.writer import JournalWriter

_BYTES_A_TOKEN = 3  # on the low side, so that a limit binds early rather than late
_NOT_WRITTEN = frozenset(
    {"id", "call_id", "type", "role", "status", "finish_reason", "logprobs", "signature", "encrypted_content"}
)


class Budget:
    """Counts calls, tokens and cost. A reply that reports no usage makes the totals unknown."""

    def __init__(self, capture: CaptureConfig, journal: JournalWriter) -> None:
        self.usage = Usage(cached_tokens=0, cost=0 if capture.price else None)
        self.calls_lost = 0  # to the server's faults, which limits.maxCalls leaves out
        self._capture = capture
        self._journal = journal
        # The limits go by these, which are estimates where no usage was reported.
        self._written = 0
        self._spent = Decimal(0)

    def charge(self, ending: Ending, request: Request, reply: Json) -> None:
        usage, sent, written = self.usage, ending.input_tokens, ending.output_tokens
        usage.input_tokens = _plus(usage.input_tokens, sent)
        usage.output_tokens = _plus(usage.output_tokens, written)
        usage.cached_tokens = _plus(usage.cached_tokens, sent and min(ending.cached_tokens, sent))
        usage.unmetered_calls += sent is None or written is None
        written = estimated_tokens(reply) if written is None else written
        self._written += written
        if price := self._capture.price:
            self._spent += _cost(price, ending, sent or request.size // _BYTES_A_TOKEN, written)
            usage.cost = None if usage.unmetered_calls else float(self._spent)

    def exceeded(self) -> str | None:
        """A sentence on the limit of the user's that leaves no room for another call, if one does."""
        calls, tokens = self._capture.max_calls, self._capture.max_total_output_tokens
        if calls is not None and self.usage.calls - self.calls_lost >= calls:
            return f"the agent reached limits.maxCalls ({calls:,}) and asked for more"
        if tokens is not None and self._written >= tokens:
            how = "" if self.usage.output_tokens else ", by an estimate where the server reported no usage,"
            return f"the agent reached limits.maxTotalOutputTokens ({tokens:,}){how} and asked for more"
        if (most := self._capture.max_cost) is not None and self._spent >= Decimal(str(most)):
            how = ", by an estimate where the server reported no usage," if self.usage.unmetered_calls else ""
            return f"the agent reached limits.maxCost ({most:,g}){how} and asked for more"
        return None

    def proxy_limit(self) -> str | None:
        """The proxy's own limit that leaves no room for another call, if one does."""
        journal = self._journal
        for used, limit, what in (
            (self.usage.calls, limits.CALLS, "calls"),
            (journal.size, limits.JOURNAL_BYTES, "bytes of journal"),
            (journal.parts, limits.DISTINCT_MESSAGES, "distinct messages"),
            (journal.messages, limits.MESSAGES_SENT, "messages over all its requests"),
        ):
            if used >= limit:
                return f"an attempt may have {limit:,} {what}"
        return None


def _plus(total: int | None, more: int | None) -> int | None:
    return None if total is None or more is None else total + more


def _cost(price: Price, ending: Ending, sent: int, written: int) -> Decimal:
    """In decimals, so that it equals what the prices give on paper."""
    cached = min(ending.cached_tokens, sent)
    stored = min(ending.cache_write_tokens, sent - cached)
    counts = sent - cached - stored, cached, stored, written
    rates = price.input, price.cached_input, price.cache_write, price.output
    return sum(count * Decimal(str(rate)) for count, rate in zip(counts, rates, strict=True)) / Decimal(10**6)


def estimated_tokens(reply: Json) -> int:
    """Roughly how many tokens the model wrote in a reply of any dialect."""
    return 1 + _text_bytes([value for value in reply.values() if isinstance(value, list)]) // _BYTES_A_TOKEN


def _text_bytes(value: Any) -> int:
    if isinstance(value, dict):
        return sum(_text_bytes(entry) for name, entry in value.items() if name not in _NOT_WRITTEN)
    if isinstance(value, list):
        return sum(map(_text_bytes, value))
    return len(value.encode()) if isinstance(value, str) else 0
