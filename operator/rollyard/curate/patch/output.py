"""The output folder. A task appears in it whole or not at all, so what is there needs no ledger."""

import contextlib
import fcntl
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from rollyard.curate.files import remove
from rollyard.tasks import tree as trees
from rollyard.tasks.errors import TaskError
from rollyard.tasks.harbor import config as configs
from rollyard.tasks.images import IMAGES
from rollyard.tasks.placements import PLACEMENTS, SETUP_FILES
from rollyard.tasks.tree import Tree
from rollyard.util.errors import RollyardError

_SCRATCH = ".rollyard-patch"
_OURS = ("environment", "tests", SETUP_FILES, PLACEMENTS)


@contextlib.contextmanager
def scratch(out: Path, *, dry_run: bool) -> Iterator[Path]:
    """Inside `out`, so that a rename can finish each task. A killed run's leftovers go first."""
    with contextlib.ExitStack() as stack:
        if dry_run:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rollyard-"))) / _SCRATCH
        else:
            folder = out / _SCRATCH
            stack.callback(os.close, _lock(out))
            remove(folder)
        folder.mkdir(0o700)
        stack.callback(remove, folder)
        yield folder


def _lock(out: Path) -> int:
    try:
        out.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(out, os.O_RDONLY)
    except OSError as error:
        raise RollyardError(f"cannot write to {out}: {error.strerror}") from error
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        raise RollyardError(f"another `tasks patch` is writing to {out}: wait for it to end") from None
    except OSError:
        pass  # some network file systems have no locks
    return descriptor


def holds(place: Path, files: Tree) -> bool:
    """Whether `place` is this task, give or take the image and the solution that later steps add."""
    found = trees.scan(place)
    compared = {path for path in found if path.partition("/")[0] in _OURS} | files.keys()
    compared = {path for path in compared if path.partition("/")[0] not in ("solution", configs.FILE, IMAGES)}
    compared |= {path for path in files if path.startswith("solution/") and path not in found}
    ours, theirs = ({path: tree[path] for path in compared if path in tree} for tree in (files, found))
    return trees.digest(ours) == trees.digest(theirs) and _same_settings(files, found)


def _same_settings(files: Tree, found: Tree) -> bool:
    ours, theirs = (trees.read(tree, configs.FILE, configs.MAX_BYTES) or b"" for tree in (files, found))
    return ours == theirs or _without_images(ours) == _without_images(theirs)


def _without_images(data: bytes) -> configs.TaskConfig:
    config, _ = configs.parse(data)
    config.verifier.environment = config.verifier.environment or config.environment
    config.environment.docker_image = config.verifier.environment.docker_image = None
    return config


def write(files: Tree, place: Path, work: Path) -> None:
    new, old = work / "new", work / "old"
    try:
        trees.write(files, new)
        place.parent.mkdir(parents=True, exist_ok=True)
        if place.exists():
            place.rename(old)
        new.rename(place)
    finally:
        remove(new)
        remove(old)


def check_free(place: Path) -> None:
    if place.is_symlink() or (place.exists() and not (place / configs.FILE).exists()):
        raise TaskError(f"{place} exists and is not a task: move it away, or choose another --out")
