"""JSON for every stored format: camelCase keys, a version, and unknown keys ignored."""

import functools
from typing import Any, TypeVar, cast

import msgspec

from rollyard.util.errors import RollyardError

T = TypeVar("T")


class Message(msgspec.Struct, rename="camel"):
    """Base of the formats. Subclasses repeat `kw_only=True`, which msgspec does not inherit."""


class FormatError(RollyardError):
    """A stored file is damaged, or was written by a later release."""


class _Versioned(Message):
    format_version: int = 1


def encode(value: object, *, pretty: bool = False) -> bytes:
    """One JSON document, indented if it is `pretty`."""
    data = msgspec.json.encode(value)
    return msgspec.json.format(data) + b"\n" if pretty else data


@functools.cache
def _version_of(kind: Any) -> int:
    fields = msgspec.structs.fields(kind) if hasattr(kind, "__struct_fields__") else ()
    return next((int(field.default) for field in fields if field.name == "format_version"), 1)


def decode(data: bytes | str, kind: type[T], source: str) -> T:
    """Reads one JSON object. `source` names the file in the error.

    A format's version is the default of its own `format_version`. One that has been raised has a static
    method `upgrade`, which takes an older file's JSON and returns today's.
    """
    current = _version_of(cast(Any, kind))
    try:
        version = msgspec.json.decode(data, type=_Versioned).format_version
        if version > current:
            raise FormatError(
                f"{source} has format version {version} and this release reads up to {current}: "
                "upgrade rollyard"
            )
        if version < current and (upgrade := getattr(kind, "upgrade", None)):
            return msgspec.convert(upgrade(msgspec.json.decode(data)), kind)
        return msgspec.json.decode(data, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise FormatError(f"{source} is not a valid {kind.__name__}: {error}") from error
