"""What the resources share. A field's docstring is its `kubectl explain` text."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError, WithJsonSchema
from pydantic.alias_generators import to_camel

from rollyard.api.names import GROUP
from rollyard.util import durations


class ApiModel(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        extra="forbid",
        use_attribute_docstrings=True,
        defer_build=True,
    )

    def dump(self) -> dict[str, Any]:
        """As it is written in a manifest."""
        return self.model_dump(mode="json", exclude_none=True)


class StatusModel(ApiModel):
    """A later operator may add status fields, and an earlier client must still read them."""

    model_config = ConfigDict(extra="ignore")


def rule(expression: str, message: str, field: str | None = None) -> dict[str, Any]:
    """One CEL rule, reported at `field`."""
    return {"rule": expression, "message": message} | ({"fieldPath": f".{field}"} if field else {})


def cel(*rules: dict[str, Any]) -> dict[str, Any]:
    """Schema additions for rules that the API server enforces."""
    return {"x-kubernetes-validations": list(rules)}


def one_of(*fields: str) -> dict[str, Any]:
    """The rule that exactly one of the fields is set."""
    count = " + ".join(f"(has(self.{field}) ? 1 : 0)" for field in fields)
    return rule(f"{count} == 1", f"set exactly one of {' and '.join(fields)}")


def immutable(*fields: str) -> list[dict[str, Any]]:
    """The rules that none of the fields changes."""
    return [
        rule(
            f"has(self.{field}) == has(oldSelf.{field})"
            f" && (!has(self.{field}) || self.{field} == oldSelf.{field})",
            f"{field} is immutable: apply it under a new name",
            field,
        )
        for field in fields
    ]


CANCEL_IS_FINAL = rule(
    "!has(oldSelf.cancel) || !oldSelf.cancel || (has(self.cancel) && self.cancel)",
    "cancel cannot be taken back: apply it under a new name",
    "cancel",
)


def explain(error: ValidationError) -> str:
    """One line that names each field at fault."""
    return "; ".join(
        f"{'.'.join(map(str, fault['loc'])) or 'spec'}: {fault['msg'].removeprefix('Value error, ')}"
        for fault in error.errors()[:5]
    )


_DNS_NAME = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$"

Name = Annotated[str, StringConstraints(max_length=253, pattern=_DNS_NAME)]
Image = Annotated[str, StringConstraints(min_length=1, max_length=512, pattern=r"^\S+$")]
Uri = Annotated[str, StringConstraints(max_length=1024, pattern=r"^(s3|gs|az)://[^/]+(/.*)?$")]
Duration = Annotated[str, StringConstraints(max_length=32, pattern=durations.PATTERN)]
Quantity = Annotated[
    int | str,
    WithJsonSchema(
        {
            "x-kubernetes-int-or-string": True,
            "pattern": r"^[0-9]+(\.[0-9]+)?([KMGTPE]i|[numkMGTPE]|[eE][0-9]+)?$",
        }
    ),
]
OwnKeys = Annotated[
    dict[str, str],
    Field(
        max_length=64,
        json_schema_extra=cel(
            rule(f"self.all(key, !key.startsWith('{GROUP}/'))", f"keys under {GROUP}/ belong to the operator")
        ),
    ),
]


class Reference(ApiModel):
    name: Name
    """The object's name, in the same namespace."""


class Condition(StatusModel):
    type: str
    """Ready, Reconciling or Stalled."""
    status: Literal["True", "False", "Unknown"]
    """Whether the condition holds."""
    reason: str
    """One word for why."""
    message: str = ""
    """A sentence for why."""
    last_transition_time: str
    """When `status` last changed."""
    observed_generation: int | None = None
    """The generation of the spec that this describes."""


Conditions = Annotated[
    list[Condition],
    Field(json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]}),
]
