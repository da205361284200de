"""One service's process and resources, in the task format's terms."""

import re
import shlex

from msgspec.structs import replace

from rollyard.formats import variables as references
from rollyard.formats.task import Healthcheck
from rollyard.tasks.compose import document, schema
from rollyard.tasks.compose.document import ComposeFile
from rollyard.tasks.compose.refusals import refused
from rollyard.tasks.compose.schema import Command, EnvFile
from rollyard.tasks.dockerfile.health import read_healthcheck
from rollyard.tasks.errors import TaskError
from rollyard.tasks.tree import Tree

_SIZE = re.compile(r"([0-9]{1,15}(?:\.[0-9]{1,9})?) ?([kmgt]?)i?b?", re.IGNORECASE)
_BARE_REFERENCE = re.compile(r"(?<!\S)\0[^\0\s]*+\0(?!\S)")
_NUMBER = re.compile(r"[0-9]{1,6}(\.[0-9]{0,9})?|\.[0-9]{1,9}")


def words(command: Command) -> list[str] | None:
    """`command` or `entrypoint` as arguments. Compose splits text as a shell would, and runs no shell."""
    if not isinstance(command, str):
        return command

    def unquoted(match: re.Match[str]) -> str:
        use = references.whole(match[0])
        return str(replace(use, splits=True)) if use else match[0]

    try:
        return shlex.split(_BARE_REFERENCE.sub(unquoted, command))
    except ValueError as error:
        raise TaskError(
            f"the command {references.shown(command)[:100]!r} cannot be split: {error}"
        ) from error


def environment(file: ComposeFile, name: str, task: Tree) -> dict[str, str]:
    """`environment` over each `env_file`."""
    service = file.services[name]
    env: dict[str, str] = {}
    for each in [service.env_file] if isinstance(service.env_file, str) else service.env_file:
        entry = EnvFile(path=each) if isinstance(each, str) else each
        if (path := file.in_task(entry.path)) is None:
            raise refused(name, "env_file", f"{entry.path} lies outside the task's folder")
        if (read := document.read_env_file(task, path, file.scope)) is None and entry.required:
            raise TaskError(f"{file.path}: services.{name}.env_file: {path} is missing")
        env |= read or {}
    for key, value in schema.pairs(service.environment).items():
        env[key] = file.scope.passed_on(key) if value is None else value
    if (odd := next((key for key in env if not re.fullmatch(r"[ -<>-~]+", key)), None)) is not None:
        raise TaskError(f"{file.path}: services.{name}.environment: {odd[:100]!r} is not a variable's name")
    return env


def healthcheck(
    file: ComposeFile, name: str, of_image: Healthcheck | None
) -> tuple[Healthcheck | None, list[str]]:
    """The service's check or else its image's, and the arguments that run it."""
    section = file.services[name].healthcheck
    test = (
        ["CMD-SHELL", section.test] if section and isinstance(section.test, str) else section and section.test
    )
    if section and (section.disable or test == ["NONE"]):
        return None, []
    if not test:
        test = ["CMD-SHELL", of_image.command] if of_image else []
    if not test:
        return None, []
    if test[0] not in ("CMD", "CMD-SHELL") or len(test) < 2:
        raise TaskError(f"{file.path}: services.{name}.healthcheck.test must start with CMD or CMD-SHELL")
    command = list(test[1:]) if test[0] == "CMD" else " ".join(test[1:])
    arguments = command if isinstance(command, list) else ["/bin/sh", "-c", command]
    if not section:
        return of_image, arguments
    flags = {"interval": section.interval, "timeout": section.timeout, "start-period": section.start_period}
    try:
        return read_healthcheck(flags | {"retries": str(section.retries)}, command), arguments
    except TaskError as error:
        problem = str(error).replace("HEALTHCHECK --", f"services.{name}.healthcheck.")
        raise TaskError(f"{file.path}: {problem}") from error


def cpus(file: ComposeFile, name: str) -> float | None:
    """The service's limit."""
    service = file.services[name]
    if not (given := service.cpus or service.deploy.resources.limits.cpus):
        return None
    if not _NUMBER.fullmatch(given):
        raise TaskError(f"{file.path}: services.{name}: cpus is {given[:40]!r}, which is not a number")
    return float(given) or None


def memory_mb(file: ComposeFile, name: str) -> int | None:
    """The service's limit."""
    service = file.services[name]
    if not (given := service.mem_limit or service.deploy.resources.limits.memory):
        return None
    if not (match := _SIZE.fullmatch(given)):
        raise TaskError(f"{file.path}: services.{name}: {given[:40]!r} is not a size such as 512m or 2g")
    return int(float(match[1]) * 1024 ** " kmgt".index(match[2].lower() or " ")) >> 20 or None
