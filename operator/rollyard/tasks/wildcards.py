"""Shell patterns over paths, for COPY and the ignore files. No pattern is slow, however many stars it has."""

import fnmatch
import glob
import re
from collections.abc import Sequence

from rollyard.tasks.errors import TaskError

MAX_IGNORE_BYTES = 64 << 10
MAX_RULES = 2000
ANY_FOLDERS = "**"


def segments(pattern: str) -> list[str]:
    """The pattern for each level of a path, from Git's and Go's spelling to fnmatch's."""
    spelled = re.sub(r"\\(.)|\[\^", lambda found: glob.escape(found[1]) if found[1] else "[!", pattern)
    return [_close_brackets(segment) for segment in spelled.split("/")]


def _close_brackets(segment: str) -> str:
    """fnmatch searches to the end for the partner of each lone bracket."""
    closed, bracket, rest = segment.rpartition("]")
    return closed + bracket + rest.replace("[", "[[]")


def matched_depths(rule: Sequence[str], parts: Sequence[str]) -> set[int]:
    """Each n for which the rule matches the first n parts of a path. A last `**` needs at least one part."""
    reached = {0}
    for index, segment in enumerate(rule):
        if segment == ANY_FOLDERS:
            reached = set(range(min(reached) + (index == len(rule) - 1), len(parts) + 1))
        else:
            reached = {
                at + 1 for at in reached if at < len(parts) and fnmatch.fnmatchcase(parts[at], segment)
            }
        if not reached:
            break
    return reached


def rule_lines(text: str, name: str) -> list[str]:
    """An ignore file's lines, without comments and blank ones."""
    lines = [line for line in text.split("\n") if line.strip() and not line.startswith("#")]
    if len(lines) > MAX_RULES:
        raise TaskError(f"{name} has more than {MAX_RULES:,} patterns, the limit")
    return lines
