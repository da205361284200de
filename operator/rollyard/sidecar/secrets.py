"""The sidecar's credentials, which nothing that it writes may hold."""

import logging
import re
import sys
from collections.abc import Mapping
from pathlib import Path

from rollyard.formats.outcomes import Outcome
from rollyard.formats.pod import MODEL_KEY_FILE
from rollyard.sidecar.errors import AttemptFailed
from rollyard.util.redaction import Redactor
from rollyard.util.retry import retry
from rollyard.util.text import decode_text, printable

_STORE_VARIABLE = r"(AWS|AZURE|GOOGLE)_.*(KEY|SECRET|TOKEN)"  # not a key's id, which can be an ordinary word
_KEY_TIMEOUT = 90  # the kubelet fills the volume of a Secret that came late at its next sync
_LONGEST_KEY = 8 << 10  # servers take no longer header


def find_secrets(environment: Mapping[str, str]) -> list[str]:
    """The store's credentials."""
    return [value for name, value in environment.items() if re.fullmatch(_STORE_VARIABLE, name.upper())]


async def read_model_key(folder: Path) -> str | None:
    """The key in a mounted Secret, however an editor saved it. None if there is no such mount."""

    async def read() -> str:
        return decode_text((folder / MODEL_KEY_FILE).read_bytes(), "replace").strip()

    if not folder.is_dir():
        return None
    try:
        key = await retry(read, when=lambda error: isinstance(error, FileNotFoundError), seconds=_KEY_TIMEOUT)
    except FileNotFoundError:
        problem = "is not in its Secret"
    else:
        odd = re.search("[^ -~]", key)
        if len(key.splitlines()) > 1:
            problem = "has several lines"
        elif odd:
            problem = f"has U+{ord(odd[0]):04X}, which is not printable ASCII, at place {odd.end()}"
        elif len(key) > _LONGEST_KEY:
            problem = f"is longer than {_LONGEST_KEY:,} characters"
        else:
            return key or None
    message = f"the model's key {problem}: put the key alone in the entry that model.apiKeySecretRef names"
    raise AttemptFailed(Outcome.SETUP_FAILED, message)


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
