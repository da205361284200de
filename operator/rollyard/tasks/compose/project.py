"""A compose file, checked whole, and what it makes of the sandbox and of the services beside it."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from rollyard.formats.task import Environment, Service
from rollyard.tasks.compose import builds, document, network, order, refusals, settings
from rollyard.tasks.compose.builds import ImageSource
from rollyard.tasks.compose.document import ComposeFile
from rollyard.tasks.compose.mounts import Mounts, read_mounts
from rollyard.tasks.compose.refusals import refused
from rollyard.tasks.compose.schema import MAIN
from rollyard.tasks.errors import TaskError
from rollyard.tasks.harbor.config import EnvironmentTable
from rollyard.tasks.tree import Tree

# Commands whose one purpose is to keep a container from ending, which the sandbox does not need.
_IDLE = re.compile(r"((/bin/)?(ba)?sh( -l?c |$))?'?(sleep (inf|infinity)|tail -f /dev/null)?'?")


@dataclass(frozen=True)
class Project:
    """What a compose file asks for, all of which a pod can give."""

    file: ComposeFile
    sources: dict[str, ImageSource]
    mounts: Mounts
    hosts: dict[str, str]
    offline: bool
    services: list[Service]  # in the order to start them, and without their images
    warnings: list[str]


def read(task: Tree, folder: str, table: EnvironmentTable, variables: Mapping[str, str]) -> Project | None:
    """None if the folder has no compose file. Raises Unsupported for one that a pod cannot run."""
    if not (file := document.read(task, folder, table, variables)):
        return None
    warnings = refusals.check(file)
    if folder != "environment" and (other := next((name for name in file.services if name != MAIN), None)):
        raise refused(other, "", f"the agent would reach a service of {file.path}, since they share a pod")
    sources = {name: builds.source_of(file, name, task) for name in file.services}
    network.check_ports(file, sources)
    mounts = read_mounts(file, task)
    services = {
        name: _service(file, name, sources[sources[name].like or name], mounts, task)
        for name in file.services
        if name != MAIN
    }
    main_is_checked = [MAIN] if file.services[MAIN].healthcheck else []
    checked = [*main_is_checked, *(name for name, each in services.items() if each.healthcheck)]
    return Project(
        file=file,
        sources=sources,
        mounts=mounts,
        hosts=network.host_names(file),
        offline=network.is_offline(file),
        services=[services[name] for name in order.start_order(file, checked)],
        warnings=[*warnings, *file.warnings, *mounts.warnings],
    )


def over_main(
    project: Project, base: Environment, entrypoint: Sequence[str], keep_alive: Sequence[str], task: Tree
) -> Environment:
    """`base`, from task.toml and the image, as `main` changes it. `entrypoint` is the image's.

    Harbor lays task.toml's env over the file's, and the file's limits over task.toml's.
    """
    file = project.file
    main = file.services[MAIN]
    own, command = settings.words(main.entrypoint), settings.words(main.command)
    if own is None and _IDLE.fullmatch(shlex.join(command or [])):
        started, command = base.entrypoint, None
    else:
        started = [
            *filter(None, entrypoint if own is None else own),
            *(keep_alive if command is None else command),
        ]
    return replace(
        base,
        workdir=base.workdir or _workdir(file, MAIN),
        user=main.user or base.user,
        switches_user=bool(main.user),
        entrypoint=started,
        env=settings.environment(file, MAIN, task) | base.env,
        command=command or [] if own is None else [],
        image_healthcheck=None if main.healthcheck else base.image_healthcheck,
        compose_healthcheck=main.healthcheck and settings.healthcheck(file, MAIN, base.image_healthcheck)[0],
        network=not project.offline,
        upload=None,
        cpus=settings.cpus(file, MAIN) or base.cpus,
        memory_mb=settings.memory_mb(file, MAIN) or base.memory_mb,
        mounts=project.mounts.by_service[MAIN],
    )


def _service(file: ComposeFile, name: str, source: ImageSource, mounts: Mounts, task: Tree) -> Service:
    section, finishes = file.services[name], name in order.finishing(file)
    of_image = source.build.dockerfile.final.healthcheck if source.build else None
    check, arguments = (None, []) if finishes else settings.healthcheck(file, name, of_image)
    entrypoint, command = settings.words(section.entrypoint), settings.words(section.command) or []
    if entrypoint is not None and not any(entrypoint):  # it clears the image's
        if not command:
            raise TaskError(f"{file.path}: services.{name} clears its entrypoint, and has no command")
        entrypoint, command = command, []
    policy = section.deploy.restart_policy
    return Service(
        name=name,
        environment=Environment(
            workdir=_workdir(file, name),
            user=_numeric_user(name, section.user),
            env=settings.environment(file, name, task),
            cpus=settings.cpus(file, name),
            memory_mb=settings.memory_mb(file, name),
            mounts=mounts.by_service[name],
        ),
        entrypoint=entrypoint or [],
        command=command,
        healthcheck=check,
        health_command=arguments,
        finishes=finishes,
        restarts=section.restart not in ("no", "false")
        or bool(policy and policy.get("condition") != "none")
        or MAIN in section.dependencies,
        read_only=section.read_only,
    )


def _workdir(file: ComposeFile, name: str) -> str | None:
    workdir = file.services[name].working_dir or None
    if workdir and workdir[0] not in "/\0":
        raise TaskError(f"{file.path}: services.{name}.working_dir must be an absolute path")
    return workdir


def _numeric_user(name: str, user: str | None) -> str | None:
    numbers = [{"root": "0"}.get(part, part) for part in (user or "").split(":")]
    if user and not re.fullmatch(r"[0-9]{1,9}(:[0-9]{1,9})?", ":".join(numbers)):
        raise refused(name, "user", f"a pod takes a user by number: write the id of {user[:40]}")
    return ":".join(numbers) or None
