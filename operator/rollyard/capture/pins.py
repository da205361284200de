"""Freezes volatile parts of the system prompt, so that a session's prefix stays the same."""

import re
from collections.abc import Sequence
from typing import Any

from rollyard.dialects.base import Dialect
from rollyard.dialects.request import Part, Request
from rollyard.dialects.values import parse
from rollyard.formats.capture import Pin
from rollyard.record.calls import Rewrite
from rollyard.record.writer import Exchange

_MOST_PROMPT_BYTES = 1 << 20
_MOST_FROZEN = 4096  # values, over all sessions
_LONGEST_VALUE = 4096


class Pins:
    """An attempt's pins, and the values that each session has frozen."""

    def __init__(self, pins: Sequence[Pin]) -> None:
        self._pins = [(pin, re.compile(pin.pattern, re.MULTILINE)) for pin in pins]
        self._frozen: dict[tuple[str | None, str, int], str] = {}
        self._matched: set[str] = set()

    @property
    def unmatched(self) -> list[Pin]:
        """The required pins that have matched nothing so far."""
        return [pin for pin, _ in self._pins if pin.required and pin.name not in self._matched]

    def thaw(self) -> None:
        """Forgets the frozen values, for an agent that starts afresh."""
        self._frozen.clear()

    def apply(self, dialect: Dialect, exchange: Exchange) -> None:
        """Gives the exchange its pinned request, and notes in it each rewrite."""
        if not self._pins:
            return
        counts: dict[str, int] = {}
        sent = exchange.request
        request = exchange.pinned = Request(dict(sent.fields), sent.history and list(sent.history))
        for name in dialect.system_fields:
            if name in request.fields and (part := self._part(request.fields[name], exchange, counts)):
                request.fields[name] = part
        history = request.history or []
        for index in range(dialect.system_messages(request)):
            history[index] = self._part(history[index], exchange, counts) or history[index]

    def _part(self, part: Part, exchange: Exchange, counts: dict[str, int]) -> Part | None:
        def rewrite(value: Any) -> Any:
            if isinstance(value, str):
                return self._text(value, exchange.rewrites, exchange.facts.session, counts)
            if isinstance(value, list):
                return [rewrite(block) for block in value]
            if isinstance(value, dict):
                return value | {key: rewrite(value[key]) for key in ("content", "text") if key in value}
            return value

        before = len(exchange.rewrites)
        rewritten = rewrite(parse(part.data)) if len(part.data) <= _MOST_PROMPT_BYTES else None
        return Part.of(rewritten) if len(exchange.rewrites) > before else None

    def _text(self, text: str, rewrites: list[Rewrite], session: str | None, counts: dict[str, int]) -> str:
        for pin, pattern in self._pins:

            def freeze(match: re.Match[str], name: str = pin.name) -> str:
                """A pattern that matches in several places keeps each place's own first value."""
                found = match[0]
                self._matched.add(name)
                counts[name] = counts.get(name, 0) + 1
                key = (session, name, counts[name])
                if len(self._frozen) < _MOST_FROZEN and len(found) <= _LONGEST_VALUE:
                    self._frozen.setdefault(key, found)
                frozen = self._frozen.get(key, found)
                if frozen != found:
                    rewrites.append(Rewrite(pin=name, found=found, frozen=frozen))
                return frozen

            text = pattern.sub(freeze, text)
        return text
