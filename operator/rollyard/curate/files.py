"""Changes to a task's folder."""

import itertools
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from rollyard.tasks.errors import TaskError
from rollyard.util.errors import RollyardError
from rollyard.util.files import replacing

REPLACED = ".rollyard-replaced"  # in a task: what --overwrite replaced. No bundle holds it


def write_file(path: Path, data: bytes, mode: int | None) -> None:
    """Whole or not at all. A failure is that of one task."""
    try:
        with replacing(path, mode) as file:
            file.write(data)
    except RollyardError as error:
        raise TaskError(str(error)) from error


def backup_folder(exists: Callable[[str], bool]) -> str:
    """A new folder of the task for files that are being replaced."""
    return next(path for number in itertools.count(1) if not exists(path := f"{REPLACED}/{number}"))


def remove(folder: Path) -> None:
    """Deletes a folder if it is there, even one that holds read-only folders."""
    if not folder.exists():
        return
    try:
        shutil.rmtree(folder)
    except PermissionError:
        for path, _, _ in os.walk(folder):
            Path(path).chmod(0o700)
        shutil.rmtree(folder)
