"""A container's resources, from the chart, the task and the Rollout."""

from decimal import Decimal

from kubernetes.utils import parse_quantity

from rollyard.api.rollout import Resources
from rollyard.formats.task import Environment
from rollyard.kube.client import Object
from rollyard.util.errors import RollyardError

DISK, MEMORY = "ephemeral-storage", "memory"

# For the toolchain, the bundle and the sidecar's spool.
_SIDECAR_DISK = "2Gi"


def of_task(environment: Environment, defaults: Resources) -> Resources:
    """A task's figures are both reserved and enforced, so that a score does not depend on the neighbours.

    Docker does not enforce storage, so tasks that overrun it pass there. It is reserved, and the default
    limit, which only protects the node, comes on top.
    """
    amounts: dict[str, int | str | None] = {
        "cpu": f"{max(round(environment.cpus * 1000), 1)}m" if environment.cpus else None,
        "memory": f"{environment.memory_mb}Mi" if environment.memory_mb else None,
        DISK: f"{environment.storage_mb}Mi" if environment.storage_mb else None,
        "nvidia.com/gpu": environment.gpus or None,
    }
    declared = {name: amount for name, amount in amounts.items() if amount is not None}
    limits = {name: amount for name, amount in declared.items() if name != DISK}
    if environment.storage_mb and (spare := (defaults.limits or {}).get(DISK)):
        limits[DISK] = f"{environment.storage_mb + (int(_amount(DISK, spare)) >> 20)}Mi"
    return Resources(requests=declared, limits=limits)


def merge(*layers: Resources | None, reserve: bool = False) -> Object:
    """Later layers win. An inherited request or limit gives way where it would contradict a later one.

    With `reserve`, a layer that limits memory and requests none requests as much.
    """
    requests: dict[str, int | str] = {}
    limits: dict[str, int | str] = {}
    for layer in filter(None, layers):
        own_requests, own_limits = layer.requests or {}, layer.limits or {}
        if reserve and MEMORY in own_limits:
            # Or a node could run out, and kill a sandbox that is within its limit.
            own_requests = {MEMORY: own_limits[MEMORY]} | own_requests
        requests |= own_requests
        limits |= own_limits
        for name in requests.keys() & limits.keys():
            request, limit = _amount(name, requests[name]), _amount(name, limits[name])
            # Kubernetes wants the two equal for extended resources, such as GPUs.
            if request > limit or ("/" in name and request != limit):
                if name not in own_requests:
                    requests[name] = limits[name]
                elif name not in own_limits:
                    limits[name] = requests[name]
    return {"requests": requests, "limits": limits}


def for_sidecar(configured: Resources, sandbox: Object) -> Object:
    """The kubelet holds a pod's volumes and all its containers together to the sum of their disk limits.

    So our own files need room on top of the sandbox's limit, and a limit of ours alone would bind a
    sandbox that was given none.
    """
    resources = merge(Resources(requests={DISK: "0"}, limits={DISK: _SIDECAR_DISK}), configured)
    if DISK not in sandbox["limits"]:
        del resources["limits"][DISK]
    return resources


def disk_limit(merged: Object) -> int:
    """In bytes, or 0 for none."""
    return int(_amount(DISK, merged["limits"].get(DISK, 0)))


def _amount(name: str, quantity: int | str) -> Decimal:
    try:
        return Decimal(parse_quantity(quantity))
    except (ValueError, ArithmeticError):
        raise RollyardError(
            f"resources: {str(quantity)[:50]} is not an amount of {name}: write it like 500m or 2Gi"
        ) from None
