"""Removes secrets from text that others wrote, such as a server's error that echoes the key.

A key such as "EMPTY", "anything" or "12345678" is also ordinary text, which replacing it would corrupt. It is
removed only where a server's error presents it as a credential. That is the one way for it to come back,
since it is sent to nobody else.
"""

import json
import re
from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import quote

import msgspec

MARK = "[redacted]"

_SHORTEST_SECRET = 8
_WORD = re.compile(r"[A-Z]?[a-z]{1,20}|[A-Z]{1,20}|[0-9]{1,12}")
_UNPRONOUNCEABLE = re.compile(r"[b-df-hj-np-tv-xz]{6}|q[^u]|^[a-f]{12}", re.IGNORECASE)
_PLACEHOLDER = frozenset({"no", "not", "none", "dummy", "fake", "placeholder", "your", "unused", "studio"})
_NAMES_A_CREDENTIAL = re.compile(r"(key|token|bearer|secret|password|credentials?)\b.{0,30}\Z", re.I | re.S)


def is_ordinary(secret: str) -> bool:
    """Whether text could hold it by chance: it is short, a word, a small number or a stock placeholder."""
    words = re.split(r"[-_ ]", secret)
    if len(secret) < _SHORTEST_SECRET:
        return True
    if not all(_WORD.fullmatch(word) and not _UNPRONOUNCEABLE.search(word) for word in words):
        return False
    return len(words) == 1 or (len(secret) <= 24 and not _PLACEHOLDER.isdisjoint(map(str.lower, words)))


class Redactor:
    """Replaces each secret, in any of its usual spellings, with MARK."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._texts: list[str] = []
        self._data: list[bytes] = []
        self._words: list[re.Pattern[str]] = []
        for secret in secrets:
            self.add(secret)

    def add(self, secret: str) -> None:
        if not (secret := secret.strip()):
            return
        if is_ordinary(secret):
            self._words.append(re.compile(rf"(?<![\w-]){re.escape(secret)}(?![\w-])"))
        else:
            self._texts = sorted({*self._texts, *_forms(secret)}, key=len, reverse=True)
            self._data = [form.encode(errors="surrogateescape") for form in self._texts]

    def text(self, text: str) -> str:
        for form in self._texts:
            text = text.replace(form, MARK)
        return text

    def data(self, data: bytes) -> bytes:
        for form in self._data:
            data = data.replace(form, MARK.encode())
        return data

    def value(self, value: Any) -> Any:
        """Parsed JSON. The very same object comes back if it holds no secret."""
        if not self._data:
            return value
        encoded = msgspec.json.encode(value)
        return _walk(value, self.text, self.text) if any(form in encoded for form in self._data) else value

    def error(self, value: Any, *, about_the_key: bool) -> Any:
        """A server's error, as text or parsed JSON, without the ordinary keys that it quotes either."""

        def unquote(match: re.Match[str]) -> str:
            before = match.string[max(0, match.start() - 48) : match.start()]
            return MARK if about_the_key or _NAMES_A_CREDENTIAL.search(before) else match[0]

        def clean(text: str) -> str:
            text = self.text(text)
            for word in self._words:
                text = word.sub(unquote, text)
            return text

        return _walk(value, self.text, clean)


def _walk(value: Any, clean_name: Callable[[str], str], clean: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {clean_name(name): _walk(entry, clean_name, clean) for name, entry in value.items()}
    if isinstance(value, list):
        return [_walk(entry, clean_name, clean) for entry in value]
    return clean(value) if isinstance(value, str) else value


def _forms(secret: str) -> set[str]:
    """As it is, and as JSON encoders and URLs spell it."""
    escaped = json.dumps(secret)[1:-1]
    html_safe = escaped.replace("&", r"\u0026").replace("<", r"\u003c").replace(">", r"\u003e")
    return {secret, escaped, escaped.replace("/", r"\/"), html_safe, quote(secret, safe="", errors="replace")}
