"""The sidecar's credentials, which nothing that it writes may hold."""

import logging
import re
import ssl
import sys
from collections.abc import Mapping
from pathlib import Path

from rollyard.capture.access import ModelSecrets
from rollyard.formats import pod
from rollyard.formats.capture import ModelConfig
from rollyard.formats.outcomes import Outcome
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


async def read_model_secrets(folder: Path, model: ModelConfig | None) -> ModelSecrets:
    """What is mounted for the model, however an editor saved it."""
    if model is None:
        return ModelSecrets()

    async def line(name: str, what: str, field: str) -> str:
        return await read_credential(folder / name, what, field) if name in model.mounted else ""

    return ModelSecrets(
        key=await line(pod.MODEL_KEY_FILE, "key", "model.apiKeySecretRef"),
        headers={
            name: await line(pod.header_file(name), f"header {name}", "its secretKeyRef")
            for name in model.secret_headers
        },
        proxy_auth=await line(pod.PROXY_AUTH_FILE, "proxy password", "model.proxy.authSecretRef"),
        trust=await _trust(folder / pod.AUTHORITY_FILE) if pod.AUTHORITY_FILE in model.mounted else None,
    )


async def read_credential(path: Path, what: str, field: str) -> str:
    """One line that can go in a header. `what` and `field` name it in the error."""
    if (value := await _mounted_text(path)) is None:
        problem = "is not in its Secret"
    elif len(value.splitlines()) > 1:
        problem = "has several lines"
    elif odd := re.search("[^ -~]", value):
        problem = f"has U+{ord(odd[0]):04X}, which is not printable ASCII, at place {odd.end()}"
    elif len(value) > _LONGEST_KEY:
        problem = f"is longer than {_LONGEST_KEY:,} characters"
    else:
        return value
    message = f"the model's {what} {problem}: put it alone in the entry that {field} names"
    raise AttemptFailed(Outcome.SETUP_FAILED, message)


async def _trust(path: Path) -> ssl.SSLContext:
    context, text = ssl.create_default_context(), await _mounted_text(path) or ""
    try:
        # A bundle's comments may name an authority in any alphabet, and OpenSSL takes only ASCII.
        context.load_verify_locations(cadata=text.encode("ascii", "ignore").decode())
    except (ssl.SSLError, ValueError):
        message = "model.ca names no certificate: give it PEM, which starts with -----BEGIN CERTIFICATE-----"
        raise AttemptFailed(Outcome.SETUP_FAILED, message) from None
    return context


async def _mounted_text(path: Path) -> str | None:
    async def read() -> str:
        return decode_text(path.read_bytes(), "replace").strip()

    try:
        return await retry(
            read, when=lambda error: isinstance(error, FileNotFoundError), seconds=_KEY_TIMEOUT
        )
    except FileNotFoundError:
        return None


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
