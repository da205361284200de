"""Where each service's image comes from."""

import posixpath
import re
from typing import NamedTuple

from rollyard.tasks.compose import schema
from rollyard.tasks.compose.document import MAIN_IMAGE, ComposeFile
from rollyard.tasks.compose.refusals import refused
from rollyard.tasks.compose.schema import MAIN, BuildSection
from rollyard.tasks.dockerfile import build_context, variants
from rollyard.tasks.dockerfile.build_context import BuildContext
from rollyard.tasks.errors import TaskError
from rollyard.tasks.tree import Tree


class ImageSource(NamedTuple):
    """A service's `image` and its `build`. `like` is the service whose built image it runs."""

    named: str | None = None
    build: BuildContext | None = None
    like: str | None = None


def source_of(file: ComposeFile, name: str, task: Tree) -> ImageSource:
    """Harbor builds `main` from the compose file's folder, unless the file says otherwise."""
    service = file.services[name]
    section = BuildSection(context=service.build) if isinstance(service.build, str) else service.build
    named = None if service.image == MAIN_IMAGE else service.image or None
    if name == MAIN:
        return ImageSource(named, _build(file, name, section or BuildSection(), task))
    if section:
        if not (build := _build(file, name, section, task)):
            raise TaskError(
                f"{file.path}: services.{name}.build: {section.context} has no {section.dockerfile}"
            )
        return ImageSource(build=build)
    if not service.image:
        raise TaskError(f"{file.path}: services.{name} has neither an image nor a build")
    builders = (
        other
        for other, each in file.services.items()
        if each.image == named and (each.build or other == MAIN)
    )
    return ImageSource(named, like=next(builders, None) if named else MAIN)


def _build(file: ComposeFile, name: str, section: BuildSection, task: Tree) -> BuildContext | None:
    context = None if re.match(r"\w+://|git@", section.context) else file.in_task(section.context)
    dockerfile = file.in_task(posixpath.join(section.context, section.dockerfile))
    if context is None or dockerfile is None:
        raise refused(name, "build", "its context or its Dockerfile lies outside the task's folder")
    inline = section.dockerfile_inline
    build = build_context.read(task, context, dockerfile, inline.encode() if inline else None)
    args = {key: value for key, value in schema.pairs(section.args).items() if value is not None}
    if not build or not (args or section.target):
        return build
    return variants.specialised(build, dockerfile, args, section.target)
