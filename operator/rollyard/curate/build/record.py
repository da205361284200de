"""Writes a built image's name into a task."""

import stat
from pathlib import Path

from rollyard.curate.build.plan import Group, Use
from rollyard.curate.files import replace
from rollyard.formats import codec
from rollyard.tasks import config as configs
from rollyard.tasks import edits, notes, recipes
from rollyard.tasks import tree as trees
from rollyard.tasks.errors import TaskError


def image(use: Use, group: Group) -> None:
    """task.toml goes last, because it is what marks the task as done."""
    files = trees.scan(use.task.path)
    data = trees.read(files, configs.FILE, configs.MAX_BYTES) or b""
    if use.folder == "tests" and configs.parse(data)[0].verifier.environment is None:
        data = edits.add_verifier_environment(data)
    recipe = recipes.read(files, use.folder)
    if recipe is None or recipe.digest != group.digest:
        raise TaskError("it changed while the build was running: run the build again")
    edited = edits.set_key(data, use.table, "docker_image", group.image)
    if group.inherited and group.inherited != recipe.declared:
        known = {name: each for name, each in notes.images(files).items() if name.encode() in edited}
        listed = notes.Images(images=known | {group.image: group.inherited})
        _replace(use.task.path / notes.IMAGES, codec.encode(listed, pretty=True))
    _replace(use.task.path / configs.FILE, edited)


def _replace(path: Path, data: bytes) -> None:
    replace(path, data, stat.S_IMODE(path.stat().st_mode) if path.exists() else None)
