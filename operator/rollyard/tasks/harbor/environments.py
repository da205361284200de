"""The agent's environment and the verifier's, from task.toml and the Dockerfiles."""

import dataclasses
import posixpath
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from rollyard.formats.task import Environment, Healthcheck, Placement, Service
from rollyard.tasks import tree as trees
from rollyard.tasks.compose import project as projects
from rollyard.tasks.compose.document import OTHER_FILE
from rollyard.tasks.compose.project import Project
from rollyard.tasks.compose.schema import MAIN
from rollyard.tasks.dockerfile import build_context
from rollyard.tasks.dockerfile.build_context import BuildContext
from rollyard.tasks.errors import TaskError
from rollyard.tasks.harbor import config as configs
from rollyard.tasks.harbor import mcp, templates
from rollyard.tasks.images import Inherited, read_images, read_service_images
from rollyard.tasks.placements import Place, read_placements
from rollyard.tasks.tree import Tree

EMPTY = "empty"  # a folder of the bundle, the source of a placement that only makes a folder
MOUNTED = ("/tests", "/solution", "/logs", "/setup_files", "/rollyard")
_KEEP_ALIVE = ("sh", "-c", "sleep infinity")  # Harbor replaces CMD with this, so ENTRYPOINT receives it


@dataclass(frozen=True)
class Definition:
    """Where an image comes from."""

    table: str  # of task.toml
    folder: str
    named: str | None
    build: BuildContext | None
    project: Project | None = None  # the folder's compose file
    service: str | None = None  # the one of its services that this is for, unless that is `main`

    @property
    def image(self) -> str | None:
        return None if self.named and self.build and self.build.outdates(self.named) else self.named


def definitions(
    config: configs.TaskConfig, task: Tree, variables: Mapping[str, str] | None = None
) -> list[Definition]:
    """The agent's; the verifier's if it has an image of its own, which carries the tests; and each service's.

    Raises Unsupported for a compose file that a pod cannot run.
    """

    def define(table: str, folder: str, settings: configs.EnvironmentTable | None) -> Definition:
        named = (settings and settings.docker_image) or None
        if not (project := projects.read(task, folder, settings or config.environment, variables or {})):
            return Definition(table, folder, named, build_context.read(task, folder))
        image, build, _ = project.sources[MAIN]
        # Beside a build, `image` is only the name that Compose gives to the result.
        is_a_tag = build and (not named or build_context.is_built(named) or project.file.services[MAIN].build)
        return Definition(table, folder, named if is_a_tag else image or named, build, project)

    found = [define("environment", "environment", config.environment)]
    if config.separate:
        own = define("verifier.environment", "tests", config.verifier.environment)
        found += [own] if own.named or own.build else []
    if project := found[0].project:
        recorded = read_service_images(task)
        for name in (each.name for each in project.services):
            source = project.sources[owner := project.sources[name].like or name]
            named = recorded.get(name) if source.build else source.named
            own = Definition("environment", "environment", named, source.build)
            found.append(
                dataclasses.replace(found[0] if owner == MAIN else own, project=project, service=name)
            )
    return found


def describe_services(definitions: Iterable[Definition], warnings: list[str]) -> list[Service]:
    """In the order to start them."""
    found = []
    for each in definitions:
        if each.project and each.service:
            service = next(one for one in each.project.services if one.name == each.service)
            digest = each.build.digest if each.build else None
            found.append(
                replace(service, environment=replace(service.environment, image=each.image, digest=digest))
            )
            if each.named and not each.image:
                warnings.append(
                    f"{each.service} has changed since its image was built: run `rollyard tasks build`"
                )
    return found


def describe(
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
    if build and not definition.project and OTHER_FILE in build.files.keys() - build.used.keys():
        warnings.append(f"{definition.folder}/{OTHER_FILE} is ignored, since it has no service named main")
    built = read_images(task).get(image or "") or (build.declared if build else Inherited())
    if settings.workdir and not posixpath.isabs(settings.workdir):
        raise TaskError(f"task.toml: workdir must be an absolute path, and is {settings.workdir!r}")
    is_main = definition.folder == "environment"
    uploads = is_main and not build and trees.below(task, trees.follow(task, "environment"))
    environment = Environment(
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
        mcp_servers=mcp.servers(settings),
        skills_dir=settings.skills_dir or None,
    )
    if not (project := definition.project):
        return environment
    if project.file.unset:
        name = project.file.unset[0]
        raise TaskError(f"{project.file.path} needs ${name} when the task is read: pass --env {name}=VALUE")
    warnings += project.warnings
    return projects.over_main(project, environment, built.entrypoint, _KEEP_ALIVE, task)


def entrypoint_with(environment: Environment, of_image: list[str]) -> list[str]:
    """What a sandbox starts, once its image has shown an ENTRYPOINT that the task's files did not."""
    if environment.command and environment.entrypoint == environment.command:
        return [*filter(None, of_image), *environment.command]
    return environment.entrypoint or started_with(of_image)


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
