"""What a push does to the tasks that a dataset has already. Pure.

A push may update and drop the tasks that came from the folder that it pushes. Any other task is somebody
else's work, or an earlier shard's, and goes only with --overwrite.
"""

import hashlib
import os
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

import msgspec

from rollyard.tasks.datasets.index import Broken, Index, IndexedTask, index_of, rows_of
from rollyard.util.errors import RollyardError
from rollyard.util.text import listed

_NAMED = 20


class WouldLoseTasks(RollyardError):
    """The push would drop or replace tasks that it may not. The dataset is as it was."""


@dataclass(frozen=True)
class PushPolicy:
    """What a push may do to the tasks that are there."""

    folder_of: Callable[[str], Path] | None = None  # where the pusher keeps, or kept, the task of a name
    merge: bool = False  # keep those that the push lacks
    remove: Collection[str] = ()  # but not these
    overwrite: bool = False

    def origin(self, name: str) -> str | None:
        if self.folder_of is None:
            return None
        return hashlib.sha256(os.fsencode(self.folder_of(name))).hexdigest()[:16]


@dataclass(frozen=True)
class DatasetChange:
    """A dataset after a push, and the earlier digest of each task that went or has a new version."""

    index: Index
    replaced: dict[str, str]
    removed: dict[str, str]


def apply(earlier: Index, pushed: Iterable[IndexedTask | Broken], policy: PushPolicy) -> DatasetChange:
    """Raises WouldLoseTasks."""
    rows = {
        row.name: msgspec.structs.replace(row, origin=policy.origin(row.name))
        if isinstance(row, IndexedTask)
        else row
        for row in pushed
    }
    for old in rows_of(earlier) if policy.merge else []:
        stays = old.name not in rows or (isinstance(old, IndexedTask) and isinstance(rows[old.name], Broken))
        if stays and old.name not in policy.remove:
            rows[old.name] = old
    index = index_of(rows.values())
    digests = {task.name: task.digest for task in index.tasks}
    lost = [old for old in earlier.tasks if digests.get(old.name) != old.digest]
    protected = [old.name for old in lost if old.origin != policy.origin(old.name) or not digests]
    if protected and not policy.overwrite:
        raise WouldLoseTasks(_explain(protected, digests.keys(), policy))
    return DatasetChange(
        index,
        replaced={old.name: old.digest for old in lost if old.name in digests},
        removed={old.name: old.digest for old in lost if old.name not in digests},
    )


def _explain(protected: list[str], remaining: Collection[str], policy: PushPolicy) -> str:
    dropped = [name for name in protected if name not in remaining]
    replaced = [name for name in protected if name in remaining]
    effects = [
        f"{verb} {listed(names, _NAMED)}"
        for verb, names in (("drop", dropped), ("replace", replaced))
        if names
    ]
    why = "which did not come from this folder" if remaining else "and leave no task that can run"
    merge = ", --merge to keep them" if not (replaced or policy.merge) else ""
    return (
        f"the dataset is unchanged, because this would {' and '.join(effects)}, {why}: "
        f"pass --overwrite to go ahead{merge}, or choose another dataset"
    )
