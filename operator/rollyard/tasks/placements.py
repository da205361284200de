"""placements.json, which says where a patched task's data belongs. Harbor ignores the file."""

import posixpath

from rollyard.formats.codec import Message
from rollyard.tasks import archives, text
from rollyard.tasks.errors import TaskError
from rollyard.tasks.tree import Tree

PLACEMENTS = "placements.json"
SETUP_FILES = "setup_files"


class Place(Message, kw_only=True, omit_defaults=True):
    """One formats.task.Placement. Git drops empty folders, so an empty one has no source."""

    source: str | None = None
    destination: str
    chown: str | None = None
    chmod: str | None = None  # octal


class Placements(Message, kw_only=True):
    """Written by `tasks patch`: where the data in setup_files/ belongs, in order."""

    format_version: int = 1
    placements: list[Place] = []


def read_placements(task: Tree) -> list[Place]:
    """The task's placements, checked against its files."""
    places = text.read_json(task, PLACEMENTS, Placements).placements
    for place in places:
        if not posixpath.isabs(place.destination) or "\0" in place.destination:
            raise TaskError(f"{PLACEMENTS}: the destination {place.destination!r} must be an absolute path")
        if place.chmod is not None and not is_octal(place.chmod):
            raise TaskError(f'{PLACEMENTS}: chmod must be octal, such as "755", and is {place.chmod!r}')
        if place.source is not None:
            place.source = archives.safe_path(place.source)
            entry = task.get(place.source)
            if place.source.partition("/")[0] != SETUP_FILES or not entry or entry.kind == "link":
                raise TaskError(f"{PLACEMENTS}: {place.source!r} is not a file or a folder in {SETUP_FILES}/")
    return places


def is_octal(mode: str) -> bool:
    return 0 < len(mode) <= 4 and set(mode) <= set("01234567")
