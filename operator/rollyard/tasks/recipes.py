"""What it takes to build an environment that has no image."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from rollyard.formats.build import CONTEXT, DOCKERFILE, StoredRecipe
from rollyard.tasks import bundles
from rollyard.tasks import tree as trees
from rollyard.tasks.dockerfile import parser
from rollyard.tasks.dockerfile.build_context import BuildContext
from rollyard.tasks.errors import TaskError
from rollyard.tasks.harbor.config import TaskConfig
from rollyard.tasks.harbor.environments import Definition
from rollyard.tasks.tree import Tree


@dataclass(frozen=True)
class Recipe:
    """A Dockerfile with its context, and the time that its build may take."""

    build: BuildContext
    seconds: float

    @property
    def digest(self) -> str:
        """The `Environment.digest` that it builds."""
        return self.build.digest

    @property
    def files(self) -> Tree:
        """What is stored: only what the digest covers, so that equal digests give equal images."""
        used = {path: replace(entry, mode=entry.mode & ~0o020) for path, entry in self.build.used.items()}
        return {
            DOCKERFILE: trees.file(self.build.source),
            CONTEXT: trees.FOLDER,
            **trees.under(CONTEXT, used),
        }


def recipes_of(config: TaskConfig, definitions: Iterable[Definition]) -> list[Recipe]:
    """For those of a task's environments that have no image."""
    return [
        Recipe(each.build, build_seconds(config, each))
        for each in definitions
        if each.build and not each.image
    ]


def build_seconds(config: TaskConfig, definition: Definition) -> float:
    """The time limit of one environment's build."""
    settings = (definition.folder == "tests" and config.verifier.environment) or config.environment
    return settings.build_timeout_sec


def unpack(archive: Path, into: Path, stored: StoredRecipe, digest: str) -> None:
    """Writes out a stored recipe. It must have `digest`, since other datasets will share the image."""
    bundles.unpack(archive, into, stored.archive or "")
    source = (into / DOCKERFILE).read_bytes()
    build = BuildContext(source, parser.parse(source, DOCKERFILE), trees.scan(into / CONTEXT))
    if build.digest != digest:
        raise TaskError(
            f"the stored build context does not have the digest {digest}: remove any setuid or sticky bit "
            "from its files, and push the task again"
        )
    for folder in build.empty_folders():
        (into / CONTEXT / folder).mkdir(parents=True, exist_ok=True)
