"""Writes a built image's name into a task."""

import stat
from pathlib import Path

from rollyard.curate.build.plan import CHANGED, ImageGroup, ImageUse
from rollyard.curate.files import write_file
from rollyard.formats import codec
from rollyard.tasks import text
from rollyard.tasks import tree as trees
from rollyard.tasks.errors import TaskError
from rollyard.tasks.harbor import config as configs
from rollyard.tasks.harbor import edits
from rollyard.tasks.images import IMAGES, Images


def image(use: ImageUse, group: ImageGroup) -> None:
    """Writes the image to task.toml, or a service's to images.json. That goes last: it marks it as done."""
    if (build := use.build_context()).digest != group.digest:
        raise TaskError(CHANGED)
    files = trees.scan(use.task.path)
    recorded = text.read_json(files, IMAGES, Images)

    def write_images() -> None:
        text.refuse_foreign(files, IMAGES, Images)
        _replace(use.task.path / IMAGES, codec.encode(recorded, pretty=True))

    if use.service:
        recorded.services[use.service] = group.image
        write_images()
        return
    data = trees.read(files, configs.FILE, configs.MAX_BYTES) or b""
    if use.folder == "tests" and configs.parse(data)[0].verifier.environment is None:
        data = edits.add_verifier_environment(data)
    edited = edits.set_key(data, use.table, "docker_image", group.image)
    if group.inherited and group.inherited != build.declared:
        known = {name: each for name, each in recorded.images.items() if name.encode() in edited}
        recorded.images = known | {group.image: group.inherited}
        write_images()
    _replace(use.task.path / configs.FILE, edited)


def _replace(path: Path, data: bytes) -> None:
    write_file(path, data, stat.S_IMODE(path.stat().st_mode) if path.exists() else None)
