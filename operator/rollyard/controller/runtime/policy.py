"""What the operator's settings allow and imply, for both kinds of resource."""

from rollyard.api.settings import Settings, Tenant
from rollyard.kube.client import Object
from rollyard.storage import layout
from rollyard.util.durations import parse_duration
from rollyard.util.errors import RollyardError


def check_dataset(uri: str, tenant: Tenant) -> None:
    """Refuses a dataset outside the namespace's prefixes, since the operator's credentials reach them all."""
    if not any(layout.is_under(uri, prefix) for prefix in tenant.dataset_prefixes):
        allowed = ", ".join(tenant.dataset_prefixes) or "none"
        raise RollyardError(
            f"the dataset {uri} is not under a prefix that namespace {tenant.name} may read ({allowed}): "
            "push it there, or add its prefix to the chart's datasetPrefixes"
        )


def check_results(uri: str, tenant: Tenant) -> None:
    """Refuses results that are not the namespace's own, for the same reason."""
    own = (layout.join(tenant.store.url, kind, tenant.name) for kind in ("rollouts", "benchmarks"))
    if not any(layout.is_under(uri, prefix) for prefix in own):
        raise RollyardError(f"{uri} is not the status.artifacts of a run in namespace {tenant.name}")


def start_limit(spec: Object, settings: Settings) -> float:
    """The seconds that a pod of a Rollout with this spec may take to start."""
    return parse_duration(spec.get("timeouts", {}).get("start") or settings.defaults.timeouts.start)
