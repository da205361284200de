"""Docker's wildcards, in COPY sources and in .dockerignore."""

import fnmatch
import posixpath
import re

from rollyard.tasks import tree as trees
from rollyard.tasks.tree import Tree


def is_wild(pattern: str) -> bool:
    return bool(set(pattern) & set("*?["))


def clean(path: str) -> str:
    """Relative to the context, which `..` cannot leave. The context itself is the empty string."""
    return posixpath.normpath(f"/{path.lstrip('/')}").lstrip("/")


def glob(tree: Tree, pattern: str) -> list[str]:
    wanted = _segments(pattern)
    return sorted(
        path
        for path in tree
        if path.count("/") + 1 == len(wanted) and all(map(fnmatch.fnmatchcase, path.split("/"), wanted))
    )


def without_ignored(tree: Tree, dockerignore: str) -> Tree:
    """The last rule that matches a path, or a folder above it, decides."""
    rules = []
    for line in dockerignore.split("\n"):
        if line.strip() and not line.startswith("#"):
            pattern = clean(line.strip().removeprefix("!").strip())
            # `**.log` reaches into every folder, as `**/*.log` does.
            rules.append((line.strip().startswith("!"), _segments(re.sub(r"\*\*(?=[^/*])", "**/*", pattern))))

    def kept(path: str) -> bool:
        return next((keep for keep, rule in reversed(rules) if _covers(rule, path.split("/"))), True)

    return trees.pick(tree, filter(kept, tree)) if rules else tree


def _segments(pattern: str) -> list[str]:
    """From Go's spelling to fnmatch's."""
    return re.sub(r"\\(.)", r"[\1]", pattern.replace("[^", "[!")).split("/")


def _covers(rule: list[str], parts: list[str]) -> bool:
    """Tracks how many parts the rule so far can have matched, so that no pattern is slow."""
    reached = {0}
    for index, segment in enumerate(rule):
        if segment == "**":
            reached = set(range(min(reached) + (index == len(rule) - 1), len(parts) + 1))
        else:
            reached = {
                at + 1 for at in reached if at < len(parts) and fnmatch.fnmatchcase(parts[at], segment)
            }
        if not reached:
            return False
    return True
