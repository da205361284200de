"""The names that Rollyard gives to things in a cluster."""

import hashlib

GROUP = "rollyard.dev"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"

ROLLOUT_LABEL = f"{GROUP}/rollout"
ATTEMPT_LABEL = f"{GROUP}/attempt"
BENCHMARK_LABEL = f"{GROUP}/benchmark"
ROLE_LABEL = f"{GROUP}/role"  # rollout | import | build | probe-control; on every pod that the operator makes
HELPER_LABEL = f"{GROUP}/helper"  # import | build | network-probe; which kind of helper a pod is
NETWORK_LABEL = f"{GROUP}/network"  # public | proxy | none; what the NetworkPolicies select on

# On a Rollout that a Benchmark owns: its folder under the Benchmark's, and its agent's name there.
SLOT_ANNOTATION = f"{GROUP}/slot"
AGENT_ANNOTATION = f"{GROUP}/agent"
PINNED_ANNOTATION = f"{GROUP}/pinned"  # and its Benchmark's `api.settings.PinnedSettings`, as JSON
# On a pod: its Rollout's whole name, and enough to write a result after that Rollout is gone.
ROLLOUT_ANNOTATION = f"{GROUP}/rollout"
RECORD_ANNOTATION = f"{GROUP}/record"
DISK_LIMIT_ANNOTATION = f"{GROUP}/disk-limit"  # the sandbox's, in bytes
SERVICES_ANNOTATION = f"{GROUP}/services"  # what the task expects of each service
# On a control: the folder for its result.
CONTROL_ANNOTATION = f"{GROUP}/control"

# On a Rollout of `rollyard doctor`, whose pod then makes checks: the dialect in which to call its model.
DOCTOR_ANNOTATION = f"{GROUP}/doctor"

POD_FINALIZER = f"{GROUP}/outcome"

CAPTURE_CONTAINER = "capture"
SANDBOX_CONTAINER = "sandbox"
GRADER_CONTAINER = "grader"
TOOLCHAIN_CONTAINER = "toolchain"
VOLUMES_CONTAINER = "volumes"  # fills the volumes of a compose file; `volumes-N` seeds some from an image
HELPER_CONTAINER = "helper"
DOCTOR_CONTAINER = "doctor"
BUILDER_CONTAINER = "builder"
NETWORK_GUARD_CONTAINER = "network-guard"
CONTAINERS = (
    CAPTURE_CONTAINER,
    SANDBOX_CONTAINER,
    GRADER_CONTAINER,
    TOOLCHAIN_CONTAINER,
    HELPER_CONTAINER,
    BUILDER_CONTAINER,
    NETWORK_GUARD_CONTAINER,
)

# In each served namespace; its key holds that namespace's `api.settings.Tenant` as JSON.
TENANT_CONFIG_MAP = "rollyard-tenant"
TENANT_KEY = "tenant.json"
INSTALL_KEY = "install.json"  # an `api.settings.Installation`


def shorten(name: str, limit: int = 63) -> str:
    """Keeps a name that fits, and otherwise ends it with a hash of the whole."""
    if len(name) <= limit:
        return name
    return f"{name[: limit - 9].rstrip('-.')}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def fills_volumes(container: str) -> bool:
    """Whether it is one of the containers that prepare a compose file's volumes."""
    return container.rstrip("0123456789").removesuffix("-") == VOLUMES_CONTAINER
