"""The checks of an installation that take a few reads of the API server, and start no pod."""

import asyncio
import re
import time
from collections.abc import Awaitable

from pydantic import ValidationError

from rollyard import __version__
from rollyard.api import names
from rollyard.api.settings import Installation
from rollyard.client.connection import Connection
from rollyard.formats.diagnosis import Diagnosis
from rollyard.kube.client import CONFIG_MAPS, LEASES, Kind, KubeError, Object
from rollyard.util import timestamps
from rollyard.util.errors import RollyardError

_CLAIMS = Kind("v1", "persistentvolumeclaims")
_REVIEWS = Kind("authorization.k8s.io/v1", "selfsubjectaccessreviews")
_OLDEST_KUBERNETES = 1, 30
_LEASE_SECONDS = 30
_RENEWAL_SECONDS = 7  # longer than the leader takes
_STORE_SECONDS = 15
_RESOURCES = ("agentspecs", "benchmarks", "rollouts")
_UPGRADE = "run `helm upgrade` with this version's chart, or install the client of the chart's version"


async def read_installation(connection: Connection) -> Installation | None:
    """What the chart says of itself. None for a chart that is older than this."""
    found = await connection.kube.get(CONFIG_MAPS, connection.namespace, names.TENANT_CONFIG_MAP) or {}
    try:
        return Installation.model_validate_json(
            found.get("data", {}).get(names.INSTALL_KEY, ""), extra="ignore"
        )
    except ValidationError:
        return None


async def unless_forbidden(name: str, check: Awaitable[Diagnosis]) -> Diagnosis:
    """A check that this user may not make proves nothing."""
    try:
        return await check
    except KubeError as error:
        if error.status != 403:
            raise
        return Diagnosis(name, "skipped", "you may not read what it needs")


async def check_versions(connection: Connection, installation: Installation | None) -> Diagnosis:
    """Of Kubernetes, the CRDs, the chart and this client."""
    server = (await connection.kube.request("GET", "/version"))["gitVersion"]
    if tuple(map(int, re.findall(r"\d+", server)[:2])) < _OLDEST_KUBERNETES:
        fix = "upgrade the cluster to {}.{} or later".format(*_OLDEST_KUBERNETES)
        return Diagnosis("versions", "failed", f"Kubernetes is {server}", fix)
    try:
        served = (await connection.kube.request("GET", f"/apis/{names.API_VERSION}"))["resources"]
    except KubeError as error:
        if error.status != 404:
            raise
        served = []
    if missing := sorted(set(_RESOURCES) - {each["name"] for each in served}):
        fix = "run `rollyard crds | kubectl apply --server-side -f -`, or set the chart's crds.install"
        return Diagnosis("versions", "failed", f"the cluster has no CRD for {', '.join(missing)}", fix)
    if installation is None or installation.version != __version__:
        chart = installation.version if installation else "older"
        return Diagnosis(
            "versions", "warning", f"this client is {__version__}, and the chart {chart}", _UPGRADE
        )
    return Diagnosis("versions", "ok", f"Rollyard {__version__} on Kubernetes {server}")


async def check_rights(connection: Connection) -> Diagnosis:
    """Those that the commands use."""
    namespace, store = connection.namespace, connection.tenant.store
    needed = [
        {"verb": verb, "group": names.GROUP, "resource": resource}
        for resource in _RESOURCES
        for verb in ("get", "list", "watch", "create", "patch", "delete")
        if resource != "agentspecs" or verb in ("get", "list")
    ]
    needed.append({"verb": "get", "resource": "pods"})
    if store.service:
        forward = {"namespace": store.service.namespace, "name": f"{store.service.name}-0"}
        needed.append({"verb": "get", "resource": "secrets", "name": store.secret_name or ""})
        needed.append({"verb": "get", "resource": "pods", "subresource": "portforward", **forward})

    async def allowed(attributes: Object) -> bool:
        body = {"spec": {"resourceAttributes": {"namespace": namespace} | attributes}}
        return bool((await connection.kube.request("POST", _REVIEWS.path(None), body))["status"]["allowed"])

    answers = await asyncio.gather(*map(allowed, needed))
    lacking = [
        f"{each['verb']} {each.get('subresource', each['resource'])}"
        for each, answer in zip(needed, answers, strict=True)
        if not answer
    ]
    if lacking:
        return Diagnosis(
            "rights",
            "failed",
            f"you may not {', '.join(lacking)}",
            "have yourself added to the chart's users",
        )
    return Diagnosis("rights", "ok", f"you may run rollouts in namespace {namespace}")


async def check_operator(connection: Connection, installation: Installation) -> Diagnosis:
    """Whether a replica leads. An old renewal is read again, since this machine's clock may be wrong."""
    namespace, name = installation.operator_namespace, installation.operator_name

    async def renewed() -> float | None:
        lease = (await connection.kube.get(LEASES, namespace, name) or {}).get("spec", {})
        return timestamps.seconds(lease.get("renewTime")) if lease.get("holderIdentity") else None

    first = await renewed()
    if first is None or abs(time.time() - first) > _LEASE_SECONDS:
        await asyncio.sleep(_RENEWAL_SECONDS)
        if await renewed() in (None, first):
            fix = (
                f"see why with `kubectl -n {namespace} describe pods -l app.kubernetes.io/component=operator`"
            )
            return Diagnosis(
                "operator", "failed", "no replica is at work", f"{fix}, and check operator.replicas"
            )
    return Diagnosis("operator", "ok", "a replica leads")


async def check_storage_class(connection: Connection, installation: Installation) -> Diagnosis:
    """Whether the bundled store has its volume."""
    name, claim_name = "storage class", installation.store_claim
    if not connection.tenant.store.service:
        return Diagnosis(name, "skipped", "the store is your own")
    if not claim_name:
        message = "the bundled store has no volume, so its results go with its pod"
        return Diagnosis(name, "warning", message, "set the chart's store.bundled.persistence.enabled")
    claim = await connection.kube.get(_CLAIMS, installation.operator_namespace, claim_name)
    fix = (
        "set the chart's store.bundled.persistence.storageClass to a class that can make volumes (on EKS, "
        f"install the EBS CSI driver), and delete the unbound claim {claim_name} first"
    )
    if claim is None:
        return Diagnosis(
            name, "failed", f"there is no claim {claim_name}", "create it, or correct existingClaim"
        )
    if claim["status"].get("phase") == "Bound":
        return Diagnosis(name, "ok", f"the store's claim {claim_name} is bound")
    if chosen := claim["spec"].get("storageClassName"):
        return Diagnosis(
            name, "warning", f"class {chosen} has not yet given the store a volume", f"if this lasts, {fix}"
        )
    return Diagnosis(name, "failed", "the store has no volume, since the cluster has no default class", fix)


async def check_store(connection: Connection) -> Diagnosis:
    """Whether this machine can write to it, and whether it honours conditional writes."""
    url = connection.tenant.store.url
    try:
        await asyncio.wait_for(connection.store.check_conditional_writes(url), _STORE_SECONDS)
    except (RollyardError, TimeoutError) as error:
        fix = "check that the store is up, and the chart's store.url, store.options and store.secretName"
        return Diagnosis("store", "failed", str(error) or f"{url} gave no answer in {_STORE_SECONDS}s", fix)
    return Diagnosis("store", "ok", f"{url} takes conditional writes")
