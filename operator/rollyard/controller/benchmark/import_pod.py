"""The pod that imports a git source."""

from rollyard.api import names
from rollyard.api.benchmark import BenchmarkSpec
from rollyard.api.settings import Settings, Tenant
from rollyard.controller.benchmark import importer
from rollyard.controller.benchmark.children import owner_reference
from rollyard.controller.pods.hardening import our_container, pod_defaults
from rollyard.formats import codec
from rollyard.formats.pod import WORK_DIR
from rollyard.kube.client import Object

CONTAINER = names.IMPORT_CONTAINER
DEADLINE_SECONDS = 3600
DISK_LIMIT = "20Gi"


def build_import_pod(
    settings: Settings,
    tenant: Tenant,
    item: Object,
    spec: BenchmarkSpec,
    name: str,
    request: importer.Request,
) -> Object:
    """It is placed as the chart's defaults say: the template's `pod` is about sandboxes."""
    benchmark, defaults = item["metadata"], settings.defaults.pod
    # The kubelet would fill in $(NAME) in the URL from the container's variables, credentials included.
    text = codec.encode(request).decode().replace("$", "\\u0024")
    mounts: list[Object] = [{"name": "work", "mountPath": WORK_DIR}]
    volumes: list[Object] = [{"name": "work", "emptyDir": {"sizeLimit": DISK_LIMIT}}]
    if spec.git and spec.git.secret_ref:
        mounts.append({"name": "git", "mountPath": importer.SECRET_DIR, "readOnly": True})
        volumes.append({"name": "git", "secret": {"secretName": spec.git.secret_ref.name}})
    container = our_container(settings, tenant, CONTAINER) | {
        "command": ["python", "-m", importer.__name__],
        "env": [{"name": importer.REQUEST_VARIABLE, "value": text}, {"name": "TMPDIR", "value": WORK_DIR}],
        "volumeMounts": mounts,
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
    labels = {names.ROLE_LABEL: "import", names.BENCHMARK_LABEL: names.shorten(benchmark["name"])}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": name,
            "namespace": benchmark["namespace"],
            "labels": (defaults.labels or {}) | labels,
            "annotations": defaults.annotations or {},
            "ownerReferences": [owner_reference(benchmark["name"], benchmark["uid"])],
        },
        "spec": pod_defaults(settings, tenant)
        | {
            "containers": [container],
            "volumes": volumes,
            "activeDeadlineSeconds": DEADLINE_SECONDS,
            "terminationGracePeriodSeconds": 1,
        },
    }
