"""How a task's `${NAME}` is kept in its manifest, and filled when a pod runs.

A reference stands in a string between two NULs, which no variable or argument can hold. So any other text
stays as it is, whatever dollars it has, and a field that is added later needs no code here.

The operator settles every reference. One to a Secret becomes its bare name between NULs, which the sidecar
fills, so that its value is in no plan.
"""

import shlex
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar
from urllib.parse import quote, unquote

import msgspec

from rollyard.formats.codec import FormatError, Message
from rollyard.util.errors import RollyardError

T = TypeVar("T")

MARK = "\0"


class VariableUse(Message, kw_only=True, omit_defaults=True):
    """One `${NAME}`, and the text that it gives in each case. Those texts may hold references too."""

    name: str
    if_unset: str | None = None  # None: the variable is required
    if_empty: str | None = None  # None: as for any other value
    if_set: str | None = None  # None: the value
    drops: bool = False  # unset, it removes the entry of `env` whose whole value it is
    splits: bool = False  # as a whole argument, it gives as many arguments as it has words

    def __str__(self) -> str:
        """With no quote or space in it, so that a command that holds it can still be split into words."""
        return MARK + quote(msgspec.json.encode(self), safe="{}:,") + MARK


def secret(name: str) -> str:
    """What stands for a Secret's value in a plan."""
    return MARK + name + MARK


def whole(text: str) -> VariableUse | None:
    """The reference that is all of `text`, if there is one."""
    parts = text.split(MARK)
    return _decode(parts[1]) if len(parts) == 3 and not parts[0] and not parts[2] else None


def shown(text: str) -> str:
    """With each reference as `${NAME}`, for people."""
    return with_secrets(text, lambda encoded: f"${{{_decode(encoded).name}}}")


def uses(value: object, *, certain: bool = True) -> Iterator[tuple[VariableUse, bool]]:
    """Each reference in a format's strings, and whether it is read whatever the other variables are."""
    for text in _strings(msgspec.to_builtins(value)):
        for use in map(_decode, text.split(MARK)[1::2]):
            yield use, certain
            yield from uses([use.if_unset, use.if_empty, use.if_set], certain=False)


def secrets_in(value: object) -> set[str]:
    """The names of the Secrets' variables in a part of a plan."""
    return {name for text in _strings(msgspec.to_builtins(value)) for name in text.split(MARK)[1::2]}


def settle(value: T, values: Mapping[str, str]) -> T:
    """A format with every reference replaced. Raises RollyardError for a required one that has no value."""

    def walk(node: Any) -> Any:
        if isinstance(node, dict):
            return {key: walk(each) for key, each in node.items() if not is_dropped(each)}
        if isinstance(node, list):
            return [word for each in node for word in words(each)]
        return _settle_text(node, values) if isinstance(node, str) else node

    def is_dropped(node: Any) -> bool:
        use = whole(node) if isinstance(node, str) else None
        return bool(use and use.drops and use.name not in values)

    def words(node: Any) -> list[Any]:
        if not (isinstance(node, str) and (use := whole(node)) and use.splits):
            return [walk(node)]
        try:
            return shlex.split(walk(node))
        except ValueError as error:
            raise RollyardError(f"the variable {use.name} is split into arguments: {error}") from None

    return msgspec.convert(walk(msgspec.to_builtins(value)), type(value))


def with_secrets(text: str, value_of: Callable[[str], str], literal: Callable[[str], str] = str) -> str:
    """A string of a plan, with each Secret's value in its place, and `literal` applied to the rest."""
    parts = text.split(MARK)
    return "".join((value_of if number % 2 else literal)(part) for number, part in enumerate(parts))


def _settle_text(text: str, values: Mapping[str, str]) -> str:
    def value_of(encoded: str) -> str:
        use = _decode(encoded)
        if (value := values.get(use.name)) is None and use.if_unset is None:
            raise RollyardError(missing([use.name]))
        other = (
            use.if_unset if value is None else use.if_set if value or use.if_empty is None else use.if_empty
        )
        return value or "" if other is None else _settle_text(other, values)

    return with_secrets(text, value_of)


def missing(names: list[str]) -> str:
    """Says how to give required variables that have no value."""
    return (
        f"the task needs {', '.join(names)}: pass --secret {names[0]}=SECRET/KEY, or --env {names[0]}=VALUE "
        "for a value that is no secret; in a manifest, set `variables`"
    )


def _strings(node: Any) -> Iterator[str]:
    if isinstance(node, str) and MARK in node:
        yield node
    elif isinstance(node, dict | list | tuple):
        for each in node.values() if isinstance(node, dict) else node:
            yield from _strings(each)


def _decode(encoded: str) -> VariableUse:
    try:
        return msgspec.json.decode(unquote(encoded), type=VariableUse)
    except msgspec.DecodeError as error:
        raise FormatError(f"the task's manifest has a damaged variable ({error}): push it again") from error
