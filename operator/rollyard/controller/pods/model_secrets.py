"""Gives a pod's first container, and no other, what it needs to be let in by the model's server."""

from collections.abc import Mapping

from rollyard.agents.prepare import mounted_files
from rollyard.api.agent import ConfigMapKey, ModelSpec, SecretKey
from rollyard.controller.pods.volumes import mount
from rollyard.formats import pod as paths
from rollyard.kube.client import Object

_VARIABLE = "ROLLYARD_MODEL_KEY"


def add_model_secrets(spec: Object, model: ModelSpec) -> None:
    """The key, and whatever else `model` names."""
    mount_secrets(spec, mounted_files(model), "model-key", paths.MODEL_KEY_DIR)


def mount_secrets(
    spec: Object, files: Mapping[str, SecretKey | ConfigMapKey], volume: str, folder: str
) -> None:
    """Mounts each as a file. As a variable, one saved as UTF-16 stops the container, and runc prints it.

    A volume whose Secret is missing says so only in an Event. So the volume is optional, and a variable that
    is then overwritten has the kubelet wait for the Secret, with its name in the pod's status.
    """
    if not files:
        return
    container, sources = spec["containers"][0], []
    for path, source in files.items():
        kind = "secret" if isinstance(source, SecretKey) else "configMap"
        container["env"].append({"name": _VARIABLE, "valueFrom": {f"{kind}KeyRef": source.dump()}})
        items = [{"key": source.key, "path": path}]
        sources.append({kind: {"name": source.name, "items": items, "optional": True}})
    container["env"].append({"name": _VARIABLE, "value": "-"})
    container["volumeMounts"].append(mount(volume, folder, read_only=True))
    spec["volumes"].append({"name": volume, "projected": {"sources": sources}})
