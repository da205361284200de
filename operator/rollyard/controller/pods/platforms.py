"""The last touches to every pod of ours, for what differs between clusters."""

from collections.abc import Iterator

from kubernetes.utils import parse_quantity

from rollyard.api import names
from rollyard.api.settings import Settings
from rollyard.controller.pods.resources import DISK
from rollyard.formats import codec
from rollyard.formats.result import Result
from rollyard.kube.client import Object

# An injected proxy never exits, so the pod would not end. It would also carry a sandbox's traffic under the
# mesh's identity. A pod's own labels and annotations can opt in again.
_NO_MESH = {
    "labels": {"sidecar.istio.io/inject": "false", "istio.io/dataplane-mode": "none"},
    "annotations": {"linkerd.io/inject": "disabled"},
}
_MIN_DISK_MIB = 16


def fit(pod: Object, settings: Settings) -> Object:
    """Changes the pod in place, and returns it."""
    metadata, spec = pod["metadata"], pod["spec"]
    for key, defaults in _NO_MESH.items():
        metadata[key] = defaults | metadata.get(key, {})
    for container in (*spec.get("initContainers", ()), *spec["containers"]):
        container["image"] = full_name(container["image"])
    for source in (volume["image"] for volume in spec.get("volumes", ()) if "image" in volume):
        source["reference"] = full_name(source["reference"])
    if settings.max_pod_disk:
        _share_disk(pod, _mib(settings.max_pod_disk))
    return pod


def full_name(image: str) -> str:
    """What Docker and containerd take an image's name for. CRI-O refuses a short one, or looks elsewhere."""
    first, slash, _ = image.partition("/")
    if slash and (first == "localhost" or "." in first or ":" in first or first != first.lower()):
        return image
    return f"docker.io/{'' if slash else 'library/'}{image}"


def _share_disk(pod: Object, most: int) -> None:
    """Requests each container's limit, scaled down together if need be: such a cluster allows no bursts."""
    running = list(_run_together(pod["spec"]))
    wanted = [_mib(each.get("resources", {}).get("limits", {}).get(DISK, most << 20)) for each in running]
    scale = min((most - _MIN_DISK_MIB * len(running)) / max(sum(wanted), 1), 1)
    shares = {
        each["name"]: max(int(mib * scale), _MIN_DISK_MIB) for each, mib in zip(running, wanted, strict=True)
    }
    for container in (*pod["spec"].get("initContainers", ()), *pod["spec"]["containers"]):
        own, share = container.get("resources", {}), shares.get(container["name"], min(shares.values()))
        container["resources"] = {
            key: own.get(key, {}) | {DISK: f"{share}Mi"} for key in ("requests", "limits")
        }
        if container["name"] == names.SANDBOX_CONTAINER:
            _record_disk(pod["metadata"]["annotations"], share, _mib(own.get("requests", {}).get(DISK, 0)))


def _run_together(spec: Object) -> Iterator[Object]:
    yield from (each for each in spec.get("initContainers", ()) if each.get("restartPolicy") == "Always")
    yield from spec["containers"]


def _record_disk(annotations: dict[str, str], share: int, asked: int) -> None:
    annotations[names.DISK_LIMIT_ANNOTATION] = str(share << 20)
    if share < asked:
        draft = codec.decode(annotations[names.RECORD_ANNOTATION], Result, "the pod's record")
        draft.warnings.append(f"the sandbox had {share} MiB of disk, not {asked}: the chart sets maxPodDisk")
        annotations[names.RECORD_ANNOTATION] = codec.encode(draft).decode()


def _mib(quantity: int | str) -> int:
    return int(parse_quantity(quantity)) >> 20
