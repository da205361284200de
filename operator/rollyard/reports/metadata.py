"""Groups tasks by a key of their `[metadata]` table."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from rollyard.formats.benchmark import PlannedTask
from rollyard.util.errors import RollyardError
from rollyard.util.text import listed

_PREFIX = "metadata."


def labels(metadata: Mapping[str, Any], by: str) -> list[str]:
    """A list, such as `tags`, gives a label for each element. A dotted key may also be a path."""
    key = by.removeprefix(_PREFIX)
    value: Any = metadata
    for part in [key] if key in metadata else key.split("."):
        value = value.get(part) if isinstance(value, Mapping) else None
    values = [] if value is None else value if isinstance(value, list) else [value]
    return list(dict.fromkeys(each if isinstance(each, str) else json.dumps(each) for each in values))


def group_tasks(tasks: Sequence[PlannedTask], by: str) -> dict[str | None, list[int]]:
    """Each label's task indices, in the order of the labels, with the unlabelled tasks last."""
    groups: dict[str | None, list[int]] = {}
    for index, task in enumerate(tasks):
        found: Sequence[str | None] = labels(task.metadata, by) or [None]
        for label in found:
            groups.setdefault(label, []).append(index)
    if list(groups) == [None]:
        known = sorted({_PREFIX + key for task in tasks for key in task.metadata})
        advice = f"choose from {listed(known, 20)}" if known else "these tasks have no [metadata] table"
        raise RollyardError(f"no task has a value for {_PREFIX}{by.removeprefix(_PREFIX)}: {advice}")
    return {label: groups[label] for label in sorted(groups, key=_order)}


def _order(label: str | None) -> tuple[int, int, str]:
    """Whole numbers sort by value, so that level 10 follows level 9."""
    if label is None:
        return 2, 0, ""
    return (0, len(label), label) if label.isdecimal() else (1, 0, label)
