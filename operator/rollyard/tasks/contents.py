"""Which files of a task go into its bundle, and in what form."""

import re
from dataclasses import replace

from rollyard.tasks import archives, bundles, scripts, text
from rollyard.tasks import tree as trees
from rollyard.tasks.errors import TaskError
from rollyard.tasks.harbor import ignore
from rollyard.tasks.tree import Tree

INSTRUCTION = "instruction.md"
TEST = "tests/test.sh"
SOLVE = "solution/solve.sh"
SETUP = "workdir/setup.sh"  # of a step
MAX_INSTRUCTION_BYTES = 1 << 20
_MAX_SCRIPT_BYTES = 64 << 20
_POINTER = b"version https://git-lfs.github.com/spec/"
_POINTER_SIZES = range(120, 200)
_MAX_CANARY_LENGTH = 1000
_CANARY = re.compile(
    r"""(harbor|bench)[-_]canary
    | canary[ _-](guid|uuid|string)\W+(?=[\w-]*\d)[\w-]{6}
    | ^\W*[\w-]*canary\W+[0-9a-f-]{16,}\W*$
    | ^(?=.*canary).*(never|not)\ (appear|be\ (used|included))\ (in|for)\ training
    | ^<!--\W*[\w-]*canary(\W+[a-z_-]*\d[\w-]*)?\W*$
    | ^<!--.*canary.*[0-9a-f]{8}-[0-9a-f]{4}-""",
    re.IGNORECASE | re.VERBOSE,
)


def instruction(task: Tree, path: str = INSTRUCTION) -> str:
    """What the agent reads: without the leading canary comments, which mark the task as not for training."""
    data = trees.read(task, path, MAX_INSTRUCTION_BYTES)
    if data is None:
        raise TaskError(f"{path} is missing")
    lines = text.plain(data, path).split("\n")
    body = "\n".join(lines[canary_length(lines) :])
    if not body.strip() or "\0" in body:
        raise TaskError(f"{path} is empty, or is not text: write what the agent should do")
    return body


def canary_length(lines: list[str]) -> int:
    """How many lines the canary comments take, with the blank lines after them."""
    count = 0
    while count < len(lines) and _is_canary(lines[count].strip()):
        count += 1
    while count < len(lines) and not lines[count].strip():
        count += 1
    return count


def _is_canary(line: str) -> bool:
    """A comment that holds a canary string, and not a heading or a note that only has the word."""
    is_comment = line.startswith("#") or (line.startswith("<!--") and line.find("-->") == len(line) - 3)
    return is_comment and len(line) <= _MAX_CANARY_LENGTH and _CANARY.search(line) is not None


def folder(task: Tree, name: str, within: str = "") -> Tree:
    """One folder, as a top one that can be staged alone: a link to elsewhere in the task becomes a copy.

    `within` is a step's folder, with a slash at its end.
    """
    real = trees.follow(task, within + name)
    if real not in task:
        return {}
    if task[real].kind != "folder":
        raise TaskError(f"{within}{name} must be a folder")
    inside = trees.below(task, real)
    if name in ("tests", "solution"):
        inside = ignore.without_ignored(task, real, inside)
    for path, entry in list(inside.items()):
        if entry.kind == "link" and not archives.link_stays_inside(path, entry.target):
            target = trees.follow(task, f"{real}/{path}")
            if target not in task:
                raise TaskError(f"{within}{name}/{path} is a link to {entry.target}, which is missing")
            inside |= {path: task[target], **trees.under(path, trees.below(task, target))}
            if len(inside) > bundles.MAX_ENTRIES:
                break  # bundles.check refuses it
    picked = {name: task[real], **trees.under(name, scripts.mended(task, name, inside))}
    for path in (TEST, SOLVE, SETUP):
        if path in picked and (data := trees.read(task, within + path, _MAX_SCRIPT_BYTES)) is not None:
            fixed = text.script(data, within + path)
            if fixed != data:
                picked[path] = trees.file(fixed, task[trees.follow(task, within + path)].mode)
    return {
        path: replace(each, mode=bundles.safe_mode(each.kind, each.mode)) for path, each in picked.items()
    }


def refuse_pointers(files: Tree) -> None:
    """A clone without Git LFS holds a few lines of text in place of each large file."""
    for path, entry in files.items():
        if entry.size in _POINTER_SIZES and (trees.read(files, path, entry.size) or b"").startswith(_POINTER):
            raise TaskError(f"{path} is a Git LFS pointer and not the file itself: run `git lfs pull`")
