"""The credentials in the sidecar's environment, which nothing that it writes may hold."""

import logging
import re
import sys
from collections.abc import Mapping

from rollyard.formats.pod import MODEL_KEY_VARIABLE
from rollyard.util.redaction import Redactor
from rollyard.util.text import printable

_STORE_VARIABLE = r"(AWS|AZURE|GOOGLE)_.*(KEY|SECRET|TOKEN)"  # not a key's id, which can be an ordinary word


def find_secrets(environment: Mapping[str, str]) -> list[str]:
    return [
        value.strip()
        for name, value in environment.items()
        if value.strip() and (name == MODEL_KEY_VARIABLE or re.fullmatch(_STORE_VARIABLE, name.upper()))
    ]


def clean(text: str, redactor: Redactor) -> str:
    """For words that may quote the sandbox, on their way to a log, the status or an Event."""
    return printable(redactor.text(text), keep="\n\t")


class _Formatter(logging.Formatter):
    def __init__(self, redactor: Redactor) -> None:
        super().__init__("%(asctime)s %(message)s", "%H:%M:%S")
        self._redactor = redactor

    def format(self, record: logging.LogRecord) -> str:
        return clean(super().format(record), self._redactor)


def log_without_secrets(redactor: Redactor) -> None:
    handler = logging.StreamHandler(sys.stdout)
    handler.setFormatter(_Formatter(redactor))
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.getLogger("rollyard").setLevel(logging.INFO)
