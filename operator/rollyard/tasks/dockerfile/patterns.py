"""Docker's wildcards, in COPY sources and in .dockerignore."""

import fnmatch
import posixpath
import re

from rollyard.tasks import tree as trees
from rollyard.tasks import wildcards
from rollyard.tasks.tree import Tree


def is_wild(pattern: str) -> bool:
    """Whether it can match anything but itself."""
    return bool(set(pattern) & set("*?["))


def clean(path: str) -> str:
    """Relative to the context, which `..` cannot leave. The context itself is the empty string."""
    return posixpath.normpath(f"/{path.lstrip('/')}").lstrip("/")


def glob(tree: Tree, pattern: str) -> list[str]:
    """The paths that a COPY source matches. Here `**` is no more than `*`."""
    wanted = wildcards.segments(pattern)
    return sorted(
        path
        for path in tree
        if path.count("/") + 1 == len(wanted) and all(map(fnmatch.fnmatchcase, path.split("/"), wanted))
    )


def without_ignored(tree: Tree, dockerignore: str) -> Tree:
    """The last rule that matches a path, or a folder above it, decides."""
    rules = []
    for line in wildcards.rule_lines(dockerignore, ".dockerignore"):
        pattern = clean(line.strip().removeprefix("!").strip())
        # `**.log` reaches into every folder, as `**/*.log` does.
        rules.append(
            (line.strip().startswith("!"), wildcards.segments(re.sub(r"\*\*(?=[^/*])", "**/*", pattern)))
        )

    def kept(path: str) -> bool:
        return next(
            (keep for keep, rule in reversed(rules) if wildcards.matched_depths(rule, path.split("/"))), True
        )

    return trees.pick(tree, filter(kept, tree)) if rules else tree
