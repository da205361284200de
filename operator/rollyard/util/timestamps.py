"""Kubernetes timestamps, as seconds since the epoch and back."""

from datetime import UTC, datetime


def timestamp(seconds: float) -> str:
    """RFC 3339, in UTC and whole seconds."""
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def seconds(text: str | None) -> float | None:
    """Since the epoch, or None for no timestamp."""
    return datetime.fromisoformat(text).timestamp() if text else None
