"""The chart's values as models, from which `make generate` writes values.schema.json.

They reuse the operator's own types, so Helm refuses at install whatever the operator would refuse at start.
values.yaml holds the defaults and says what each value means.
"""

from typing import Annotated, Any, Literal

from pydantic import Field, StringConstraints

from rollyard.api.base import ApiModel, Duration, Image, Name, Uri
from rollyard.api.presets import ModelPresetName
from rollyard.api.rollout import Resources, Toleration
from rollyard.api.settings import BuildSettings, Defaults

_Strings = dict[str, str]
_Objects = list[dict[str, Any]]
_Namespace = Annotated[str, StringConstraints(max_length=63, pattern=r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$")]
# A registry's host has a dot or a port, and the path has no tag.
_Repository = Annotated[
    str,
    StringConstraints(
        max_length=190, pattern=r"^([-a-zA-Z0-9]+[.:][-a-zA-Z0-9.:]+(/[a-z0-9][-a-z0-9._]*)+)?$"
    ),
]
# Options are published in a ConfigMap and in every pod's spec.
_CREDENTIAL = "(?i)secret|token$|access_key|account_key|master_key|sas_key"
_Options = Annotated[_Strings, Field(json_schema_extra={"propertyNames": {"not": {"pattern": _CREDENTIAL}}})]


class OwnImage(ApiModel):
    repository: Image
    tag: Annotated[str, StringConstraints(pattern=r"^\S*$")]
    pull_policy: Literal["Always", "IfNotPresent", "Never"]


class Crds(ApiModel):
    install: bool


class Subject(ApiModel):
    kind: Literal["User", "Group", "ServiceAccount"]
    name: str
    namespace: str | None = None
    api_group: str | None = None


class NamespaceStore(ApiModel):
    url: Uri | None = None
    secret_name: Name | None = None
    options: _Options | None = None


class NamespaceBuilds(ApiModel):
    repository: _Repository = ""
    secret_name: Name | Literal[""] = ""


class Builds(NamespaceBuilds, BuildSettings):
    extra_egress: _Objects


class ServedNamespace(ApiModel):
    name: _Namespace
    store: NamespaceStore | None = None
    dataset_prefixes: list[Uri] | None = None
    service_account_name: Name | Literal[""] = ""
    builds: NamespaceBuilds | None = None
    users: list[Subject] | None = None


class Persistence(ApiModel):
    enabled: bool
    size: Annotated[str, StringConstraints(pattern=r"^[0-9]+(\.[0-9]+)?[KMGTP]i?$")]
    storage_class: str
    existing_claim: str


class BundledStore(ApiModel):
    enabled: bool
    image: Image
    openssl_image: str
    seed: Annotated[str, StringConstraints(pattern=r"^(.{16,})?$")]
    create_secrets: bool
    persistence: Persistence
    resources: Resources | None = None
    node_selector: _Strings
    tolerations: list[Toleration]


class Store(ApiModel):
    url: Uri | Literal[""]
    secret_name: Name | Literal[""]
    options: _Options
    retry_for: Duration
    bundled: BundledStore


class Operator(ApiModel):
    replicas: int = Field(ge=0)
    resources: Resources | None = None
    env: _Objects
    service_account_annotations: _Strings
    pod_annotations: _Strings
    pod_labels: _Strings
    node_selector: _Strings
    tolerations: list[Toleration]
    affinity: dict[str, Any]
    priority_class_name: str


class NetworkPolicy(ApiModel):
    enabled: bool
    allow_unenforced: bool
    extra_egress: _Objects
    dns: _Objects = Field(min_length=1)
    blocked_cidrs: list[Annotated[str, StringConstraints(pattern=r"^[0-9a-fA-F.:]+/[0-9]{1,3}$")]] = Field(
        alias="blockedCIDRs"
    )


class EgressProxy(ApiModel):
    enabled: bool
    replicas: int = Field(ge=0)
    password: Annotated[str, StringConstraints(pattern=r"^([A-Za-z0-9]{16,128})?$")]
    extra_egress: _Objects
    extra_config: list[str]
    resources: Resources | None = None


class Optional(ApiModel):
    enabled: bool
    labels: _Strings


class ServiceMonitor(Optional):
    interval: Duration


class Monitoring(ApiModel):
    service_monitor: ServiceMonitor
    alerts: Optional
    dashboard: Optional


class Values(ApiModel):
    image: OwnImage
    image_pull_secrets: list[Name]
    toolchains: dict[ModelPresetName, Image]
    toolchain_delivery: Literal["auto", "Copy", "ImageVolume"]
    platform: Literal["auto", "kubernetes", "openshift", "autopilot"]
    max_pod_disk: Annotated[str, StringConstraints(pattern=r"^([1-9][0-9]*[GT]i?)?$")]
    crds: Crds
    namespaces: list[ServedNamespace]
    users: list[Subject]
    store: Store
    builds: Builds
    defaults: Defaults
    capture_resources: Resources | None = None
    node_lost_after: Duration
    keep_finished: int = Field(ge=0)
    inspect_images: bool
    operator: Operator
    network_policy: NetworkPolicy
    egress_proxy: EgressProxy
    monitoring: Monitoring
    # Helm adds these to a subchart's values.
    global_: dict[str, Any] | None = Field(None, alias="global")
    enabled: bool = True


def schema() -> dict[str, Any]:
    return {"$schema": "http://json-schema.org/draft-07/schema#", **_plain(Values.model_json_schema())}


def _plain(node: Any) -> Any:
    """Without the choice of null, which Helm strips anyway, and which would bury its error messages."""
    if isinstance(node, list):
        return [_plain(item) for item in node]
    if not isinstance(node, dict):
        return node
    noise = ("title", "default", "x-kubernetes-validations", "x-kubernetes-int-or-string")
    node = {key: _plain(value) for key, value in node.items() if key not in noise}
    if {"type": "null"} in node.get("anyOf", []):
        only, _ = node.pop("anyOf")
        node |= only
    return node
