"""A task as it is checked: once with each of its candidate solutions."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rollyard.curate.candidates import CANDIDATES, candidates
from rollyard.curate.check.verdicts import TaskFinding, TaskVerdict
from rollyard.tasks import contents, folders
from rollyard.tasks import tree as trees
from rollyard.tasks.datasets import index, selection
from rollyard.tasks.errors import TaskError
from rollyard.tasks.folders import Folder
from rollyard.tasks.task import Task, assemble

_MAX_SOLUTION_BYTES = 64 << 20


@dataclass(frozen=True)
class Variant:
    """A task with one of its solutions."""

    solution: str  # the file of the task's folder that serves as solution/solve.sh
    task: Task


@dataclass(frozen=True)
class CheckedTask:
    """A task as it was read, before any rollout."""

    name: str
    path: Path
    metadata: dict[str, Any]
    variants: list[Variant] = field(default_factory=list)
    finding: TaskFinding | None = None  # set if no pod is needed to tell
    can_run: bool = False  # with or without a solution


def prepare(folder: Folder, variables: Mapping[str, str], builds: bool = False) -> CheckedTask:
    """Reads a task. One that cannot be checked gets its verdict here. With `builds`, it needs no image."""
    try:
        with folders.file_errors():
            variants = _variants(folder, variables)
            usable = [variant for variant in variants if _has_solution(variant.task)]
    except TaskError as error:
        metadata = {}
        with contextlib.suppress(TaskError):
            metadata = folders.read_settings(folder.path).metadata
        return CheckedTask(
            folder.name,
            folder.path,
            metadata,
            finding=TaskFinding(TaskVerdict.UNGRADED, f"it cannot run: {error}"),
        )
    manifest = variants[0].task.manifest
    finding, has_image = None, builds or not index.entry_of(manifest).lacks_image
    if not usable:
        finding = TaskFinding(
            TaskVerdict.NO_SOLUTION,
            f"{contents.SOLVE} is missing or empty{' in a step' * bool(manifest.steps)}",
        )
    elif not has_image:
        finding = TaskFinding(TaskVerdict.UNGRADED, "it has no image: make one with `rollyard tasks build`")
    return CheckedTask(
        folder.name, folder.path, manifest.metadata, [] if finding else usable, finding, has_image
    )


def _variants(folder: Folder, variables: Mapping[str, str]) -> list[Variant]:
    """solution/solve.sh first, and no solution twice. The other candidates stay out of each bundle."""
    paths = [path.relative_to(folder.path).as_posix() for path in candidates(folder.path)]
    whole = folders.read(folder, variables)
    if not paths or whole.manifest.steps:
        return [Variant(contents.SOLVE, whole)]
    files = trees.scan(folder.path)
    rest = {path: entry for path, entry in files.items() if not f"{path}/".startswith(f"{CANDIDATES}/")}
    scripts: dict[bytes, str] = {}
    for path in (contents.SOLVE, *paths):
        if script := trees.read(files, path, _MAX_SOLUTION_BYTES):
            scripts.setdefault(script, path)
    return [
        Variant(path, assemble(folder.name, rest | {contents.SOLVE: trees.file(script, 0o755)}, variables))
        for script, path in scripts.items()
    ] or [Variant(contents.SOLVE, whole)]


def _has_solution(task: Task) -> bool:
    """Blank is empty, as it is for `tasks solve`."""
    paths = [f"{step.folder}/{contents.SOLVE}" for step in task.manifest.steps] or [contents.SOLVE]
    return all(_is_script(trees.find(task.bundle, path)) for path in paths)


def _is_script(entry: trees.TreeEntry | None) -> bool:
    if entry is None or entry.kind != "file":
        return False
    with entry.open() as script:
        return any(line.strip() for line in script)


def prepare_all(
    chosen: Iterable[Folder], limit: int | None, variables: Mapping[str, str], builds: bool = False
) -> Iterator[CheckedTask]:
    """The same tasks as `run` would take with this limit."""
    return selection.up_to_limit(
        (prepare(folder, variables, builds) for folder in chosen), limit, lambda task: task.can_run
    )
