"""Changes to a task's files that leave every other byte as its author wrote it."""

import copy
import io
import re
import tomllib
from collections.abc import Callable, Collection, Sequence
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from rollyard.tasks import text
from rollyard.tasks.errors import TaskError
from rollyard.tasks.harbor import config


def set_key(data: bytes, table: str, key: str, value: str | None) -> bytes:
    """In task.toml. None removes the key."""
    return _edit(data, table, lambda _: {key: value})


def add_verifier_environment(data: bytes) -> bytes:
    """Without the table a verifier has the agent's settings, so the new one starts as their copy."""
    return _edit(data, "verifier.environment", lambda whole: copy.deepcopy(whole.get("environment", {})))


def _edit(data: bytes, table: str, changes: Callable[[dict[str, Any]], dict[str, Any]]) -> bytes:
    source = text.decode(data, config.FILE)
    endings = set(re.findall(r"\r\n?|\n", source))
    ending = endings.pop() if len(endings) == 1 else "\n"  # mixed ones pass through as they are
    source = source.replace(ending, "\n")
    try:
        expected, document = tomllib.loads(source), tomlkit.parse(source)
        for key, value in changes(expected).items():
            _set(expected, table, key, value)
            _set(document, table, key, value)
        edited = document.as_string()
        if _comparable(tomllib.loads(edited)) != _comparable(expected):
            raise ValueError("the edit would change other keys")
    except (TOMLKitError, ValueError) as error:
        raise TaskError(f"cannot edit {config.FILE} ({error}): write [{table}] as a plain table") from error
    return text.encode_like(edited.replace("\n", ending), data)


def edit_lines(
    data: bytes, name: str, *, drop: Collection[int] = (), add: Sequence[str] = (), at: int = -1
) -> bytes:
    """Lines count from 0, and the new ones go at the end unless `at` says otherwise."""
    lines = io.StringIO(text.decode(data, name), newline="").readlines()
    ending = "\r\n" if lines and lines[0].endswith("\r\n") else "\n"
    kept = [line for number, line in enumerate(lines) if number not in drop]
    if add and at < 0 and kept and not kept[-1].endswith(("\n", "\r")):
        kept[-1] += ending
    place = len(kept) if at < 0 else at
    kept[place:place] = [line + ending for line in add]
    return text.encode_like("".join(kept), data)


def _set(document: Any, table: str, key: str, value: object) -> None:
    for part in table.split("."):
        if part not in document:
            document[part] = {}
        document = document[part]
    if value is None:
        document.pop(key, None)
    else:
        document[key] = value


def _comparable(value: Any) -> Any:
    """An emptied table may vanish with its last dotted key, and nan differs from itself."""
    if isinstance(value, dict):
        return {key: inner for key, each in value.items() if (inner := _comparable(each)) != {}}
    return repr(value)
