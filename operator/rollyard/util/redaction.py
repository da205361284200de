"""Removes secrets from text that others wrote, such as a server's error that echoes the key."""

import json
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote

import msgspec

MARK = "[redacted]"
# Shorter keys, such as "x" or "EMPTY", are placeholders. Replacing them would corrupt ordinary text.
SHORTEST_SECRET = 8


class Redactor:
    def __init__(self, secrets: Iterable[str | None], shortest: int = SHORTEST_SECRET) -> None:
        stripped = [secret.strip() for secret in secrets if secret]
        forms = {form for secret in stripped if len(secret) >= shortest for form in _forms(secret)}
        self._texts = sorted(forms, key=len, reverse=True)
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
        return self._walk(value) if any(form in encoded for form in self._data) else value

    def _walk(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.text(name): self._walk(entry) for name, entry in value.items()}
        if isinstance(value, list):
            return [self._walk(entry) for entry in value]
        return self.text(value) if isinstance(value, str) else value


def _forms(secret: str) -> set[str]:
    """As it is, and as JSON encoders and URLs spell it."""
    escaped = json.dumps(secret)[1:-1]
    html_safe = escaped.replace("&", r"\u0026").replace("<", r"\u003c").replace(">", r"\u003e")
    return {secret, escaped, escaped.replace("/", r"\/"), html_safe, quote(secret, safe="", errors="replace")}
