"""What `tasks list` says of a task."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Any

from rollyard.formats.codec import Message
from rollyard.tasks import folders
from rollyard.tasks.datasets import index
from rollyard.tasks.datasets.index import Broken, IndexedTask
from rollyard.tasks.errors import TaskError
from rollyard.tasks.folders import Folder


class Readiness(StrEnum):
    READY = "Ready"
    NEEDS_IMAGE = "NeedsImage"
    UNSUPPORTED = "Unsupported"
    BROKEN = "Broken"


class ListedTask(Message, kw_only=True):
    name: str
    status: Readiness
    reason: str | None = None
    unsupported: list[str] = []
    warnings: list[str] = []
    digest: str | None = None
    image: str | None = None
    environment_digest: str | None = None
    verifier_image: str | None = None
    verifier_environment_digest: str | None = None
    unbuilt_services: list[str] = []
    needs: list[str] = []
    optional_variables: list[str] = []
    separate: bool = False
    has_solution: bool = False
    metadata: dict[str, Any] = {}


def describe(folder: Folder, variables: Mapping[str, str]) -> ListedTask:
    try:
        task = folders.read(folder, variables)
    except TaskError as error:
        return listed(index.broken_of(folder.name, error), [])
    return listed(index.entry_of(task.manifest), task.warnings)


def listed(row: IndexedTask | Broken, warnings: list[str]) -> ListedTask:
    if isinstance(row, Broken):
        status = Readiness.UNSUPPORTED if row.unsupported else Readiness.BROKEN
    else:
        status = Readiness.NEEDS_IMAGE if row.lacks_image else Readiness.READY
    return ListedTask(
        status=status,
        warnings=warnings,
        **{key: getattr(row, key) for key in row.__struct_fields__ if key != "origin"},
    )
