"""What a task's folder holds after it is patched again. Pure, but for reading the files' contents.

Later steps and people work in the output: `solve` writes solutions, and `build` an image's name. Only a file
that is still as the last patch wrote it may be replaced or deleted without a trace.
"""

import contextlib
import re
from collections.abc import Mapping
from dataclasses import dataclass

from rollyard.curate.files import backup_folder
from rollyard.tasks import contents
from rollyard.tasks import tree as trees
from rollyard.tasks.dockerfile.build_context import is_built
from rollyard.tasks.errors import TaskError
from rollyard.tasks.harbor import config as configs
from rollyard.tasks.harbor import edits
from rollyard.tasks.placements import PLACEMENTS, SETUP_FILES
from rollyard.tasks.tree import Tree, TreeEntry

_FROM_SOURCE = ("environment", "tests", SETUP_FILES, PLACEMENTS)
_BUILT_IMAGE = re.compile(rb"^docker_image = .*:env-[0-9a-f]{24}.*\n?", re.MULTILINE)


@dataclass(frozen=True)
class MergedTask:
    """The folder's new content."""

    files: Tree
    changed: list[str]  # files that are added, replaced or deleted
    saved: list[str]  # where copies went of those that somebody else had written
    kept_solution: bool  # in place of a different one in the source


def fingerprints(files: Tree) -> dict[str, str]:
    """Of each file and link. The line that `tasks build` adds to task.toml is not an edit."""
    found = {path: _fingerprint(entry) for path, entry in files.items() if entry.kind != "folder"}
    if configs.FILE in found:
        found[configs.FILE] = trees.file(_BUILT_IMAGE.sub(b"", _settings(files))).checksum()
    return found


def merge(patched: Tree, found: Tree, written: Mapping[str, str]) -> MergedTask:
    """`found` is in the output now, and `written` has the fingerprints of what the last patch put there."""
    new, now = fingerprints(patched), fingerprints(found)
    foreign = {path for path in now if now[path] != written.get(path)}
    stay = {path for path in foreign if _stays(path, patched, written)}
    if _same_but_for_images(patched, found) and written.get(configs.FILE) in (None, new[configs.FILE]):
        stay.add(configs.FILE)
    files = _with_built_image(patched, found) | trees.pick(found, stay)
    if clash := [path for path in files if files.get(path.rpartition("/")[0], trees.FOLDER).kind != "folder"]:
        raise TaskError(f"{clash[0]} no longer has a folder to lie in: move it out of the output")
    changed = sorted(path for path in (new.keys() | now.keys()) - stay if new.get(path) != now.get(path))
    backup = backup_folder(found.__contains__)
    saved = {f"{backup}/{path}": found[path] for path in changed if path in foreign}
    files = {parent: trees.FOLDER for path in saved for parent in trees.parents(path)} | files | saved
    solution = trees.read(patched, contents.SOLVE, 64 << 20) or b""
    kept_solution = contents.SOLVE in stay and new.get(contents.SOLVE) != now[contents.SOLVE]
    return MergedTask(files, changed, list(saved), kept_solution and bool(solution.strip()))


def _stays(path: str, patched: Tree, written: Mapping[str, str]) -> bool:
    """Whether a file that no patch wrote is a solution or an addition, and not a version of the source's."""
    top = path.partition("/")[0]
    if top == "solution":
        return True
    return path not in patched and path not in written and (bool(written) or top not in _FROM_SOURCE)


def _fingerprint(entry: TreeEntry) -> str:
    return f"{entry.mode:o} {entry.checksum()}"


def _settings(files: Tree) -> bytes:
    return trees.read(files, configs.FILE, configs.MAX_BYTES) or b""


def _same_but_for_images(patched: Tree, found: Tree) -> bool:
    with contextlib.suppress(TaskError):
        return _without_images(patched) == _without_images(found)
    return False


def _without_images(files: Tree) -> configs.TaskConfig:
    config, _ = configs.parse(_settings(files))
    config.verifier.environment = config.verifier.environment or config.environment
    config.environment.docker_image = config.verifier.environment.docker_image = None
    return config


def _with_built_image(patched: Tree, found: Tree) -> Tree:
    """A built image's tag shows by itself whether it still fits the Dockerfile."""
    with contextlib.suppress(TaskError):
        ours, theirs = (
            configs.parse(_settings(each))[0].environment.docker_image for each in (patched, found)
        )
        if theirs and is_built(theirs) and not ours and "environment/Dockerfile" in patched:
            edited = edits.set_key(_settings(patched), "environment", "docker_image", theirs)
            return trees.rewritten(patched, configs.FILE, edited)
    return patched
