"""The operator's settings file, which the chart renders from its values."""

from typing import Literal

from pydantic import Field

from rollyard.api.base import ApiModel, Duration, Image, Name, Quantity, Uri
from rollyard.api.rollout import PodOptions, Resources


class StoreService(ApiModel):
    """The bundled store's Service, which the CLI reaches through a port-forward."""

    namespace: Name
    name: Name
    port: int


class TenantStore(ApiModel):
    url: Uri
    """The prefix under which this namespace's artifacts are written."""
    secret_name: Name | None = None
    """A Secret in the namespace whose keys become the sidecar's variables, such as AWS_ACCESS_KEY_ID."""
    options: dict[str, str] = Field(default_factory=dict)
    """obstore's configuration keys, such as endpoint and region. Never credentials."""
    service: StoreService | None = None


class TenantBuilds(ApiModel):
    """Where a namespace's builds push."""

    repository: Image
    """HOST/PATH, for this namespace alone."""
    secret_name: Name | None = None
    """A kubernetes.io/dockerconfigjson Secret in the namespace, for builds and for the nodes' pulls."""


class Tenant(ApiModel):
    """A served namespace."""

    name: Name
    store: TenantStore
    dataset_prefixes: list[Uri] = Field(default_factory=list)
    """Where its datasets may lie. `rollyard tasks push` uses the first by default."""
    service_account_name: Name | None = None
    builds: TenantBuilds | None = None
    """Set if tasks that have only a Dockerfile are built in the cluster."""


class Installation(ApiModel):
    """What the chart tells each served namespace's clients of itself."""

    version: str
    image: Image
    toolchains: dict[str, Image] = Field(default_factory=dict)
    operator_namespace: Name
    operator_name: Name
    store_claim: str = ""
    """The bundled store's PersistentVolumeClaim, if it has one."""
    allow_unenforced: bool = False


class DefaultTimeouts(ApiModel):
    start: Duration = "10m"
    agent: Duration = "1h"
    grading: Duration = "10m"


class Defaults(ApiModel):
    timeouts: DefaultTimeouts = Field(default_factory=DefaultTimeouts)
    retries: int = Field(2, ge=0, le=20)
    resources: Resources = Field(default_factory=Resources)
    pod: PodOptions = Field(default_factory=PodOptions)


class NetworkSettings(ApiModel):
    enabled: bool = True
    """Whether the chart's NetworkPolicies are installed."""
    allow_unenforced: bool = False
    """Runs a task that asks for no network without checking that it has none. Its result says so."""


class BuildSettings(ApiModel):
    """How builds run, in every namespace that has them."""

    image: Image = "localhost/rollyard/builder"
    parallelism: int = Field(8, ge=1)
    resources: Resources = Field(default_factory=Resources)
    pod: PodOptions = Field(default_factory=PodOptions)
    env: dict[str, str] = Field(default_factory=dict)
    mirrors: dict[str, str] = Field(default_factory=dict)
    plain_http: list[str] = Field(default_factory=list, alias="plainHTTP")
    unconfined: bool = False


class EgressProxySettings(ApiModel):
    """The proxy through which tasks with allowlists reach their hosts."""

    host: str
    port: int
    secret_name: Name
    """A Secret in each served namespace, with the key `password`."""


class PinnedSettings(ApiModel):
    """The settings that can affect a score. A Benchmark keeps them as they were when it started."""

    defaults: Defaults = Field(default_factory=Defaults)
    toolchains: dict[str, Image] = Field(default_factory=dict)
    """The default toolchain image of each preset."""


class Settings(PinnedSettings):
    """The whole file."""

    image: Image
    """Rollyard's own image, for the sidecar and the importer."""
    image_pull_policy: Literal["Always", "IfNotPresent", "Never"] = "IfNotPresent"
    image_pull_secrets: list[Name] = Field(default_factory=list)
    toolchain_delivery: Literal["Copy", "ImageVolume"] = "Copy"
    namespaces: list[Tenant] = Field(min_length=1)
    capture_resources: Resources = Field(default_factory=Resources)
    store_retry_for: Duration = "10m"
    """How long a sidecar waits out an unreachable store."""
    node_lost_after: Duration = "5m"
    keep_finished: int = Field(200, ge=0)
    """How many finished Rollouts a Benchmark keeps before it prunes the oldest."""
    inspect_images: bool = True
    """Whether a helper pod reads the ENTRYPOINT and USER of an image that has no Dockerfile."""
    network_policy: NetworkSettings = Field(default_factory=NetworkSettings)
    builds: BuildSettings = Field(default_factory=BuildSettings)
    egress_proxy: EgressProxySettings | None = None
    max_pod_disk: Quantity | None = None
    """The most ephemeral storage that the cluster gives one pod."""
    operator_namespace: Name
    operator_name: Name = "rollyard-operator"
    """The operator's Deployment and its Lease."""
