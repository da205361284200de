"""Builds and compares specs. Pure."""

import re
import secrets
from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import ValidationError

from rollyard.api.base import ApiModel, explain
from rollyard.kube.client import Object
from rollyard.util.errors import RollyardError

M = TypeVar("M", bound=ApiModel)

MUTABLE = ("parallelism", "suspend", "cancel", "retryRound")


class NameTaken(RollyardError):
    """A resource of that name exists, and is not the one that was asked for."""


def validated(model: type[M], value: M | Mapping[str, Any], what: str) -> M:
    try:
        return model.model_validate(value)
    except ValidationError as error:
        raise RollyardError(f"{what} is not valid: {explain(error)}") from error


def generated_name(hint: str) -> str:
    stem = re.sub(r"[^a-z0-9]+", "-", hint.lower()).strip("-")[:24].rstrip("-")
    return f"{stem or 'run'}-{secrets.token_hex(3)}"


def differences(existing: Object, wanted: Object) -> list[str]:
    """The paths of the immutable fields in which two specs differ. Both need their defaults filled in."""
    first, second = (
        {key: value for key, value in spec.items() if key not in MUTABLE} for spec in (existing, wanted)
    )
    return _paths(first, second, "spec")


def fresh_copy(spec: Object) -> Object:
    return {key: value for key, value in spec.items() if key not in ("suspend", "cancel", "retryRound")}


def _paths(first: object, second: object, path: str) -> list[str]:
    if first == second:
        return []
    if isinstance(first, dict) and isinstance(second, dict):
        keys = sorted({*first, *second})
        return [found for key in keys for found in _paths(first.get(key), second.get(key), f"{path}.{key}")]
    return [path]
