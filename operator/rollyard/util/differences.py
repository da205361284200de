"""Where two nested mappings differ."""

from collections.abc import Iterator, Mapping
from typing import Any


def changed_paths(new: Mapping[str, Any], old: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    """Dotted paths without their values, since a message gets passed around and a spec may be private."""
    for key in sorted(new.keys() | old.keys()):
        if isinstance(new.get(key), dict) and isinstance(old.get(key), dict):
            yield from changed_paths(new[key], old[key], f"{prefix}{key}.")
        elif new.get(key) != old.get(key):
            yield prefix + key
