"""Finds a task's compose file, and reads it as Compose would under Harbor."""

import io
import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec
from dotenv.parser import parse_stream

from rollyard.formats import variables as references
from rollyard.tasks import text
from rollyard.tasks import tree as trees
from rollyard.tasks.compose import schema
from rollyard.tasks.compose.interpolation import Scope
from rollyard.tasks.compose.schema import MAIN, ComposeDocument, ServiceSection
from rollyard.tasks.errors import TaskError
from rollyard.tasks.harbor import config as configs
from rollyard.tasks.harbor import templates
from rollyard.tasks.tree import Tree
from rollyard.util import documents
from rollyard.util.errors import RollyardError

FILE, OTHER_FILE = "docker-compose.yaml", "docker-compose.yml"
MAX_SERVICES = 16
MAIN_IMAGE = "rollyard-main-image"  # what ${MAIN_IMAGE_NAME} gives
TASK_ROOT = "/.rollyard/tasks/task"  # where the task's folder seems to lie on the host
HOST_LOGS = "/.rollyard/logs"  # and the host's side of /logs
_MAX_ENV_FILE_BYTES = 32 << 10
_MAX_ENV_ENTRIES = 500
_FILLED_IN_THE_POD = ("environment", "command", "entrypoint", "working_dir", "image", "test")


@dataclass(frozen=True)
class ComposeFile:
    """A compose file with its variables expanded. It always has `main`."""

    path: str
    document: ComposeDocument
    scope: Scope
    unread: list[tuple[str, str]]  # each key that `schema` lacks, after its service's name or ""
    warnings: list[str] = field(default_factory=list)
    unset: list[str] = field(default_factory=list)  # required variables that only --env could have given

    @property
    def services(self) -> dict[str, ServiceSection]:
        return self.document.services

    def in_task(self, path: str) -> str | None:
        """A path of the host as one of the task, or None if it leaves the task's folder."""
        whole = self.on_host(path) + "/"
        return whole.removeprefix(f"{TASK_ROOT}/").rstrip("/") if whole.startswith(f"{TASK_ROOT}/") else None

    def on_host(self, path: str) -> str:
        base = "/" if path.startswith("~") else f"{TASK_ROOT}/{posixpath.dirname(self.path)}"
        return "/" + posixpath.normpath(posixpath.join(base, path)).lstrip("/")


def find(task: Tree, folder: str) -> tuple[str, dict[str, Any]] | None:
    """The file's path and content. Harbor reads no .yml, so one that has no `main` is the task's data."""
    for path in (f"{folder}/{FILE}", f"{folder}/{OTHER_FILE}"):
        try:
            if (data := trees.read(task, path, documents.MAX_BYTES)) is None:
                continue
            raw = documents.parse_yaml(text.plain(data, path), path, as_text=True) or {}
            if not isinstance(raw, dict) or not isinstance(raw.get("services") or {}, dict):
                raise TaskError(f"{path} must be a map, with a map of `services`")
        except RollyardError as error:
            if path.endswith(FILE):
                raise TaskError(str(error)) from error
        else:
            if path.endswith(FILE) or MAIN in (raw.get("services") or {}):
                return path, raw
    return None


def read(
    task: Tree, folder: str, settings: configs.EnvironmentTable, variables: Mapping[str, str]
) -> ComposeFile | None:
    """`variables` are those that --env names. None if the folder has no compose file."""
    if not (found := find(task, folder)):
        return None
    path, raw = found
    try:
        return _read(task, path, raw, settings, variables)
    except msgspec.ValidationError as error:
        raise TaskError(
            f"{path}: {configs.explain(error, ComposeDocument).replace('a table', 'a map')}"
        ) from error
    except TaskError as error:
        raise TaskError(f"{path}: {error}") from error


def read_env_file(task: Tree, path: str, scope: Scope) -> dict[str, str] | None:
    """A .env file's entries, each of which may use the ones above it. None if it is missing."""
    if (data := trees.read(task, path, _MAX_ENV_FILE_BYTES)) is None:
        return None
    found: dict[str, str] = {}
    for line in parse_stream(io.StringIO(text.plain(data, path))):
        if line.error or references.MARK in line.original.string:
            raise TaskError(f"{path} line {line.original.line} is not NAME=VALUE")
        if len(found) >= _MAX_ENV_ENTRIES:
            raise TaskError(f"{path} sets more than {_MAX_ENV_ENTRIES} variables, the limit")
        if line.key and line.value is not None:
            literal = line.original.string.partition("=")[2].lstrip().startswith("'")
            inner = Scope(scope.known, {**found, **scope.fallbacks}, scope.given)
            found[line.key] = line.value if literal else inner.expand(line.value)
    return found


def _read(
    task: Tree, path: str, raw: dict[str, Any], settings: configs.EnvironmentTable, given: Mapping[str, str]
) -> ComposeFile:
    folder = posixpath.dirname(path)

    def scope_of(variables: Mapping[str, str]) -> Scope:
        known = {**variables, **templates.resolve(settings.env, variables, []), **_harbors(folder, settings)}
        return Scope(known, read_env_file(task, f"{folder}/.env", Scope(known)) or {})

    file = ComposeFile(path, ComposeDocument(), scope_of(given), [])
    # `tasks build` and a push must come to one image, whatever --env either was given.
    for_builds = scope_of({}) if given else file.scope

    def expand(node: Any, place: tuple[str, ...]) -> Any:
        if isinstance(node, dict):
            if not all(isinstance(key, str) and references.MARK not in key for key in node):
                raise TaskError(f"{'.'.join(place)} has a key that is not a name")
            keep_empty = place[-1:] in (
                ("environment",),
                ("args",),
                ("depends_on",),
                ("networks",),
                ("volumes",),
            )
            entries = ((key, each) for key, each in node.items() if each is not None or keep_empty)
            return {key: expand(each, (*place, key)) for key, each in entries}
        if isinstance(node, list):
            return [expand(each, place) for each in node]
        if not isinstance(node, str):
            return node
        key = place[2:4] if place[0] == "services" else ()
        value = (for_builds if key[:1] == ("build",) else file.scope).expand(node)
        late = key and (key[0] in _FILLED_IN_THE_POD or key == ("healthcheck", "test"))
        return value if late and place[1:3] != (MAIN, "image") else _now(value, ".".join(place), file)

    services = _started(raw.get("services") or {})
    parts = {key: each for key, each in raw.items() if not str(key).startswith("x-")}
    plain = expand(parts | {"services": services}, ())
    document = msgspec.convert(plain, ComposeDocument, strict=False)
    file.unread.extend(_unread(plain))
    file.warnings.extend(templates.stored(name) for name in sorted(file.scope.given) if name in given)
    return ComposeFile(path, document, file.scope, file.unread, file.warnings, file.unset)


def _started(services: dict[str, Any]) -> dict[str, Any]:
    """The services that `docker compose up` starts, each with what it `extends` in the same file."""
    if len(services) > MAX_SERVICES:
        raise TaskError(f"it has more than {MAX_SERVICES} services, the limit")

    def extended(name: str, depth: int) -> Any:
        own = services[name] or {}
        base = own.get("extends") if isinstance(own, dict) else None
        base = base.get("service") if isinstance(base, dict) and "file" not in base else base
        if not isinstance(base, str):
            return own
        if base not in services or depth > MAX_SERVICES:
            raise TaskError(f"{name} extends {base}, which is missing or extends it in turn")
        return _merged(extended(base, depth + 1), {key: own[key] for key in own if key != "extends"}, "")

    whole: dict[str, Any] = {MAIN: {}} | {name: extended(name, 0) for name in services}
    return {
        name: each for name, each in whole.items() if not (isinstance(each, dict) and each.get("profiles"))
    }


def _merged(base: Any, own: Any, key: str) -> Any:
    """Maps merge, and lists other than commands add up."""
    if key in ("environment", "args"):
        base, own = (schema.pairs(msgspec.convert(each or {}, schema.Pairs)) for each in (base, own))
    if isinstance(base, dict) and isinstance(own, dict):
        return base | {name: _merged(base.get(name), each, name) for name, each in own.items()}
    adds = isinstance(base, list) and isinstance(own, list) and key not in ("command", "entrypoint", "test")
    return base + own if adds else own


def _now(value: str, place: str, file: ComposeFile) -> str:
    """A value that shapes the pod or an image, and so cannot wait for a Rollout's variables."""
    uses = [use for use, _ in references.uses(value)]
    flag = "--build-arg" if ".build" in place else "--env"
    file.warnings.extend(
        f"{file.path}: ${use.name} in {place} is read with the task, so only {flag} can set it"
        for use in uses
    )
    required = {use.name: "" for use in uses if use.if_unset is None}
    file.unset.extend(required)
    return references.settle(value, required)


def _harbors(folder: str, settings: configs.EnvironmentTable) -> dict[str, str]:
    """The variables that Harbor gives to Compose."""
    context = f"{TASK_ROOT}/{folder}"
    found = {"CONTEXT_DIR": context, "MAIN_IMAGE_NAME": MAIN_IMAGE, "PREBUILT_IMAGE_NAME": MAIN_IMAGE}
    for name, log in (("VERIFIER_LOGS", "verifier"), ("AGENT_LOGS", "agent"), ("ARTIFACTS", "artifacts")):
        found |= {f"ENV_{name}_PATH": f"/logs/{log}", f"HOST_{name}_PATH": f"{HOST_LOGS}/{log}"}
    found["CPUS"] = f"{settings.cpus:g}" if settings.cpus else ""
    found["MEMORY"] = f"{settings.memory_mb}M" if settings.memory_mb else ""
    return found


def _unread(plain: dict[str, Any]) -> Iterator[tuple[str, str]]:
    tables = [
        ("", plain, ComposeDocument),
        *((name, each, ServiceSection) for name, each in plain["services"].items()),
    ]
    for service, table, kind in tables:
        known = kind.__struct_fields__
        yield from (
            (service, key)
            for key, each in table.items()
            if each and key not in known and not re.match("x-", key)
        )
