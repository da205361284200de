"""Mends the scripts of a task that was checked out on Windows, and leaves its data alone.

A shell takes a carriage return for part of a word, and the kernel for part of an interpreter's name. But a
task may be about a file with such endings, so a script is mended only if there is evidence:

- test.sh or solve.sh runs or sources it, directly or not, and it lies in their own folder; or
- the task's own files show a Windows checkout, and nothing says that the script is only data.
"""

import itertools
import re
from collections.abc import Iterator

from rollyard.tasks import text
from rollyard.tasks import tree as trees
from rollyard.tasks.tree import Tree, TreeEntry
from rollyard.util.text import decode_text

ENTRY_POINTS = {"tests": "test.sh", "solution": "solve.sh", "workdir": "setup.sh"}

_MAX_BYTES = 1 << 20  # a larger script holds a payload
_HEAD_BYTES = 4096
_SHELL_SUFFIXES = (".sh", ".bash", ".zsh", ".ksh")
_DATA_FOLDERS = frozenset({"data", "expected", "fixtures", "golden", "inputs", "samples", "testdata"})
_SHELLS = frozenset({".", "source", "sh", "bash", "dash", "ash", "zsh", "ksh"})
# These compare a file's bytes, or read either line ending.
_READERS = re.compile(r"cmp|diff|[ef]?grep|wc|od|xxd|file|\w+sum|python[\d.]*|pytest|node|ruby|perl")
_BEFORE_COMMAND = re.compile(
    r"[!{]|if|then|elif|else|while|until|do|exec|env|time|timeout|sudo|nohup|setsid|command|-.*|\d.*|\w+=.*"
)
_OWN_FOLDER = re.compile(r"\$\((?:dirname|cd) (?:[^()\n]|\([^()\n]{0,200}\)){0,200}\)")


def is_windows_checkout(task: Tree) -> bool:
    """Whether Git, or an editor, has given the task's text files Windows line endings."""

    def has_them(path: str) -> bool:
        entry = task.get(path)
        return entry is not None and _head(entry).partition("\n")[0].endswith("\r")

    of_steps = (path for path in task if re.fullmatch(r"steps/[^/]+/instruction\.md", path))
    instruction = "instruction.md" if "instruction.md" in task else min(of_steps, default="")
    return has_them("tests/test.sh") or (has_them("task.toml") and has_them(instruction))


def mended(task: Tree, top: str, files: Tree) -> Tree:
    """`files`, the content of the task's folder `top`, with its scripts fit to run."""
    run, read = _uses(top, files)
    if is_windows_checkout(task):
        run |= {
            path
            for path, entry in files.items()
            if path not in read
            and (top != "tests" or _DATA_FOLDERS.isdisjoint(path.split("/")[:-1]))
            and _looks_like_script(path, entry)
        }
    fixed = {path: _script(files, path) for path in run}
    return files | {path: trees.file(data, files[path].mode) for path, data in fixed.items() if data}


def _uses(top: str, files: Tree) -> tuple[set[str], set[str]]:
    """The files that the folder's entry point runs, and those that it only reads."""
    if ENTRY_POINTS.get(top) not in files:
        return set(), set()
    by_name: dict[str, list[str]] = {}
    for path in files:
        by_name.setdefault(path.rpartition("/")[2], []).append(path)

    def named(word: str) -> list[str]:
        if word.startswith("/"):
            return [path] if (path := word.removeprefix(f"/{top}/")) in files else []
        return by_name.get(word.rpartition("/")[2], [])

    pending = [ENTRY_POINTS[top]]
    run = set(pending)
    read: set[str] = set()
    other: set[str] = set()
    while pending and len(files) > 1:
        for command, *arguments in _commands(_script(files, pending.pop()).decode(errors="replace")):
            program = command.rpartition("/")[2]
            called = [path for path in named(command) if _looks_like_script(path, files[path])]
            if program in _SHELLS:
                called = named(next((each for each in arguments if not _is_shell_option(each)), ""))
            pending += [path for path in called if path not in run]
            run.update(called)
            (read if _READERS.fullmatch(program) else other).update(*map(named, arguments))
    return run, read - other


def _commands(script: str) -> Iterator[list[str]]:
    """Roughly a shell's simple commands, each as its words."""
    joined = _OWN_FOLDER.sub("$HERE", script.replace("\\\n", " ")).replace('"', "").replace("'", "")
    for line in joined.split("\n"):
        for command in [] if line.lstrip().startswith("#") else re.split(r"[;&|()`]", line):
            if words := list(itertools.dropwhile(_BEFORE_COMMAND.fullmatch, command.split())):
                yield words


def _is_shell_option(word: str) -> bool:
    return word.startswith(("-", "<")) or word == "pipefail"


def _looks_like_script(path: str, entry: TreeEntry) -> bool:
    return path.endswith(_SHELL_SUFFIXES) or re.match(r"#! ?/", _head(entry)) is not None


def _head(entry: TreeEntry) -> str:
    if entry.kind != "file":
        return ""
    with entry.open() as source:
        return decode_text(source.read(_HEAD_BYTES), "replace")


def _script(files: Tree, path: str) -> bytes:
    """Empty for what is no regular file, or is too large."""
    if files[path].kind != "file" or files[path].size > _MAX_BYTES:
        return b""
    return text.script(trees.read(files, path, _MAX_BYTES) or b"", path)
