"""The parts of the Compose Specification that a pod can honour. Every scalar arrives as text."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

MAIN = "main"
MAX_MOUNTS = 100
_FEW = Meta(max_length=MAX_MOUNTS)

Name = Annotated[str, Meta(pattern=r"\A[a-zA-Z0-9][a-zA-Z0-9_.-]*\Z", max_length=200)]
Command = str | list[str] | None
Pairs = dict[str, str | None] | list[str]


class BuildSection(Struct, kw_only=True):
    context: str = "."
    dockerfile: str = "Dockerfile"
    dockerfile_inline: str | None = None
    args: Pairs = {}
    target: str | None = None
    additional_contexts: Any = None
    secrets: Any = None
    ssh: Any = None


class HealthSection(Struct, kw_only=True):
    test: Command = None
    interval: str = "30s"
    timeout: str = "30s"
    start_period: str = "0s"
    retries: Annotated[int, Meta(ge=0, le=100_000)] = 3
    disable: bool = False


class Dependency(Struct, kw_only=True):
    condition: Literal["service_started", "service_healthy", "service_completed_successfully"] = (
        "service_started"
    )
    required: bool = True


class VolumeOptions(Struct, kw_only=True):
    nocopy: bool = False
    subpath: str | None = None


class VolumeEntry(Struct, kw_only=True):
    type: str = "volume"
    source: str | None = None
    target: str
    read_only: bool = False
    volume: VolumeOptions = field(default_factory=VolumeOptions)


class FileEntry(Struct, kw_only=True):
    """A service's use of one of `configs` or `secrets`."""

    source: str
    target: str | None = None


class EnvFile(Struct, kw_only=True):
    path: str
    required: bool = True


class PortEntry(Struct, kw_only=True):
    target: str
    protocol: str = "tcp"


class Attachment(Struct, kw_only=True):
    """A service's place in one network."""

    aliases: list[Name] = []
    ipv4_address: str | None = None
    ipv6_address: str | None = None


class Amounts(Struct, kw_only=True):
    cpus: str | None = None
    memory: str | None = None
    devices: Any = None


class DeployResources(Struct, kw_only=True):
    limits: Amounts = field(default_factory=Amounts)
    reservations: Amounts = field(default_factory=Amounts)


class Deploy(Struct, kw_only=True):
    replicas: int = 1
    resources: DeployResources = field(default_factory=DeployResources)
    restart_policy: dict[str, Any] | None = None


class ServiceSection(Struct, kw_only=True):
    image: str | None = None
    build: str | BuildSection | None = None
    entrypoint: Command = None
    command: Command = None
    environment: Pairs = {}
    env_file: str | Annotated[list[str | EnvFile], Meta(max_length=8)] = []
    working_dir: str | None = None
    user: str | None = None
    depends_on: list[Name] | dict[Name, Dependency | None] = []
    healthcheck: HealthSection | None = None
    restart: str = "no"
    volumes: Annotated[list[str | VolumeEntry], _FEW] = []
    tmpfs: str | list[str] = []
    shm_size: str | None = None
    ipc: str | None = None
    configs: Annotated[list[str | FileEntry], _FEW] = []
    secrets: Annotated[list[str | FileEntry], _FEW] = []
    read_only: bool = False
    networks: list[str] | dict[str, Attachment | None] = []
    network_mode: str | None = None
    links: list[str] = []
    hostname: Name | None = None
    container_name: Name | None = None
    extra_hosts: list[str] | dict[str, str] = []
    ports: list[str | PortEntry] = []
    expose: list[str] = []
    cpus: str | None = None
    mem_limit: str | None = None
    deploy: Deploy = field(default_factory=Deploy)
    scale: int = 1
    cap_add: list[str] = []
    privileged: bool = False
    security_opt: list[str] = []

    @property
    def dependencies(self) -> dict[str, Dependency]:
        """With those that `links` and `network_mode` imply."""
        implied = [link.partition(":")[0] for link in self.links]
        given = dict.fromkeys(self.depends_on) if isinstance(self.depends_on, list) else self.depends_on
        return {name: each or Dependency() for name, each in (dict.fromkeys(implied) | given).items()}

    @property
    def attachments(self) -> dict[str, Attachment]:
        """By the network's name."""
        given = dict.fromkeys(self.networks) if isinstance(self.networks, list) else self.networks
        return {name: each or Attachment() for name, each in given.items()} or {"default": Attachment()}


class Declared(Struct, kw_only=True):
    """An entry of the top-level `volumes`, `networks`, `configs` or `secrets`."""

    external: bool = False
    internal: bool = False
    driver: str | None = None
    driver_opts: dict[str, str] = {}
    file: str | None = None
    content: str | None = None
    environment: str | None = None


class ComposeDocument(Struct, kw_only=True):
    services: dict[Name, ServiceSection] = {}
    volumes: dict[Name, Declared | None] = {}
    networks: dict[str, Declared | None] = {}
    configs: dict[Name, Declared] = {}
    secrets: dict[Name, Declared] = {}


def pairs(given: Pairs) -> dict[str, str | None]:
    """A list of `NAME=VALUE` and `NAME`, or a map, as a map."""
    if isinstance(given, dict):
        return given
    return {name: value if sign else None for name, sign, value in (each.partition("=") for each in given)}
