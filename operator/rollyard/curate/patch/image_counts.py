"""Counts distinct images, and finds the ones that are nearly the same."""

import itertools
from dataclasses import dataclass, field

from rollyard.formats.codec import Message
from rollyard.tasks.harbor.environments import Definition

_COMPARED = 200  # every pair is compared, and memory must stay flat
_MAX_LINES = 300
_SHOWN_LINES = 6


class NearMatch(Message, kw_only=True):
    """Two images, each by its first task, and the lines that only one of them has."""

    first: str
    second: str
    first_tasks: int
    second_tasks: int
    difference: list[str]


@dataclass
class _Example:
    task: str
    lines: list[str]
    tasks: int = 0


@dataclass
class ImageCounts:
    _seen: set[int] = field(default_factory=set)
    _examples: dict[int, _Example] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self._seen)

    def add(self, task: str, definitions: list[Definition], *, describe: bool) -> None:
        """A Dockerfile counts by what it would build, whatever name task.toml gives to the result."""
        for each in definitions:
            if identity := (each.build.digest if each.build else each.named):
                self._seen.add(key := hash(identity))
                if describe and key not in self._examples and len(self._examples) < _COMPARED:
                    self._examples[key] = _Example(task, _lines(each))
                if key in self._examples:
                    self._examples[key].tasks += 1

    def nearest(self, count: int) -> list[NearMatch]:
        described = [(example, frozenset(example.lines)) for example in self._examples.values()]
        pairs = sorted(itertools.combinations(described, 2), key=lambda pair: len(pair[0][1] ^ pair[1][1]))
        return [_match(first, second) for (first, _), (second, _) in pairs[:count]]


def _lines(definition: Definition) -> list[str]:
    if not definition.build:
        return [f"docker_image = {definition.named}"]
    used = itertools.islice(sorted(definition.build.used.items()), _MAX_LINES)
    files = [
        f"file {path} ({entry.mode:o}, {entry.checksum()[:12]})"
        for path, entry in used
        if entry.kind != "folder"
    ]
    return [
        " ".join(line.split())[:1000] for line in definition.build.dockerfile.canonical()[:_MAX_LINES]
    ] + files


def _match(first: _Example, second: _Example) -> NearMatch:
    only = [
        [f"{sign} {line}" for line in ours.lines if line not in theirs.lines][:_SHOWN_LINES]
        for sign, ours, theirs in (("-", first, second), ("+", second, first))
    ]
    return NearMatch(
        first=first.task,
        second=second.task,
        first_tasks=first.tasks,
        second_tasks=second.tasks,
        difference=[*only[0], *only[1]] or ["they differ only in order, spacing or a folder's mode"],
    )
