"""Where solutions go. Each change is one rename, so the folders themselves say what a killed run had done."""

import json
import os
from pathlib import Path

from rollyard.curate.candidates import CANDIDATES, SOLUTION, candidates
from rollyard.curate.files import REPLACED, backup_folder, remove, write_file
from rollyard.tasks import contents, folders, tree
from rollyard.tasks.errors import TaskError
from rollyard.util.errors import RollyardError

_REPLACED = ".rollyard-solve-replaced"


def check_apart(source: Path, out: Path) -> None:
    """Refuses an --out that would write into the source."""
    inner, outer = source.resolve(), out.resolve()
    if inner.is_relative_to(outer) or outer.is_relative_to(inner):
        raise RollyardError(f"--out {out} overlaps {source}: choose a folder beside it, or use --in-place")
    if out.exists() and not out.is_dir():
        raise RollyardError(f"--out {out} is not a folder")


def copy_task(source: Path, target: Path, warnings: list[str]) -> None:
    """Copies a task. An earlier run's copy stays as it is, since it holds that run's solutions."""
    if target.resolve() == source.resolve():
        raise TaskError(f"{target} is a link to the source: remove it, or use --in-place")
    if target.exists():
        if folders.read_instruction(target) != folders.read_instruction(source):
            raise TaskError(f"{target} was copied from another instruction: remove it to solve the new one")
        if _differs(source, target):
            warnings.append("its copy in --out differs from the source, and was not updated")
        return
    draft = target.with_name(f".{target.name}.tmp")
    remove(draft)
    try:
        tree.write(tree.scan(source), draft)
        draft.rename(target)
    finally:
        remove(draft)


def refuse_steps(task: Path) -> None:
    """A later step's solution depends on what the earlier ones left, which the model is never shown."""
    if (task / "steps").is_dir() and folders.read_settings(task).steps:
        raise TaskError("it has [[steps]], which `tasks solve` cannot do: write steps/NAME/solution/solve.sh")


def read_instruction(task: Path) -> str:
    """What the model is given."""
    instruction = folders.read_instruction(task)
    leads_to = (task / contents.INSTRUCTION).resolve()
    for hidden in ("tests", "solution"):
        if leads_to.is_relative_to((task / hidden).resolve()):
            raise TaskError(f"{contents.INSTRUCTION} is a link into {hidden}/, which the model must not see")
    return instruction


def has_solution(task: Path) -> bool:
    """A blank script does not count: generated sets ship those as placeholders."""
    script = task / SOLUTION
    return script.is_file() and bool(script.read_bytes().strip())


def check_writable(task: Path) -> None:
    """Refuses a solution/ that a write could leave the task through."""
    for folder in (task / CANDIDATES).parent, task / CANDIDATES:
        if folder.is_symlink() or (folder.exists() and not folder.is_dir()):
            raise TaskError(f"{folder.relative_to(task)} is a link or a file: replace it with a folder")


def write_script(path: Path, script: bytes) -> None:
    """Writes a script, but never through a link, which could lead anywhere."""
    if path.is_symlink():
        raise TaskError(f"{path.name} is a link: remove it")
    write_file(path, script, 0o755)


def set_aside(task: Path) -> str | None:
    """Moves the solution and its candidates to a backup in the task, and returns that if there were any."""
    old = candidates(task) + [task / SOLUTION] * (has_solution(task) or (task / SOLUTION).is_symlink())
    if (task / REPLACED).is_symlink():
        raise TaskError(f"{REPLACED} is a link: remove it")
    backup = backup_folder(lambda path: os.path.lexists(task / path))
    for path in old:
        target = task / backup / path.relative_to(task)
        target.parent.mkdir(parents=True, exist_ok=True)
        path.rename(target)
    return backup if old else None


def _differs(source: Path, copy: Path) -> bool:
    """Whether the source has a file, outside solution/, that the copy lacks or has otherwise."""
    ours, theirs = tree.scan(source), tree.scan(copy)
    paths = [path for path in ours if path.partition("/")[0] not in ("solution", REPLACED)]
    return any(path not in theirs or theirs[path].checksum() != ours[path].checksum() for path in paths)


class OverwriteLog:
    """The tasks that an unfinished --overwrite run has done. Their files alone cannot tell old from new."""

    def __init__(self, root: Path, model: str) -> None:
        self._path, self._model = root / _REPLACED, model
        self._lines = set(self._path.read_text("ascii", "replace").split("\n") if self._path.exists() else ())

    def __contains__(self, name: str) -> bool:
        return json.dumps([self._model, name]) in self._lines

    def add(self, name: str) -> None:
        with self._path.open("a") as file:
            file.write(f"\n{json.dumps([self._model, name])}")

    def finish(self) -> None:
        self._path.unlink(missing_ok=True)
