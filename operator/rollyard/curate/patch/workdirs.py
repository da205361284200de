"""When a task that works in / gets another working directory, and what has to follow it there.

Every relative path of the instruction, the solution and the tests changes its meaning with the directory. So
only a task that could never pass where it is gets one: many graders refuse to run in /.
"""

import posixpath
import re
from collections.abc import Sequence

from rollyard.curate.patch.copies import Move
from rollyard.tasks import tree as trees
from rollyard.tasks.dockerfile.build_context import BuildContext
from rollyard.tasks.dockerfile.parser import Instruction
from rollyard.tasks.harbor.config import TaskConfig
from rollyard.tasks.harbor.environments import is_root
from rollyard.tasks.tree import Tree
from rollyard.util.text import decode_text

_MAX_SCRIPT_BYTES = 1 << 20
_HERE = r"""(?:\$PWD|\$\{PWD\}|\$\(pwd(?: -P)?\)|`pwd`|cwd\(\)\)?)["']? {0,9}"""
_ROOT = r""" {0,9}(?:Path\()?["']?/(?![\w.*$/-])"""
_STOPS = r"\b(?:exit|raise|fail)\b"
_REFUSES_ROOT = re.compile(
    rf"{_HERE}==?{_ROOT}(?:(?!\|\||\b(?:fi|else|cd|chdir)\b).){{0,500}}?{_STOPS}"
    rf"|{_HERE}!={_ROOT}[^\n]{{0,20}}?\|\|[^\n]{{0,300}}?{_STOPS}"
    rf"|assert [^\n]{{0,20}}?{_HERE}!={_ROOT}",
    re.DOTALL,
)


def needed(task: Tree, config: TaskConfig, build: BuildContext | None) -> str | None:
    """The working directory to give the task, if its tests refuse the one that it has."""
    final = build.dockerfile.final if build else None
    if (config.environment.workdir or (final and final.workdir)) != "/" or not _tests_refuse_root(task):
        return None
    return "/app" if is_root(config.agent.user) and is_root(final.user if final else None) else "/tmp"


def follows(build: BuildContext, copy: Instruction) -> bool:
    """Whether a moved COPY is repeated in the new directory. Not if ENTRYPOINT may alter its files."""
    return _fills_workdir(copy) and not build.dockerfile.final.entrypoint


def left_behind(build: BuildContext, moves: Sequence[Move], workdir: str) -> str | None:
    """A warning if a relative path would no longer find what a COPY put in /."""
    repeated = [move.instruction for move in moves if follows(build, move.instruction)]
    for each in build.dockerfile.last_stage():
        if each.keyword in ("COPY", "ADD") and _fills_workdir(each) and each not in repeated:
            return (
                f"its tests refuse to run in /, so it works in {workdir}, but the files of Dockerfile line "
                f"{each.lines.start + 1} stay in /: if it finds them by a relative path, copy them there"
            )
    return None


def _fills_workdir(copy: Instruction) -> bool:
    """Whether its destination is relative to /, is / itself, or keeps the source's name there."""
    *sources, given = copy.arguments() or [None]
    destination = copy.before.absolute(given)
    if given is None or destination is None:
        return False
    if not given.startswith("/"):
        return copy.before.workdir == "/"
    names = {posixpath.basename(source or "") for source in sources}
    return destination == "/" or destination[1:] in names


def _tests_refuse_root(task: Tree) -> bool:
    tests = trees.below(task, trees.follow(task, "tests"))
    tests |= {path: entry for path, entry in task.items() if re.match("steps/[^/]+/tests/", path)}
    for path, entry in tests.items():
        if path.endswith((".sh", ".py")) and entry.kind == "file" and entry.size <= _MAX_SCRIPT_BYTES:
            lines = decode_text(trees.read(tests, path, entry.size) or b"", "replace").split("\n")
            if _REFUSES_ROOT.search("\n".join(line for line in lines if not line.lstrip().startswith("#"))):
                return True
    return False
