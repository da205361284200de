"""Builds specs. Pure."""

import re
import secrets
from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import ValidationError

from rollyard.api.base import ApiModel, explain
from rollyard.kube.client import Object
from rollyard.util.errors import RollyardError

M = TypeVar("M", bound=ApiModel)


class NameTaken(RollyardError):
    """A resource of that name exists, and is not the one that was asked for."""


def validated(model: type[M], value: M | Mapping[str, Any], what: str) -> M:
    """`what` names the value in the error."""
    try:
        return model.model_validate(value)
    except ValidationError as error:
        raise RollyardError(f"{what} is not valid: {explain(error)}") from error


def valid_name(text: str, length: int) -> str:
    """What of the text a resource's name can hold, which may be nothing."""
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")[:length].rstrip("-")


def generated_name(hint: str) -> str:
    """A valid name that recalls the hint, with a random end."""
    return f"{valid_name(hint, 24) or 'run'}-{secrets.token_hex(3)}"


def fresh_copy(spec: Object) -> Object:
    """A Benchmark's spec without what was done to that one run."""
    steering = ("suspend", "cancel", "retryRound", "redrawRound")
    return {key: value for key, value in spec.items() if key not in steering}
