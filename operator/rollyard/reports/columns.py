"""A result's fields as columns. Rows, Parquet's schema, the CSV, the page and `show` all start from here.

So a field that is added to `formats.result.Result` appears in each of them, unless it is listed as omitted.
"""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import inspect

from rollyard.formats import codec
from rollyard.formats.result import Result
from rollyard.reports.explain import explanation

_RENAMED = {"name": "rollout", "uid": "rollout_uid"}
# These are bulky, or say nothing of the ending. Whoever shows one of them lays it out by hand.
_OMITTED = {
    *("format_version", "namespace", "phase", "attempts", "start_time", "completion_time", "timings"),
    *("usage", "samples", "masked_tokens", "metadata", "provenance"),
}
_LAID_OUT = {
    *("rollout", "rollout_uid", "agent", "task", "outcome", "cause", "message", "reward", "rewards", "score"),
    *("doubt", "tampering", "explanation", "warnings", "attempt", "artifacts", "steps"),
}


def field_types(struct: type) -> dict[str, inspect.Type]:
    """The type of each field of a Struct, by the field's Python name."""
    info = inspect.type_info(struct)
    assert isinstance(info, inspect.StructType)
    return {field.name: _without_none(field.type) for field in info.fields}


def _without_none(kind: inspect.Type) -> inspect.Type:
    options = kind.types if isinstance(kind, inspect.UnionType) else (kind,)
    return next(option for option in options if not isinstance(option, inspect.NoneType))


_FIELDS = {name: kind for name, kind in field_types(Result).items() if name not in _OMITTED}
RESULT_COLUMNS = {_RENAMED.get(name, name): kind for name, kind in _FIELDS.items()} | {
    "explanation": inspect.StrType()
}
# A Struct's fields are spread over columns of their own, as in doubt_reason.
_FLAT = {
    f"{column}_{part}" if part else column: (column, part)
    for column, kind in RESULT_COLUMNS.items()
    for part in (field_types(kind.cls) if isinstance(kind, inspect.StructType) else [""])
}
FLAT_COLUMNS = list(_FLAT)


def plain_value(value: Any) -> Any:
    """Structs become dicts with snake_case keys, as a row's own are."""
    if isinstance(value, msgspec.Struct):
        return {name: plain_value(each) for name, each in msgspec.structs.asdict(value).items()}
    holds_structs = isinstance(value, list) and value and isinstance(value[0], msgspec.Struct)
    return list(map(plain_value, value)) if holds_structs else value


def result_columns(result: Result) -> dict[str, Any]:
    """A value for each of RESULT_COLUMNS."""
    values = {_RENAMED.get(name, name): plain_value(getattr(result, name)) for name in _FIELDS}
    return values | {"explanation": explanation(result)}


def flat_columns(result: Result) -> dict[str, Any]:
    """A number, a text or None for each of FLAT_COLUMNS."""
    values = result_columns(result)
    return {
        name: _cell((values[column] or {}).get(part) if part else values[column])
        for name, (column, part) in _FLAT.items()
    }


def other_facts(result: Result) -> Iterator[tuple[str, str]]:
    """A label and a text for each filled column that `show` and the page have no other place for."""
    for name, value in flat_columns(result).items():
        repeats = name == "agent_outcome" and value == result.outcome
        if value and not repeats and _FLAT[name][0] not in _LAID_OUT:
            yield name.replace("_", " "), "yes" if value is True else str(value)


def _cell(value: object) -> object:
    if isinstance(value, list | dict):
        return codec.encode(value).decode() if value else None
    return value
