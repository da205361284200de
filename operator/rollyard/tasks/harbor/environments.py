"""The agent's environment and the verifier's, from task.toml and the Dockerfiles."""

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass

from rollyard.formats.task import Environment, Healthcheck, Placement
from rollyard.tasks import tree as trees
from rollyard.tasks.dockerfile import build_context
from rollyard.tasks.dockerfile.build_context import BuildContext
from rollyard.tasks.errors import TaskError
from rollyard.tasks.harbor import config as configs
from rollyard.tasks.harbor import features, mcp, templates
from rollyard.tasks.images import Inherited, read_images
from rollyard.tasks.placements import Place, read_placements
from rollyard.tasks.tree import Tree

EMPTY = "empty"  # a folder of the bundle, the source of a placement that only makes a folder
MOUNTED = ("/tests", "/solution", "/logs", "/setup_files", "/rollyard")
_OTHER_COMPOSE = "docker-compose.yml"  # Harbor runs only the .yaml, which is refused
_KEEP_ALIVE = ("sh", "-c", "sleep infinity")  # Harbor replaces CMD with this, so ENTRYPOINT receives it


@dataclass(frozen=True)
class Definition:
    """Where an image comes from."""

    table: str  # of task.toml
    folder: str
    named: str | None
    build: BuildContext | None

    @property
    def image(self) -> str | None:
        return None if self.named and self.build and self.build.outdates(self.named) else self.named


def definitions(config: configs.TaskConfig, task: Tree) -> list[Definition]:
    """The agent's, and then the verifier's if it has an image of its own, which carries the tests."""
    image = config.environment.docker_image or None
    found = [Definition("environment", "environment", image, build_context.read(task, "environment"))]
    if config.separate:
        own = config.verifier.environment
        image, build = (own.docker_image or None) if own else None, build_context.read(task, "tests")
        if image or build:
            found.append(Definition("verifier.environment", "tests", image, build))
    return found


def describe(
    config: configs.TaskConfig,
    settings: configs.EnvironmentTable,
    definition: Definition,
    task: Tree,
    variables: Mapping[str, str],
    warnings: list[str],
) -> Environment:
    build, image = definition.build, definition.image
    if not (build or image):
        raise TaskError("has no environment: add environment/Dockerfile, or docker_image under [environment]")
    warnings += _warnings(definition)
    if build and _OTHER_COMPOSE in build.files and _OTHER_COMPOSE not in build.used:
        warnings.append(f"{definition.folder}/{_OTHER_COMPOSE} is ignored: none of its services is started")
    built = read_images(task).get(image or "") or (build.declared if build else Inherited())
    if settings.workdir and not posixpath.isabs(settings.workdir):
        raise TaskError(f"task.toml: workdir must be an absolute path, and is {settings.workdir!r}")
    is_main = definition.folder == "environment"
    uploads = is_main and not build and trees.below(task, trees.follow(task, "environment"))
    return Environment(
        image=image,
        digest=build.digest if build else None,
        workdir=settings.workdir or None,
        user=built.user,
        entrypoint=started_with(built.entrypoint),
        env=templates.resolve(settings.env, variables, warnings),
        healthcheck=healthcheck_of(settings.healthcheck) if settings.healthcheck else None,
        image_healthcheck=build.dockerfile.final.healthcheck if build else None,
        placements=[_placement(place) for place in read_placements(task)] if is_main else [],
        upload="environment" if uploads else None,
        cpus=settings.cpus or None,
        memory_mb=settings.memory_mb or None,
        storage_mb=settings.storage_mb or None,
        gpus=settings.gpus or None,
        gpu_types=settings.gpu_types,
        network=features.network_modes(config)[0] == "public",
        mcp_servers=mcp.servers(settings),
        skills_dir=settings.skills_dir or None,
    )


def started_with(entrypoint: list[str]) -> list[str]:
    """The command that a sandbox starts in the background for its image's ENTRYPOINT, if any."""
    return [*entrypoint, *_KEEP_ALIVE] if any(entrypoint) else []


def is_root(user: str | int | None) -> bool:
    return str(user or "root").partition(":")[0] in ("root", "0")


def is_within(path: str, folder: str) -> bool:
    return f"{path.rstrip('/')}/".startswith(f"{folder.rstrip('/')}/")


def _warnings(definition: Definition) -> list[str]:
    found = []
    if definition.named and not definition.image:
        found.append(
            f"{definition.folder}/ has changed since its image was built: run `rollyard tasks build`"
        )
    if definition.build and definition.folder == "environment":
        for each in definition.build.dockerfile.last_stage():
            if each.keyword in ("COPY", "ADD") and each.value:
                destination = each.before.absolute(each.arguments()[-1]) or ""
                hidden = [mount for mount in MOUNTED if is_within(destination, mount)]
                found += [
                    f"the Dockerfile copies into {mount}, which the pod mounts over" for mount in hidden
                ]
    return found


def healthcheck_of(check: configs.HealthcheckTable) -> Healthcheck:
    """A table of task.toml, as the manifest has it."""
    return Healthcheck(
        command=check.command,
        interval_seconds=check.interval_sec,
        timeout_seconds=check.timeout_sec,
        start_period_seconds=check.start_period_sec,
        start_interval_seconds=check.start_interval_sec,
        retries=check.retries,
    )


def _placement(place: Place) -> Placement:
    chmod = int(place.chmod, 8) if place.chmod else None
    return Placement(
        source=place.source or EMPTY, destination=place.destination, chown=place.chown, chmod=chmod
    )
