"""images.json, which says what a built image has from its base. Harbor ignores the file."""

from rollyard.formats.codec import Message
from rollyard.tasks import text
from rollyard.tasks.tree import Tree

IMAGES = "images.json"


class Inherited(Message, kw_only=True):
    user: str | None = None
    entrypoint: list[str] = []


class Images(Message, kw_only=True):
    """Written by `tasks build`: what an image has from its base, which its Dockerfile does not show."""

    format_version: int = 1
    images: dict[str, Inherited] = {}
    services: dict[str, str] = {}  # the image of each service of a compose file that has a build


def read_images(task: Tree) -> dict[str, Inherited]:
    """By the image's name."""
    return text.read_json(task, IMAGES, Images).images


def read_service_images(task: Tree) -> dict[str, str]:
    """By the service's name."""
    return text.read_json(task, IMAGES, Images).services
