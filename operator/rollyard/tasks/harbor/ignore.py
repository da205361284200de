""".harborignore, which works as a .gitignore does."""

from typing import NamedTuple

from rollyard.tasks import text, wildcards
from rollyard.tasks import tree as trees
from rollyard.tasks.errors import TaskError
from rollyard.tasks.tree import Tree
from rollyard.tasks.wildcards import ANY_FOLDERS

FILE = ".harborignore"


class _IgnoreRule(NamedTuple):
    segments: list[str]
    only_folders: bool
    ignores: bool


def without_ignored(task: Tree, top: str, inside: Tree) -> Tree:
    """Filters `inside`, the content of the task's folder `top`. The last rule that matches decides."""
    rules: dict[str, list[_IgnoreRule]] = {}
    for path in inside:
        folder, _, name = path.rpartition("/")
        if name == FILE:
            data = trees.read(task, f"{top}/{path}", wildcards.MAX_IGNORE_BYTES) or b""
            lines = wildcards.rule_lines(text.plain(data, f"{top}/{path}"), f"{top}/{path}")
            rules[folder] = [_rule(line, f"{top}/{path}") for line in lines]
    if not rules:
        return inside
    kept: Tree = {}
    for path, entry in sorted(inside.items()):
        parent, _, name = path.rpartition("/")
        if name != FILE and (not parent or parent in kept) and not _is_ignored(rules, path, entry.kind):
            kept[path] = entry
    return kept


def _is_ignored(rules: dict[str, list[_IgnoreRule]], path: str, kind: str) -> bool:
    for depth, folder in reversed(list(enumerate(["", *trees.parents(path)]))):
        parts = path.split("/")[depth:]
        for rule in reversed(rules.get(folder, [])):
            # Harbor, unlike Git, takes `a/**` to match the folder `a` as well.
            whole = kind == "folder" and rule.segments[-1] == ANY_FOLDERS and not rule.only_folders
            tried = [*parts, ""] if whole and rule.ignores else parts
            applies = kind == "folder" or not rule.only_folders
            if applies and len(tried) in wildcards.matched_depths(rule.segments, tried):
                return rule.ignores
    return False


def _rule(line: str, name: str) -> _IgnoreRule:
    pattern = (line if line.endswith("\\ ") else line.rstrip()).removeprefix("!")
    if not pattern or (len(pattern) - len(pattern.rstrip("\\"))) % 2:
        raise TaskError(f"{name}: {line[:100]!r} is not a whole pattern")
    body = pattern.removesuffix("/")
    segments = wildcards.segments(body.removeprefix("/") if "/" in body else f"{ANY_FOLDERS}/{body}")
    return _IgnoreRule(segments, pattern.endswith("/"), not line.startswith("!"))
