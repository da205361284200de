"""Installs this checkout's chart and image as the release `rollyard` in a namespace."""

import hashlib
import json
import os
import re
import shlex
import sys
from pathlib import Path

import yaml

from hack.dev import builders, images, nodes, registries
from hack.dev.api import Api, Object, until
from hack.dev.shell import CACHE, DEV, ROOT, TOOLS, DevError
from rollyard.api.presets import MODEL_PRESETS

RELEASE = "rollyard"
CHART = ROOT / "charts/rollyard"
ENV_FILE = DEV / "env"
KUBECONFIG = DEV / "kubeconfig"
_BUILT_ON_DEMAND = ("terminus-2", "qwen-code", "openhands")


def toolchains() -> list[str]:
    """Those that `make up` builds. Each of the others takes a minute, and waits until a test asks for it."""
    return [preset for preset in MODEL_PRESETS if preset not in _BUILT_ON_DEMAND]


def store_image() -> str:
    """The chart's own where images can be pulled, and otherwise one made of the same version."""
    if nodes.choose().kind == "kind":
        return yaml.safe_load((CHART / "values.yaml").read_text())["store"]["bundled"]["image"]
    return images.ensure("seaweedfs", {"weed": TOOLS / "weed"})


def apply_crds() -> None:
    """From crds/, since no release owns them when several share a cluster."""
    nodes.kubectl("apply", "--server-side", "--force-conflicts", "--filename", ROOT / "crds")


def create_namespace(name: str) -> None:
    """At Pod Security `baseline`, so that every run shows that our pods are admitted there."""
    api = Api(name)
    until(
        lambda: "deletionTimestamp" not in (api.find("Namespace", name) or {}).get("metadata", {}),
        f"the old namespace {name} to go",
    )
    labels = {"pod-security.kubernetes.io/enforce": "baseline"}
    api.apply({"kind": "Namespace", "metadata": {"name": name, "labels": labels}})


def install(namespace: str, values: Object | None = None, *options: str) -> None:
    """Installs or upgrades, and does not wait. A toolchain is named, but built only by `images.ensure`."""
    create_namespace(namespace)
    repository, _, tag = images.ensure("rollyard").rpartition(":")
    store = {"image": store_image(), "opensslImage": images.ensure("task")}
    built = {
        "image": {"repository": repository, "tag": tag},
        "toolchains": {preset: images.reference(preset) for preset in MODEL_PRESETS},
        "store": {"bundled": store},
        "crds": {"install": False},
        "builds": registries.prepare_builds(namespace, values or {}),
    }
    _forget_interrupted_revision(namespace)
    command = ["upgrade", "--install", RELEASE, str(CHART), "--namespace", namespace, "--reset-values"]
    command += ["--force-conflicts", "--take-ownership", "--history-max", "3"]
    command += ["--values", str(ROOT / "hack/values.yaml"), "--values", "-", *options]
    nodes.helm(*command, stdin=json.dumps(_merged(built, values or {})))


def install_scripted_model(namespace: str) -> None:
    api = Api(namespace)
    code = {file.name: file.read_text() for file in sorted((ROOT / "hack/scripted_model").glob("*.py"))}
    api.apply({"kind": "ConfigMap", "metadata": {"name": "scripted-model"}, "data": code})
    text = (ROOT / "hack/scripted-model.yaml").read_text().replace("$IMAGE", images.ensure("rollyard"))
    text = text.replace("$CHECKSUM", hashlib.sha256(json.dumps(code).encode()).hexdigest())
    for manifest in yaml.safe_load_all(text):
        api.apply(manifest)


def wait_until_ready(namespace: str) -> None:
    api = Api(namespace)

    def unready_pods() -> list[Object]:
        pods = api.list("Pod", "app.kubernetes.io/name in (rollyard, scripted-model), !rollyard.dev/role")
        return [
            pod
            for pod in pods
            if not all(c["ready"] for c in pod["status"].get("containerStatuses", [{"ready": False}]))
        ]

    def ready() -> bool:
        workloads = [
            workload
            for kind in ("Deployment", "StatefulSet")
            for workload in api.list(kind, "app.kubernetes.io/name in (rollyard, scripted-model)")
        ]
        return all(map(_rolled_out, workloads))

    until(ready, f"the release in {namespace}", 150, lambda: "\n".join(map(api.describe_pod, unready_pods())))


def uninstall(namespace: str) -> None:
    nodes.helm("uninstall", RELEASE, "--namespace", namespace, "--ignore-not-found")


def write_kubeconfig(namespace: str, file: Path) -> Path:
    config = yaml.safe_load(nodes.choose().kubeconfig.read_text())
    config["contexts"][0]["context"]["namespace"] = namespace
    file.parent.mkdir(parents=True, exist_ok=True)
    file.touch(mode=0o600)
    file.write_text(yaml.safe_dump(config))
    return file


def environment(kubeconfig: Path) -> dict[str, str]:
    """For a subprocess: this kubeconfig, our programs, and none of the user's cloud keys."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("AWS_", "AZURE_", "GOOGLE_"))}
    return inherited | {
        "KUBECONFIG": str(kubeconfig),
        "KUBECACHEDIR": str(CACHE / "kubectl"),
        "PATH": f"{Path(sys.executable).parent}:{TOOLS}:{os.environ['PATH']}",
    }


def write_env(namespace: str) -> None:
    variables = {
        "KUBECONFIG": str(write_kubeconfig(namespace, KUBECONFIG)),
        "KUBECACHEDIR": str(CACHE / "kubectl"),
        "ROLLYARD_DEV_NAMESPACE": namespace,
        "ROLLYARD_IMAGE": images.ensure("rollyard"),
        "ROLLYARD_TASK_IMAGE": images.ensure("task"),
        "ROLLYARD_BUILD_ENGINE": shlex.join(builders.choose().engine),
        "ROLLYARD_AUDIT_LOG": str(nodes.choose().audit_log),
    }
    if isinstance(node := nodes.choose(), nodes.Native):
        variables["ROLLYARD_REGISTRY"] = node.registry()
    lines = [f"export {name}={shlex.quote(value)}\n" for name, value in variables.items()]
    folders = shlex.quote(f"{Path(sys.executable).parent}:{TOOLS}")
    ENV_FILE.write_text("".join(lines) + f'export PATH={folders}:"$PATH"\n')


def current_namespace() -> str:
    """Where this checkout last deployed."""
    text = ENV_FILE.read_text() if ENV_FILE.exists() else ""
    if found := re.search(r"ROLLYARD_DEV_NAMESPACE=(\S+)", text):
        return found[1]
    raise DevError("this checkout has no release: run `make up`")


def _rolled_out(workload: Object) -> bool:
    status, wanted = workload["status"], workload["spec"]["replicas"]
    counts = {status.get(count, 0) for count in ("replicas", "updatedReplicas", "readyReplicas")}
    return status.get("observedGeneration") == workload["metadata"]["generation"] and counts == {wanted}


def _forget_interrupted_revision(namespace: str) -> None:
    """Helm refuses to touch a release whose last operation was killed half way."""
    api = Api(namespace)
    states = "pending-install, pending-upgrade, pending-rollback, uninstalling"
    for secret in api.list("Secret", f"owner=helm, name={RELEASE}, status in ({states})"):
        api.delete("Secret", secret["metadata"]["name"])


def _merged(base: Object, over: Object) -> Object:
    return base | {
        key: _merged(base[key], value) if isinstance(value, dict) and key in base else value
        for key, value in over.items()
    }
