"""Groups tasks by the image that they need."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from rollyard.formats.codec import Message
from rollyard.tasks import folders
from rollyard.tasks import tree as trees
from rollyard.tasks.dockerfile import build_context
from rollyard.tasks.dockerfile.build_context import BuildContext
from rollyard.tasks.errors import TaskError, Unsupported
from rollyard.tasks.folders import Folder
from rollyard.tasks.harbor import config as configs
from rollyard.tasks.harbor import environments, features
from rollyard.tasks.harbor.environments import Definition
from rollyard.tasks.images import Inherited, read_images
from rollyard.tasks.recipes import build_seconds
from rollyard.tasks.task import read_config
from rollyard.util.errors import RollyardError
from rollyard.util.text import printable

LOADED = "localhost/rollyard-environment"
CHANGED = "it changed while the build was running: run the build again"
UNDELIVERED = "localhost/rollyard-unpublished"
_REPOSITORY = re.compile(r"([A-Za-z0-9.-]+(:\d+)?/)?[a-z0-9][a-z0-9._-]*(/[a-z0-9][a-z0-9._-]*)*")


class TaskProblem(Message, kw_only=True):
    """Why a task gets no image."""

    name: str
    reason: str


@dataclass(frozen=True)
class ImageNaming:
    """The name says what was built and where it went, so docker_image is the record to resume from."""

    repository: str
    flags: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if len(self.repository) > 255 or not _REPOSITORY.fullmatch(self.repository):
            raise RollyardError(f"{self.repository!r} is not a repository: write REGISTRY/NAME, with no tag")

    def image(self, build: build_context.BuildContext) -> str:
        variant = hashlib.sha256(repr(self.flags).encode()).hexdigest()[:8]
        return f"{self.repository}:{build.tag}" + (f"-{variant}" if self.flags else "")


@dataclass(frozen=True, slots=True)
class ImageUse:
    """One environment of one task."""

    task: Folder
    table: str
    folder: str
    named: str | None  # the image that it has now
    service: str | None = None

    def build_context(self) -> BuildContext:
        """Reads it afresh, since a plan holds no task's files."""
        files = trees.scan(self.task.path)
        for each in environments.definitions(read_config(files)[0], files):
            if (each.folder, each.service) == (self.folder, self.service) and each.build:
                return each.build
        raise TaskError(CHANGED)


@dataclass
class ImageGroup:
    """One image, and the tasks that need it."""

    digest: str
    image: str
    declared: Inherited  # by the Dockerfile
    seconds: float = 0
    tasks: int = 0
    waiting: list[ImageUse] = field(default_factory=list)
    inherited: Inherited | None = None  # known once any task records the image: it needs no build


@dataclass
class BuildPlan:
    """The images of a folder of tasks, by their environments' digests."""

    groups: dict[str, ImageGroup] = field(default_factory=dict)
    prebuilt: int = 0  # environments that keep the image which they name
    refused: list[TaskProblem] = field(default_factory=list)
    failed: list[TaskProblem] = field(default_factory=list)


def make(tasks: Iterable[Folder], naming: ImageNaming, *, everything: bool) -> BuildPlan:
    """Reads the tasks. With `everything`, an image that a task names already does not count."""
    plan = BuildPlan()
    for task in tasks:
        try:
            with folders.file_errors():
                _add(plan, task, naming, everything)
        except TaskError as error:
            problem = TaskProblem(name=printable(task.name), reason=printable(str(error)))
            (plan.refused if isinstance(error, Unsupported) else plan.failed).append(problem)
    return plan


def _add(plan: BuildPlan, task: Folder, naming: ImageNaming, everything: bool) -> None:
    folders.check_name(task.name)
    files = trees.scan(task.path)
    config, ignored = read_config(files)
    if needs := features.unsupported(config, files):
        raise Unsupported(needs)
    for definition in environments.definitions(config, files):
        if not definition.build and not definition.named:
            with configs.with_hints(ignored):
                raise TaskError("has neither environment/Dockerfile nor a docker_image")
        if not definition.build or (_is_settled(definition, naming) and not everything):
            plan.prebuilt += 1
            continue
        digest = definition.build.digest
        group = plan.groups.setdefault(
            digest, ImageGroup(digest, naming.image(definition.build), definition.build.declared)
        )
        group.seconds = max(group.seconds, build_seconds(config, definition))
        group.tasks += 1
        if definition.named == group.image and not everything:
            group.inherited = read_images(files).get(group.image) or definition.build.declared
        else:
            group.waiting.append(
                ImageUse(task, definition.table, definition.folder, definition.named, definition.service)
            )


def _is_settled(definition: Definition, naming: ImageNaming) -> bool:
    """Whether its image is somebody else's, or was delivered and would give way to one that is not."""
    if definition.named and not build_context.is_built(definition.named):
        return True
    delivered = definition.image is not None and not definition.image.startswith(f"{UNDELIVERED}:")
    return delivered and naming.repository == UNDELIVERED
