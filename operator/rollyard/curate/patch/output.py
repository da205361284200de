"""The output folder. A task appears in it whole or not at all."""

import contextlib
import fcntl
import hashlib
import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import msgspec

from rollyard.curate.files import remove, write_file
from rollyard.tasks import tree as trees
from rollyard.tasks.errors import TaskError
from rollyard.tasks.harbor import config as configs
from rollyard.tasks.tree import Tree
from rollyard.util.errors import RollyardError

_SCRATCH = ".rollyard-patch"
_RECORDS = ".rollyard-patched"


@contextlib.contextmanager
def scratch(out: Path, *, dry_run: bool) -> Iterator[Path]:
    """A work folder inside `out`, so that a rename can finish each task. It locks `out`."""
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


class OutputTask:
    """One task's folder in the output, and the record of what an earlier patch wrote there."""

    def __init__(self, out: Path, name: str) -> None:
        self.path = out / name
        key = hashlib.sha256(name.encode()).hexdigest()[:32]
        self._record, self._old = out / _RECORDS / f"{key}.json", out / _RECORDS / f"{key}.old"

    def read(self) -> Tree | None:
        """What is there now, or was there when a run was killed in the middle of replacing it."""
        if self.path.is_symlink() or (self.path.exists() and not (self.path / configs.FILE).exists()):
            raise TaskError(f"{self.path} exists and is not a task: move it away, or choose another --out")
        return next((trees.scan(folder) for folder in (self.path, self._old) if folder.exists()), None)

    def written(self) -> dict[str, str]:
        """The fingerprint of each file as it was written. Without a record, no file counts as ours."""
        try:
            return msgspec.json.decode(self._record.read_bytes(), type=dict[str, str])
        except (FileNotFoundError, ValueError):
            return {}

    def write(self, files: Tree, written: dict[str, str], work: Path) -> None:
        new = work / "new"
        try:
            trees.write(files, new)
            for folder in (self.path.parent, self._old.parent):
                folder.mkdir(parents=True, exist_ok=True)
            if self.path.exists():
                remove(self._old)
                self.path.rename(self._old)
            new.rename(self.path)
        finally:
            remove(new)
        remove(self._old)
        write_file(self._record, json.dumps(written).encode(), None)
