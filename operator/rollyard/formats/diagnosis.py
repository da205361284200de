"""What `rollyard doctor` finds, on the user's machine and in a pod."""

from typing import Literal

from rollyard.formats.codec import Message

DIALECT_VARIABLE = "ROLLYARD_DOCTOR_DIALECT"


class Diagnosis(Message):
    """One check's result. A warning and a failure name their fix."""

    check: str
    state: Literal["ok", "warning", "failed", "skipped"]
    message: str
    fix: str | None = None


class PodDiagnoses(Message, kw_only=True):
    """The termination message of the doctor's container."""

    format_version: int = 1
    found: list[Diagnosis]
