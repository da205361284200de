"""A pod's volumes: how the toolchain reaches the sandbox, and what gVisor must be told about the rest."""

import posixpath
import shlex
from collections import Counter

from rollyard.api import names
from rollyard.api.settings import Settings
from rollyard.controller.pods.hardening import unprivileged
from rollyard.formats import pod as paths
from rollyard.kube.client import Object

_ROOT = posixpath.dirname(paths.TOOLCHAIN_DIR)
_IMAGE_DIR = f"{_ROOT}/toolchain-image"
_ROOT_IN_CAPTURE = f"{_ROOT}/sandbox-root"


def mount(name: str, path: str, *, read_only: bool = False) -> Object:
    """One of a container's volumeMounts."""
    return {"name": name, "mountPath": path, "readOnly": read_only}


def add_toolchain(spec: Object, image: str, settings: Settings) -> None:
    """Makes the image's /toolchain appear in the sandbox, read-only, in the way that the chart chose."""
    containers = {container["name"]: container for container in spec["containers"]}
    capture, sandbox = containers[names.CAPTURE_CONTAINER], containers[names.SANDBOX_CONTAINER]
    # A node's versions say nothing of what a runtime such as gVisor or Kata can mount.
    if settings.toolchain_delivery == "ImageVolume" and "runtimeClassName" not in spec:
        source = {"reference": image, "pullPolicy": settings.image_pull_policy}
        spec["volumes"] += [{"name": "toolchain", "image": source}, {"name": "root", "emptyDir": {}}]
        _link_to_image(capture, sandbox)
        return
    sandbox["volumeMounts"].append(mount("toolchain", paths.TOOLCHAIN_DIR, read_only=True))
    spec["volumes"].append({"name": "toolchain", "emptyDir": {}})
    spec["initContainers"] = [
        {
            "name": names.TOOLCHAIN_CONTAINER,
            "image": image,
            "imagePullPolicy": settings.image_pull_policy,
            "command": ["cp", "-R", f"{paths.TOOLCHAIN_SOURCE}/.", paths.TOOLCHAIN_DIR],
            "resources": capture["resources"],
            "securityContext": unprivileged(),
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "volumeMounts": [mount("toolchain", paths.TOOLCHAIN_DIR)],
        }
    ]


def _link_to_image(capture: Object, sandbox: Object) -> None:
    """Mounts the whole image, and has capture's hook link to its /toolchain.

    A subPath would be simpler, but containerd before 2.2 ignores one on an image volume without a word.
    The link needs a volume to lie in. That is read-only in the sandbox, so the hook also makes the folders
    on which the sandbox's other volumes are mounted.
    """
    sandbox["volumeMounts"].append(mount("toolchain", _IMAGE_DIR, read_only=True))
    inside = [path for each in sandbox["volumeMounts"] if (path := each["mountPath"]).startswith(f"{_ROOT}/")]
    sandbox["volumeMounts"].insert(0, mount("root", _ROOT, read_only=True))
    capture["volumeMounts"].append(mount("root", _ROOT_IN_CAPTURE))

    def in_capture(path: str) -> str:
        return _ROOT_IN_CAPTURE + path.removeprefix(_ROOT)

    hook = capture["lifecycle"]["postStart"]["exec"]
    steps = [
        ["mkdir", "-p", *map(in_capture, inside)],
        ["ln", "-s", _IMAGE_DIR + paths.TOOLCHAIN_SOURCE, in_capture(paths.TOOLCHAIN_DIR)],
        hook["command"],
    ]
    hook["command"] = ["sh", "-c", " && ".join(map(shlex.join, steps))]


def gvisor_hints(spec: Object) -> dict[str, str]:
    """Annotations that make gVisor share the volumes that several containers mount. Other runtimes skip them.

    Without them each container has a view of its own, in which the sidecar's socket leads nowhere.
    GKE adds the same ones itself, and refuses a pod in which their values differ from its own.
    """
    if "runtimeClassName" not in spec:
        return {}
    services = [each for each in spec.get("initContainers", ()) if each.get("restartPolicy")]
    users = Counter(each["name"] for box in (*services, *spec["containers"]) for each in box["volumeMounts"])
    shared = [
        volume["name"] for volume in spec["volumes"] if "emptyDir" in volume and users[volume["name"]] > 1
    ]
    fields = {"share": "pod", "type": "bind", "options": "rw,rprivate"}
    return {f"dev.gvisor.spec.mount.{name}.{key}": value for name in shared for key, value in fields.items()}
