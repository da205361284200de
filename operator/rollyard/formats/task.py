"""A task as the operator and the sidecar see it: normalised once, when it is pushed."""

from typing import Any, Literal

from msgspec.structs import replace

from rollyard.formats.codec import Message

ANY_HOST = "*"


class Healthcheck(Message, kw_only=True):
    """A shell command that succeeds once a container is ready."""

    command: str
    interval_seconds: float = 5
    timeout_seconds: float = 30
    start_period_seconds: float = 0
    start_interval_seconds: float = 5
    retries: int = 3

    @property
    def longest_seconds(self) -> float:
        """How long it can take to fail."""
        tries = max(self.retries, 1) * (self.interval_seconds + self.timeout_seconds)
        return self.start_period_seconds + self.timeout_seconds + tries


class Placement(Message, kw_only=True):
    """Puts data of the bundle where a COPY would have, before ENTRYPOINT starts.

    `source` is a path in the bundle and `destination` is absolute. A folder's contents merge into
    `destination`. A file lands at `destination`, or inside it when `destination` ends with a slash or is
    a folder in the image. Missing parents are made with mode 755. Modes are kept.
    """

    source: str
    destination: str
    chown: str | None = None
    chmod: int | None = None


class Artifact(Message, kw_only=True):
    source: str
    destination: str | None = None
    exclude: list[str] = []
    service: str | None = None  # None is the sandbox


class Collect(Message, kw_only=True):
    """A shell command that runs in the sandbox after the agent, before artifacts are taken."""

    command: str
    timeout_seconds: float = 60
    user: str | None = None
    service: str | None = None  # None is the sandbox


class McpServer(Message, kw_only=True):
    """An MCP server that the agent is to be given."""

    name: str
    transport: Literal["stdio", "sse", "streamable-http"]
    url: str | None = None
    command: str | None = None
    args: list[str] = []
    headers: dict[str, str] = {}  # each header, and the variable of the agent's that holds its value


class Network(Message, kw_only=True):
    """What can be reached through the egress proxy."""

    hosts: list[str] = []  # names, `*.suffix`, addresses and ranges; or ANY_HOST, and an empty list none


class Mount(Message, kw_only=True):
    """A volume of a compose file, in one container."""

    target: str
    volume: str | None = None  # an empty one, which every mount of this name shares
    source: str | None = None  # or else a path in the bundle
    read_only: bool = False
    in_memory: bool = False
    seeds: bool = False  # an empty volume first gets what this container's image has at `target`


class Environment(Message, kw_only=True):
    image: str | None = None
    digest: str | None = None  # of the Dockerfile and the context it uses; the key of `Benchmark.images`
    workdir: str | None = None  # None keeps the image's; it is made if missing
    user: str | None = None  # the image's USER, where that is known
    entrypoint: list[str] = []  # the whole argument list to start in the background
    env: dict[str, str] = {}
    healthcheck: Healthcheck | None = None
    image_healthcheck: Healthcheck | None = None  # from HEALTHCHECK
    placements: list[Placement] = []
    upload: str | None = None  # a folder of the bundle whose contents go to the working directory
    cpus: float | None = None
    memory_mb: int | None = None
    storage_mb: int | None = None
    gpus: int | None = None
    gpu_types: list[str] = []
    network: bool = True  # False for a task that has a `Network` too: it reaches nothing directly
    egress: Network | None = None  # outside the agent's and the tests' time
    mcp_servers: list[McpServer] = []
    skills_dir: str | None = None  # a folder of the sandbox, with one folder for each skill
    mounts: list[Mount] = []
    # What a compose file's `main` sets.
    compose_healthcheck: Healthcheck | None = None
    command: list[str] = []  # the arguments of the image's ENTRYPOINT; `entrypoint` ends with them
    switches_user: bool = False  # `user` is not the image's

    @property
    def healthchecks(self) -> list[Healthcheck]:
        """Those to wait for, in order."""
        return [
            check for check in (self.image_healthcheck, self.compose_healthcheck, self.healthcheck) if check
        ]


class Service(Message, kw_only=True):
    """A service of a compose file, other than `main`. Its image's own first process runs it."""

    name: str
    environment: Environment  # its image, user, workdir, env, resources and mounts
    entrypoint: list[str] = []  # empty keeps the image's
    command: list[str] = []  # likewise, unless there is an `entrypoint`
    healthcheck: Healthcheck | None = None
    health_command: list[str] = []  # what `healthcheck` runs, with no shell
    finishes: bool = False  # it must exit with 0 before the next one starts
    restarts: bool = False  # the task expects that it may exit, and be started again
    read_only: bool = False


class Variable(Message, kw_only=True):
    """A `${NAME}` that is filled when the pod runs. See `formats.variables`."""

    name: str
    required: bool = False


class ProcessSettings(Message, kw_only=True):
    timeout_seconds: float | None = None
    user: str | None = None
    env: dict[str, str] = {}
    egress: Network | None = None


class Step(Message, kw_only=True):
    """One of a task's several steps, with the task's own settings merged in."""

    name: str
    folder: str  # in the bundle: its instruction.md, tests/, solution/ and workdir/
    agent: ProcessSettings
    verifier: ProcessSettings
    separate: bool = False
    artifacts: list[Artifact] = []
    collect: list[Collect] = []
    healthcheck: Healthcheck | None = None
    min_rewards: dict[str, float] = {}  # by key: less than any of these skips the later steps

    def clears(self, rewards: dict[str, float]) -> bool:
        """Whether these rewards let the next step run. A missing key does not."""
        return all(key in rewards and rewards[key] >= least for key, least in self.min_rewards.items())


class TaskManifest(Message, kw_only=True):
    """Describes one bundle: a tar.gz of instruction.md, tests/, solution/, setup_files/ and any upload."""

    format_version: int = 1
    name: str
    digest: str  # "sha256:...", of the task's content
    environment: Environment
    agent: ProcessSettings
    verifier: ProcessSettings
    solution_env: dict[str, str] = {}
    has_solution: bool = False
    separate: bool = False  # the task asks for a separate verifier environment
    verifier_environment: Environment | None = None  # None grades in a fresh copy of `environment`
    artifacts: list[Artifact] = []
    collect: list[Collect] = []
    services: list[Service] = []  # in the order to start them
    hosts: dict[str, str] = {}  # names that the pod resolves itself, and their addresses
    variables: list[Variable] = []
    steps: list[Step] = []
    last_step_counts: bool = False  # the reward is that of the last step that ran, and not the steps' mean
    metadata: dict[str, Any] = {}

    def at_step(self, name: str | None) -> "TaskManifest":
        """The task as it is during one step, or itself for None."""
        step = next((each for each in self.steps if each.name == name), None)
        if not step:
            return self
        own = ("agent", "verifier", "separate", "artifacts", "collect")
        return replace(self, steps=[], **{field: getattr(step, field) for field in own})

    @property
    def visited_services(self) -> list[str]:
        """Those that have collect hooks or artifacts."""
        parts: list[TaskManifest | Step] = [self, *self.steps]
        named = {each.service for part in parts for each in part.collect}
        named |= {each.service for part in parts for each in part.artifacts}
        return [each.name for each in self.services if each.name in named]

    @property
    def needs_root(self) -> bool:
        """Whether the runner must start as root, to switch users or to give files their owners."""
        parts: list[TaskManifest | Step] = [self, *self.steps]
        users = [each.user for part in parts for each in (part.agent, part.verifier)]
        users += [hook.user for part in parts for hook in part.collect if not hook.service]
        users += [
            each.user for each in (self.environment, self.verifier_environment) if each and each.switches_user
        ]
        grading = self.verifier_environment
        if grading and grading.digest == self.environment.digest:
            users.append(grading.user)  # that container has no volume at /tests, and the tests go there
        if self.environment.upload or self.steps:  # Docker gives those files to root
            users.append(self.environment.user)
        return any(user is not None for user in users) or bool(self.environment.placements)
