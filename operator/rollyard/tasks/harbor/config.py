"""task.toml as Harbor 0.26 reads it. Legacy spellings are normalised here, once."""

import contextlib
import difflib
import itertools
import math
import re
import tomllib
import typing
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field

from rollyard.tasks import text
from rollyard.tasks.errors import TaskError

FILE = "task.toml"
MAX_BYTES = 256 << 10
MAX_STEPS = 50
_MAX_NESTING = 32
_MAX_WARNINGS = 20
# tomllib needs memory in the square of a dotted key's length.
_KEY_PART = r"""(?:[\w-]++|"(?:\\.|[^"\\\n])*+"|'[^'\n]*+')[ \t]*+\.[ \t]*+"""
_DEEP_KEY = re.compile(rf"(?:^|[\[{{,])[ \t]*+(?:{_KEY_PART}){{{_MAX_NESTING}}}", re.MULTILINE)
_MEGABYTES = {"G": 1024, "M": 1, "K": 1 / 1024}

Seconds = Annotated[float, Meta(ge=0, le=1e9)]
Timeout = Annotated[float, Meta(gt=0)]
Count = Annotated[int, Meta(ge=0, le=1 << 40)]
Words = Annotated[str, Meta(pattern=r"\A[^\x00]*\Z")]
HeaderName = Annotated[str, Meta(pattern=r"\A[!#$%&'*+.^_`|~0-9A-Za-z-]+\Z")]
Variables = dict[Annotated[str, Meta(pattern=r"\A[^=\x00]+\Z")], Words]


class NetworkTable(Struct, kw_only=True):
    network_mode: Literal["public", "no-network", "allowlist"] | None = None
    allowed_hosts: list[str] | None = None

    def __post_init__(self) -> None:
        if self.allowed_hosts and self.network_mode != "allowlist":
            raise ValueError('allowed_hosts needs network_mode = "allowlist"')


class HealthcheckTable(Struct, kw_only=True):
    command: Words
    interval_sec: Seconds = 5
    timeout_sec: Seconds = 30
    start_period_sec: Seconds = 0
    start_interval_sec: Seconds = 5
    retries: Count = 3


class McpTable(Struct, kw_only=True):
    name: Words
    transport: Literal["stdio", "sse", "streamable-http", "http"] = "sse"
    url: Words | None = None
    command: Words | None = None
    args: list[Words] = []
    headers: dict[HeaderName, Annotated[str, Meta(pattern=r"\A[^\x00\r\n]*\Z")]] = {}

    def __post_init__(self) -> None:
        key = "command" if self.transport == "stdio" else "url"
        if not getattr(self, key):
            raise ValueError(f'transport = "{self.transport}" needs a {key}')
        if self.transport == "stdio" and self.headers:
            raise ValueError('transport = "stdio" takes no headers')


class EnvironmentTable(NetworkTable, kw_only=True):
    build_timeout_sec: Timeout = 600
    docker_image: Annotated[str, Meta(pattern=r"\A(?!-)[!-~]*\Z", max_length=512)] | None = None
    os: str = "linux"
    cpus: Annotated[float, Meta(ge=0, le=1e6)] | None = None
    memory_mb: Count | None = None
    storage_mb: Count | None = None
    gpus: Count | None = None
    gpu_types: list[str] = []
    tpu: dict[str, Any] | None = None
    mcp_servers: list[McpTable] = []
    env: Variables = {}
    skills_dir: Words | None = None
    healthcheck: HealthcheckTable | None = None
    workdir: Words | None = None
    allow_internet: bool | None = None
    memory: Any = None
    storage: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.os = self.os.lower()
        if self.os not in ("linux", "windows"):
            raise ValueError('os must be "linux" or "windows"')
        if self.network_mode is None:
            self.network_mode = "no-network" if self.allow_internet is False else "public"
        self.memory_mb = _legacy_size("memory", self.memory, self.memory_mb)
        self.storage_mb = _legacy_size("storage", self.storage, self.storage_mb)


class AgentTable(NetworkTable, kw_only=True):
    timeout_sec: Timeout | None = None
    user: Words | Count | None = None


class CollectTable(Struct, kw_only=True):
    command: Words
    service: str = "main"
    timeout_sec: Seconds = 60
    user: Words | Count | None = None


class VerifierTable(AgentTable, kw_only=True):
    env: Variables = {}
    environment_mode: Literal["shared", "separate"] | None = None
    environment: EnvironmentTable | None = None
    collect: list[CollectTable] = []

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.environment and self.environment_mode == "shared":
            raise ValueError('[verifier.environment] needs environment_mode = "separate"')

    @property
    def separate(self) -> bool:
        return self.environment is not None or self.environment_mode == "separate"


class SolutionTable(Struct, kw_only=True):
    env: Variables = {}


class ArtifactTable(Struct, kw_only=True):
    source: Words
    destination: Words | None = None
    exclude: list[str] = []
    service: str | None = None


class StepTable(Struct, kw_only=True):
    name: str
    agent: AgentTable = field(default_factory=AgentTable)
    verifier: VerifierTable = field(default_factory=VerifierTable)
    min_reward: float | dict[str, float] | None = None
    healthcheck: HealthcheckTable | None = None
    artifacts: list[Words | ArtifactTable] = []


class PackageTable(Struct, kw_only=True):
    name: str
    version: str | None = None
    description: str = ""
    authors: list[dict[str, Any]] = []
    keywords: list[str] = []


class TaskConfig(Struct, kw_only=True):
    schema_version: Any = None
    version: Any = None
    task: PackageTable | None = None
    source: str | None = None
    metadata: dict[str, Any] = {}
    agent: AgentTable = field(default_factory=AgentTable)
    verifier: VerifierTable = field(default_factory=VerifierTable)
    environment: EnvironmentTable = field(default_factory=EnvironmentTable)
    solution: SolutionTable = field(default_factory=SolutionTable)
    artifacts: list[Words | ArtifactTable] = []
    steps: Annotated[list[StepTable], Meta(max_length=MAX_STEPS)] = []
    multi_step_reward_strategy: Literal["mean", "final"] | None = None

    @property
    def separate(self) -> bool:
        """Whether any of its tests run in an environment of their own."""
        return any(map(self.is_separate, self.steps)) if self.steps else self.verifier.separate

    def is_separate(self, step: StepTable) -> bool:
        own = step.verifier
        return own.separate if own.environment or own.environment_mode else self.verifier.separate

    def declared_artifacts(self) -> list[ArtifactTable]:
        """Its own, and then its steps'."""
        given = [*self.artifacts, *(each for step in self.steps for each in step.artifacts)]
        return [ArtifactTable(source=each) if isinstance(each, str) else each for each in given]


def parse(data: bytes) -> tuple[TaskConfig, list[str]]:
    """The settings, and a warning for each key that has no effect."""
    source = text.plain(data, FILE)
    try:
        if _DEEP_KEY.search(source):
            raise RecursionError
        table = tomllib.loads(source)
        config = msgspec.convert(table, TaskConfig, strict=False)
        config.metadata = _as_json(config.metadata, 0)
    except RecursionError as error:
        raise TaskError(f"{FILE} is nested more than {_MAX_NESTING} deep, the limit") from error
    except msgspec.ValidationError as error:
        raise TaskError(f"{FILE}: {explain(error)}") from error
    except ValueError as error:
        raise TaskError(f"{FILE} is not valid TOML: {error}") from error
    for artifact in config.declared_artifacts():
        _check_artifact(artifact)
    return config, list(itertools.islice(_ignored(table, config, ""), _MAX_WARNINGS))


def explain(error: msgspec.ValidationError, kind: type[Struct] = TaskConfig) -> str:
    """The key at fault, and what is wrong with it. `kind` is what was being read."""
    problem, _, place = str(error).partition(" - at ")
    problem = re.sub(r"Expected `str` matching regex .*", "holds a character that is not allowed", problem)
    problem = problem.replace(" | null", "").replace("`object`", "a table").replace("Object", "The table is")
    key = place.replace("`", "").replace("$.", "").replace("key in ", "a name in ")
    if choices := dict(_choices(kind)).get(key.rpartition(".")[2]):
        problem += f": write one of {', '.join(choices)}"
    return f"{key}: {problem}" if key else problem


def _choices(kind: Any, name: str = "") -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each key that takes one of a few words, with those words."""
    if typing.get_origin(kind) is Literal:
        yield name, typing.get_args(kind)
    elif isinstance(kind, type) and issubclass(kind, Struct):
        for key, hint in typing.get_type_hints(kind).items():
            yield from _choices(hint, key)
    else:
        for argument in typing.get_args(kind):
            yield from _choices(argument, name)


def _legacy_size(key: str, legacy: object, megabytes: int | None) -> int | None:
    if not isinstance(legacy, str):
        return megabytes
    match = re.fullmatch(r"\s*(\d{1,9}\.?\d*|\.\d+)\s*([GMK])(?:I?B|I)?\s*", legacy.upper())
    if not match:
        raise ValueError(f'{key} = "{legacy[:40]}" is not a size such as "2G" or "512M"')
    size = int(float(match[1]) * _MEGABYTES[match[2]])
    if megabytes not in (None, size):
        raise ValueError(f"{key} is {size} MB but {key}_mb is {megabytes}: keep only {key}_mb")
    return size


def _check_artifact(artifact: ArtifactTable) -> None:
    if not artifact.source or ".." in artifact.source.split("/"):
        raise TaskError(f"{FILE}: the artifact source {artifact.source!r} must be a path without '..'")
    if destination := artifact.destination:
        parts = [part for part in destination.split("/") if part not in ("", ".")]
        if destination.startswith("/") or "\\" in destination or ".." in parts or not parts:
            raise TaskError(
                f"{FILE}: the artifact destination {destination!r} must be relative, without '..'"
            )


def _as_json(value: Any, depth: int) -> Any:
    """TOML also has dates, infinities and integers of any size."""
    if depth > _MAX_NESTING:
        raise RecursionError
    if isinstance(value, dict):
        return {key: _as_json(each, depth + 1) for key, each in value.items()}
    if isinstance(value, list):
        return [_as_json(each, depth + 1) for each in value]
    if isinstance(value, int | float):
        fits = abs(value) < 1 << 63 if isinstance(value, int) else math.isfinite(value)
        return value if fits else str(value)
    return value if isinstance(value, str) else value.isoformat()


def _ignored(raw: Any, parsed: Any, prefix: str) -> Iterator[str]:
    if isinstance(parsed, list):
        for each, item in zip(raw, parsed, strict=True):
            yield from _ignored(each, item, prefix)
    elif isinstance(parsed, Struct):
        for key, value in raw.items():
            if key not in parsed.__struct_fields__:
                nearest = _nearest(key, prefix, parsed.__struct_fields__)
                yield f"{FILE}: unknown key {prefix}{key} is ignored; the nearest known key is {nearest}"
            elif key in ("memory", "storage") and not isinstance(value, str):
                yield f"{FILE}: {prefix}{key} is ignored, because it has no unit; write {key}_mb"
            else:
                yield from _ignored(value, getattr(parsed, key), f"{prefix}{key}.")


def _nearest(key: str, prefix: str, known: tuple[str, ...]) -> str:
    """The known key that was most likely meant, in this table or else in a usual one."""
    places = {
        name: f"{table}.{name}"
        for table in ("verifier", "agent", "environment")
        for name in typing.get_type_hints(TaskConfig)[table].__struct_fields__
    } | {name: prefix + name for name in known}
    spelled = re.sub(r"[- ]|(?<=[a-z])(?=[A-Z])", "_", key[:100]).lower()
    contained = [name for name in known if spelled in name.split("_")]
    close = difflib.get_close_matches(spelled, places, n=1, cutoff=0.8) or contained
    return places[(close or difflib.get_close_matches(spelled, known, n=1, cutoff=0))[0]]


@contextlib.contextmanager
def with_hints(ignored: Sequence[str]) -> Iterator[None]:
    """Adds the warnings of ignored keys to a task's error, since a misspelt key is often its cause."""
    try:
        yield
    except TaskError as error:
        error.args = ("; ".join([str(error), *ignored[:3]]),)
        raise
