"""Finding and reading task folders."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from rollyard.tasks import contents
from rollyard.tasks import tree as trees
from rollyard.tasks.errors import TaskError
from rollyard.tasks.harbor import config
from rollyard.tasks.task import Task, assemble, read_config
from rollyard.util.text import printable

MAX_NAME_LENGTH = 512


@dataclass(frozen=True, slots=True)
class Folder:
    name: str  # the path below the root, so that tasks of one name in different shards stay apart
    path: Path


def find(root: Path) -> Iterator[Folder]:
    """Every task at or below `root`, in a fixed order, broken ones too. It is an error to find none."""
    if not root.is_dir():
        raise TaskError(f"{root} is not a folder" if root.exists() else f"{root} does not exist")
    found = False
    for path in walk(root):
        found = True
        yield Folder(root.resolve().name if path == root else path.relative_to(root).as_posix(), path)
    if not found:
        raise TaskError(
            f"{root} holds no task: a task is a folder with {config.FILE} and {contents.INSTRUCTION}"
        )


def locator(root: Path, found: Iterable[Folder]) -> Callable[[str], Path]:
    """Gives the real path of the task of a name, or where it would be below `root`."""
    paths, top = {folder.name: root for folder in found if folder.path == root}, root.resolve()
    return lambda name: paths.get(name, top / name).resolve()


def walk(root: Path, depth: int = 0) -> Iterator[Path]:
    """Skips hidden folders, and follows a link only if it leads straight to a task."""
    try:
        if is_task(root):
            yield root
            return
        if depth > trees.MAX_DEPTH or (depth and root.is_symlink()):
            return
        with os.scandir(root) as listing:
            names = sorted(
                item.name for item in listing if not item.name.startswith(".") and _is_folder(item)
            )
    except OSError:
        yield root  # reading it reports the error, and the other tasks go on
        return
    for name in names:
        yield from walk(root / name, depth + 1)


def _is_folder(item: os.DirEntry[str]) -> bool:
    try:
        return item.is_dir()
    except OSError:  # a loop of links
        return False


def is_task(path: Path) -> bool:
    """A folder that only lacks task.toml counts, so that it is reported and not passed over."""
    if os.path.lexists(path / config.FILE):
        return True
    return (path / contents.INSTRUCTION).exists() and any(
        (path / each).is_dir() for each in ("tests", "environment")
    )


def read(folder: Folder, variables: Mapping[str, str] | None = None) -> Task:
    """Raises TaskError, or its subclass Unsupported. `variables` come from templates.named_variables."""
    check_name(folder.name)
    with file_errors():
        return assemble(folder.name, trees.scan(folder.path), variables or {})


def check_name(name: str) -> None:
    """Refuses a name that is too long, or that a terminal would act on."""
    if len(name) > MAX_NAME_LENGTH or printable(name) != name:
        raise TaskError(
            f"its name is over {MAX_NAME_LENGTH} characters, or has a control character: rename it"
        )


def read_instruction(path: Path) -> str:
    """What the agent would be given. It opens no other file."""
    with file_errors():
        return contents.instruction(trees.scan(path))


def read_settings(path: Path) -> config.TaskConfig:
    """task.toml alone, with its templates unresolved. It works for a task that cannot be run, too."""
    with file_errors():
        return read_config(trees.scan(path))[0]


@contextlib.contextmanager
def file_errors() -> Iterator[None]:
    """One unreadable file is one bad task."""
    try:
        yield
    except OSError as error:
        raise TaskError(f"{error.filename or 'a file'}: {error.strerror or error}") from error
