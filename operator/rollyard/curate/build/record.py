"""Writes a built image's name into a task."""

import stat
from pathlib import Path

from rollyard.curate.build.plan import ImageGroup, ImageUse
from rollyard.curate.files import write_file
from rollyard.formats import codec
from rollyard.tasks import tree as trees
from rollyard.tasks.dockerfile import build_context
from rollyard.tasks.errors import TaskError
from rollyard.tasks.harbor import config as configs
from rollyard.tasks.harbor import edits
from rollyard.tasks.images import IMAGES, Images, read_images


def image(use: ImageUse, group: ImageGroup) -> None:
    """Writes the image to task.toml. That goes last, because it is what marks the task as done."""
    files = trees.scan(use.task.path)
    data = trees.read(files, configs.FILE, configs.MAX_BYTES) or b""
    if use.folder == "tests" and configs.parse(data)[0].verifier.environment is None:
        data = edits.add_verifier_environment(data)
    build = build_context.read(files, use.folder)
    if build is None or build.digest != group.digest:
        raise TaskError("it changed while the build was running: run the build again")
    edited = edits.set_key(data, use.table, "docker_image", group.image)
    if group.inherited and group.inherited != build.declared:
        known = {name: each for name, each in read_images(files).items() if name.encode() in edited}
        listed = Images(images=known | {group.image: group.inherited})
        _replace(use.task.path / IMAGES, codec.encode(listed, pretty=True))
    _replace(use.task.path / configs.FILE, edited)


def _replace(path: Path, data: bytes) -> None:
    write_file(path, data, stat.S_IMODE(path.stat().st_mode) if path.exists() else None)
