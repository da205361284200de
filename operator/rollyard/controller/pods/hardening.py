"""What every pod of ours has in common."""

from rollyard.api.rollout import PodOptions
from rollyard.api.settings import Settings, Tenant
from rollyard.kube.client import Object

_USER = 65532


def pod_defaults(settings: Settings, tenant: Tenant, options: PodOptions | None = None) -> Object:
    """A pod's spec without its containers. Each field of `options` replaces the chart's default for it."""
    placement = settings.defaults.pod.dump() | (options.dump() if options else {})
    named = [*settings.image_pull_secrets, tenant.builds and tenant.builds.secret_name]
    pull_secrets = [{"name": name} for name in named if name] + placement.get("imagePullSecrets", [])
    spec = {key: value for key, value in placement.items() if key not in ("labels", "annotations")}
    if pull_secrets:
        spec["imagePullSecrets"] = list({secret["name"]: secret for secret in pull_secrets}.values())
    if tenant.service_account_name:
        spec["serviceAccountName"] = tenant.service_account_name
    return spec | {
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "securityContext": {"seccompProfile": {"type": "RuntimeDefault"}},
    }


def unprivileged() -> Object:
    """The security context of a container of ours."""
    return {
        "runAsNonRoot": True,
        "runAsUser": _USER,
        "runAsGroup": _USER,
        "readOnlyRootFilesystem": True,
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
    }


def our_container(settings: Settings, tenant: Tenant, name: str) -> Object:
    """A container of our image that holds the namespace's store credentials."""
    secret = tenant.store.secret_name
    return {
        "name": name,
        "image": settings.image,
        "imagePullPolicy": settings.image_pull_policy,
        "envFrom": [{"secretRef": {"name": secret}}] if secret else [],
        "resources": settings.capture_resources.dump(),
        "securityContext": unprivileged(),
    }
