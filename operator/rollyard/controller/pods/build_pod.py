"""The pod of one build, as a pure function.

Its helper container holds the store's keys and the registry's login. The builder, which runs the Dockerfile's
commands, shares only two volumes and the pod's network with it.
"""

import math

from rollyard.api import names
from rollyard.api.settings import Settings, Tenant
from rollyard.controller.pods import helper_pods, resources
from rollyard.helpers.build import buildah, program
from rollyard.helpers.build.messages import BuildRequest
from rollyard.kube.client import Object
from rollyard.util.durations import parse_duration

KIND = "build"
SECRET_DIR = "/rollyard/registry"

_SLACK_SECONDS = 300


def pod_name(tag: str) -> str:
    """The same for the same image, so that an operator which restarts finds the build again."""
    return f"rollyard-{KIND}-{tag.removeprefix('env-')[:24]}"


def pod_for_build(settings: Settings, tenant: Tenant, request: BuildRequest) -> Object:
    """Pod Security `baseline` admits it, unless the chart sets `builds.unconfined`."""
    builds = settings.builds
    env = [{"name": name, "value": value} for name, value in builds.env.items()]
    volumes: list[Object] = [{"name": name, "emptyDir": {}} for name in ("input", "output", "storage")]
    helper = helper_pods.helper_container(settings, tenant, program, request)
    helper["env"] += env
    helper["volumeMounts"] = [_mount("input", buildah.INPUT_DIR), _mount("output", buildah.OUTPUT_DIR, True)]
    if tenant.builds and tenant.builds.secret_name:
        volumes.append({"name": "registry", "secret": {"secretName": tenant.builds.secret_name}})
        helper["volumeMounts"].append(_mount("registry", SECRET_DIR, True))
    # buildah maps root into a user namespace, which takes SETFCAP. Raw sockets would show the keys.
    security: Object = {
        "runAsUser": 0,
        "capabilities": {"add": ["SETFCAP", "SYS_CHROOT"], "drop": ["NET_RAW"]},
    }
    if builds.unconfined:
        security |= {"seccompProfile": {"type": "Unconfined"}, "appArmorProfile": {"type": "Unconfined"}}
    builder = {
        "name": names.BUILDER_CONTAINER,
        "image": builds.image,
        "imagePullPolicy": settings.image_pull_policy,
        "command": buildah.COMMAND,
        "env": env,
        "resources": resources.merge(builds.resources),
        "securityContext": security,
        "volumeMounts": [
            _mount("input", buildah.INPUT_DIR, True),
            _mount("output", buildah.OUTPUT_DIR),
            _mount("storage", buildah.STORAGE_DIR),
        ],
    }
    helper["securityContext"]["seccompProfile"] = {"type": "RuntimeDefault"}
    waits = parse_duration(settings.defaults.timeouts.start) + 3 * request.store_seconds + _SLACK_SECONDS
    spec = {
        "containers": [helper, builder],
        "volumes": volumes,
        "activeDeadlineSeconds": math.ceil(min(request.recipe.seconds + waits, 2**31 - 1)),
    }
    metadata = {
        "name": pod_name(request.tag),
        "labels": {names.ROLE_LABEL: KIND, names.NETWORK_LABEL: "public"},
    }
    pod = helper_pods.build_helper_pod(settings, tenant, KIND, metadata, spec, builds.pod)
    del pod["spec"]["securityContext"]["seccompProfile"]  # the runtimes' default profiles forbid `unshare`
    pod["metadata"]["annotations"]["kubectl.kubernetes.io/default-container"] = names.BUILDER_CONTAINER
    return pod


def _mount(name: str, path: str, read_only: bool = False) -> Object:
    return {"name": name, "mountPath": path, "readOnly": read_only}
