"""What a push does to the tasks that a dataset has already.

A push may update and drop the tasks that came from the folder that it pushes. Any other task is somebody
else's work, or an earlier shard's, and goes only with --overwrite.
"""

import hashlib
import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from rollyard.tasks.datasets.index import Broken, Index, IndexedTask, index_of
from rollyard.util.disk_map import DiskMap
from rollyard.util.errors import RollyardError
from rollyard.util.text import listed

Rows = Mapping[str, IndexedTask | Broken]  # by name, in order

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

    rows: Rows
    replaced: dict[str, str]
    removed: dict[str, str]

    @property
    def index(self) -> Index:
        """All the rows, in memory."""
        return index_of(self.rows.values())


def apply(earlier: Rows, pushed: Rows, policy: PushPolicy) -> DatasetChange:
    """Raises WouldLoseTasks."""
    rows: DiskMap[IndexedTask | Broken] = DiskMap(
        (name, replace(row, origin=policy.origin(name)) if isinstance(row, IndexedTask) else row)
        for name, row in pushed.items()
    )
    change, protected = DatasetChange(rows, {}, {}), []
    for name, old in earlier.items():
        new = rows.get(name)
        stays = new is None or (isinstance(old, IndexedTask) and isinstance(new, Broken))
        if stays and policy.merge and name not in policy.remove:
            rows[name] = old
        elif isinstance(old, IndexedTask) and not (isinstance(new, IndexedTask) and new.digest == old.digest):
            (change.replaced if isinstance(new, IndexedTask) else change.removed)[name] = old.digest
            protected += [name] * (old.origin != policy.origin(name))
    any_runs = any(isinstance(row, IndexedTask) for row in rows.values())
    protected = protected if any_runs else list(change.removed)
    if protected and not policy.overwrite:
        raise WouldLoseTasks(_explain(protected, change, policy, any_runs=any_runs))
    return change


def _explain(protected: list[str], change: DatasetChange, policy: PushPolicy, *, any_runs: bool) -> str:
    dropped = [name for name in protected if name in change.removed]
    replaced = [name for name in protected if name in change.replaced]
    effects = [
        f"{verb} {listed(names, _NAMED)}"
        for verb, names in (("drop", dropped), ("replace", replaced))
        if names
    ]
    why = "which did not come from this folder" if any_runs else "and leave no task that can run"
    merge = ", --merge to keep them" if not (replaced or policy.merge) else ""
    return (
        f"the dataset is unchanged, because this would {' and '.join(effects)}, {why}: "
        f"pass --overwrite to go ahead{merge}, or choose another dataset"
    )
