"""Which files of an agent's folder go to the sandbox, where the model can read every one."""

from dataclasses import replace
from pathlib import Path

from pathspec import GitIgnoreSpec

from rollyard.tasks import text
from rollyard.tasks import tree as trees
from rollyard.tasks.errors import TaskError
from rollyard.tasks.folders import file_errors
from rollyard.tasks.tree import Tree

SPEC_FILES = ("agent.yaml", "agent.yml")

_IGNORE_FILES = (".gitignore", ".agentignore")  # the later one wins
_MAX_SCRIPT_BYTES = 1 << 20
# What holds credentials, and what changes by itself. An ignore file can bring one back with `!`.
_USUALLY_IGNORED = GitIgnoreSpec.from_lines(
    [
        *(".env", ".env.*", "*.env", ".envrc", ".netrc", ".npmrc", ".pypirc", ".ssh/", ".aws/", ".kube/"),
        *(".git", ".hg/", "__pycache__/", ".*_cache/", ".DS_Store", "*.swp", "*~"),
        *(f"/{name}" for name in SPEC_FILES),
    ]
)
# A folder with one of these is a virtual environment, or a task with its tests and its solution.
_NEVER_PUSHED = ("pyvenv.cfg", "conda-meta", "task.toml")


def read(folder: Path) -> Tree:
    """The files to push. Their modes do not depend on a umask, so neither does their digest."""
    if (folder / "task.toml").exists():
        raise TaskError(
            f"{folder} is a task, whose tests the agent must not see: give the agent its own folder"
        )
    rules: dict[str, GitIgnoreSpec] = {}

    def rules_of(parent: str) -> GitIgnoreSpec:
        if parent not in rules:
            found = [path for name in _IGNORE_FILES if (path := folder / parent / name).is_file()]
            lines = [line for path in found for line in text.plain(path.read_bytes(), str(path)).split("\n")]
            try:
                rules[parent] = GitIgnoreSpec.from_lines(lines)
            except ValueError as error:
                raise TaskError(f"an ignore file in {folder / parent} has a broken line: {error}") from None
        return rules[parent]

    def is_left_out(path: str, is_folder: bool) -> bool:
        if is_folder and any((folder / path / mark).exists() for mark in _NEVER_PUSHED):
            return True
        name = f"{path}/" if is_folder else path
        for parent in reversed(["", *trees.parents(path)]):
            ignored = rules_of(parent).check_file(name.removeprefix(parent).lstrip("/")).include
            if ignored is not None:
                return ignored
        return _USUALLY_IGNORED.match_file(name)

    with file_errors():
        files = with_plain_modes(trees.scan(folder, skip=is_left_out))
        for path in files:
            if path.endswith(".sh"):
                files[path] = _mended(files, path)
    return files


def with_plain_modes(files: Tree) -> Tree:
    """Readable by any user, as which the task may run the agent."""
    return {
        path: each if each.kind == "link" else replace(each, mode=0o755 if each.mode & 0o100 else 0o644)
        for path, each in files.items()
    }


def with_program(files: Tree, path: str) -> Tree:
    """With a file made fit to run, though it was saved on Windows or without its run bit."""
    path = trees.follow(files, path)
    return files | {path: replace(_mended(files, path), mode=0o755)} if path in files else files


def _mended(files: Tree, path: str) -> trees.TreeEntry:
    entry = files[path]
    if entry.kind != "file" or entry.size > _MAX_SCRIPT_BYTES:
        return entry
    data = trees.read(files, path, entry.size) or b""
    return entry if b"\0" in data else trees.file(text.script(data, path), entry.mode)
