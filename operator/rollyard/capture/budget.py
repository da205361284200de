"""What an attempt's calls have used, against the user's `limits` and the proxy's own."""

from typing import Any

from rollyard.capture import limits
from rollyard.dialects.values import Json
from rollyard.formats.capture import CaptureConfig, Usage
from rollyard.record.calls import Facts
from rollyard.record.writer import JournalWriter

_BYTES_A_TOKEN = 3  # on the low side, so that a limit binds early rather than late
_NOT_WRITTEN = frozenset(
    {"id", "call_id", "type", "role", "status", "finish_reason", "logprobs", "signature", "encrypted_content"}
)


class Budget:
    """Counts calls and tokens. A reply that reports no usage makes the totals unknown."""

    def __init__(self, capture: CaptureConfig, journal: JournalWriter) -> None:
        self.usage = Usage()
        self.calls_lost = 0  # to the server's faults, which limits.maxCalls leaves out
        self._capture = capture
        self._journal = journal
        self._written = 0  # output tokens, estimated where none were reported

    def charge(self, facts: Facts, reply: Json) -> None:
        usage, sent, written = self.usage, facts.input_tokens, facts.output_tokens
        usage.input_tokens = None if usage.input_tokens is None or sent is None else usage.input_tokens + sent
        usage.output_tokens = (
            None if usage.output_tokens is None or written is None else usage.output_tokens + written
        )
        usage.unmetered_calls += sent is None or written is None
        self._written += estimated_tokens(reply) if written is None else written

    def exceeded(self) -> str | None:
        """A sentence on the limit of the user's that leaves no room for another call, if one does."""
        calls, tokens = self._capture.max_calls, self._capture.max_total_output_tokens
        if calls is not None and self.usage.calls - self.calls_lost >= calls:
            return f"the agent reached limits.maxCalls ({calls:,}) and asked for more"
        if tokens is not None and self._written >= tokens:
            how = "" if self.usage.output_tokens else ", by an estimate where the server reported no usage,"
            return f"the agent reached limits.maxTotalOutputTokens ({tokens:,}){how} and asked for more"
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


def estimated_tokens(reply: Json) -> int:
    """Roughly how many tokens the model wrote in a reply of any dialect."""
    return 1 + _text_bytes([value for value in reply.values() if isinstance(value, list)]) // _BYTES_A_TOKEN


def _text_bytes(value: Any) -> int:
    if isinstance(value, dict):
        return sum(_text_bytes(entry) for name, entry in value.items() if name not in _NOT_WRITTEN)
    if isinstance(value, list):
        return sum(map(_text_bytes, value))
    return len(value.encode()) if isinstance(value, str) else 0
