"""Two files that Rollyard keeps beside task.toml. Harbor ignores them, and task.toml stays the author's."""

import posixpath
from typing import TypeVar

from rollyard.formats import codec
from rollyard.formats.codec import Message
from rollyard.tasks import archives, text
from rollyard.tasks import tree as trees
from rollyard.tasks.errors import TaskError
from rollyard.tasks.tree import Tree

PLACEMENTS = "placements.json"
IMAGES = "images.json"
SETUP_FILES = "setup_files"

T = TypeVar("T")


class Place(Message, kw_only=True, omit_defaults=True):
    """One wire.task.Placement. Git drops empty folders, so an empty one has no source."""

    source: str | None = None
    destination: str
    chown: str | None = None
    chmod: str | None = None  # octal


class Placements(Message, kw_only=True):
    """Written by `tasks patch`: where the data in setup_files/ belongs, in order."""

    format_version: int = 1
    placements: list[Place] = []


class Inherited(Message, kw_only=True):
    user: str | None = None
    entrypoint: list[str] = []


class Images(Message, kw_only=True):
    """Written by `tasks build`: what an image has from its base, which its Dockerfile does not show."""

    format_version: int = 1
    images: dict[str, Inherited] = {}


def placements(task: Tree) -> list[Place]:
    places = _load(task, PLACEMENTS, Placements).placements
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


def images(task: Tree) -> dict[str, Inherited]:
    return _load(task, IMAGES, Images).images


def is_octal(mode: str) -> bool:
    return 0 < len(mode) <= 4 and set(mode) <= set("01234567")


def _load(task: Tree, name: str, kind: type[T]) -> T:
    data = trees.read(task, name, 256 << 10)
    try:
        return kind() if data is None else codec.decode(text.decode(data, name), kind, name)
    except codec.FormatError as error:
        raise TaskError(str(error)) from error
