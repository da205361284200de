"""A small synchronous client of the development cluster. A request costs far less CPU than a kubectl."""

import base64
import json
import ssl
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import httpx
import yaml

from hack.dev import nodes
from hack.dev.shell import DevError

T = TypeVar("T")
Object = dict[str, Any]

_GROUPS = {
    "api/v1": "ConfigMap Event LimitRange Namespace Node PersistentVolume PersistentVolumeClaim Pod"
    " ResourceQuota Secret Service ServiceAccount",
    "apis/apiextensions.k8s.io/v1": "CustomResourceDefinition",
    "apis/apps/v1": "Deployment StatefulSet",
    "apis/batch/v1": "CronJob Job",
    "apis/coordination.k8s.io/v1": "Lease",
    "apis/networking.k8s.io/v1": "NetworkPolicy",
    "apis/rbac.authorization.k8s.io/v1": "Role RoleBinding",
    "apis/rollyard.dev/v1alpha1": "AgentSpec Benchmark Rollout",
    "apis/scheduling.k8s.io/v1": "PriorityClass",
    "apis/storage.k8s.io/v1": "StorageClass",
}
_ROOTS = {kind: root for root, kinds in _GROUPS.items() for kind in kinds.split()}
_CLUSTER_WIDE = (
    "CustomResourceDefinition",
    "Namespace",
    "Node",
    "PersistentVolume",
    "PriorityClass",
    "StorageClass",
)


class ApiError(DevError):
    def __init__(self, response: httpx.Response) -> None:
        self.status = response.status_code
        is_json = "json" in response.headers.get("content-type", "")
        message = response.json().get("message", response.text) if is_json else response.text
        super().__init__(f"{response.request.method} {response.request.url.path}: {self.status} {message}")


def until(
    probe: Callable[[], T | None],
    what: str,
    timeout: float = 180,
    details: Callable[[], str] = str,
) -> T:
    """Returns the probe's first true value, asking once a second."""
    deadline = time.monotonic() + timeout
    while not (value := probe()):
        if time.monotonic() > deadline:
            raise DevError(f"gave up after {timeout:.0f}s waiting for {what}\n{details()}")
        time.sleep(1)
    return value


class Api:
    """One namespace, as the cluster's administrator."""

    def __init__(self, namespace: str) -> None:
        self.namespace = namespace
        self.http = _connect(nodes.choose().kubeconfig)

    def request(self, method: str, path: str, **options: Any) -> httpx.Response:
        response = self.http.request(method, path, **options)
        if response.is_error:
            raise ApiError(response)
        return response

    def path(self, kind: str, *rest: str) -> str:
        plural = kind.lower().removesuffix("y") + {"y": "ies", "s": "es"}.get(kind[-1], "s")
        scope = [] if kind in _CLUSTER_WIDE else ["namespaces", self.namespace]
        return "/".join(["", _ROOTS[kind], *scope, plural, *rest])

    def apply(self, manifest: Object) -> Object:
        """Server-side. The apiVersion may be left out."""
        kind = manifest["kind"]
        return self.request(
            "PATCH",
            self.path(kind, manifest["metadata"]["name"]),
            params={"fieldManager": "rollyard-dev", "force": "true"},
            headers={"content-type": "application/apply-patch+yaml"},
            content=json.dumps(
                {"apiVersion": _ROOTS[kind].partition("/")[2], **manifest}, ensure_ascii=False
            ),
        ).json()

    def get(self, kind: str, name: str) -> Object:
        return self.request("GET", self.path(kind, name)).json()

    def find(self, kind: str, name: str) -> Object | None:
        try:
            return self.get(kind, name)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def list(self, kind: str, labels: str = "", fields: str = "") -> list[Object]:
        selectors = {"labelSelector": labels, "fieldSelector": fields}
        return self.request("GET", self.path(kind), params=selectors).json()["items"]

    def patch(self, kind: str, name: str, change: Object) -> Object:
        """A merge patch. The name may end in a subresource, as in `NAME/status`."""
        headers = {"content-type": "application/merge-patch+json"}
        return self.request(
            "PATCH", self.path(kind, name), headers=headers, content=json.dumps(change)
        ).json()

    def delete(self, kind: str, name: str, grace: int | None = None) -> None:
        """Does not wait, and does not mind if it is gone. A grace of 0 forces it."""
        options = {"gracePeriodSeconds": grace, "propagationPolicy": "Background"}
        response = self.http.request("DELETE", self.path(kind, name), json=options)
        if response.is_error and response.status_code != 404:
            raise ApiError(response)

    def logs(self, pod: str, container: str = "", tail: int = 1000) -> str:
        """The log, or the API server's reason for having none."""
        params: Object = {"container": container, "tailLines": tail}
        return self.http.get(self.path("Pod", pod, "log"), params=params).text

    def describe_pod(self, pod: Object) -> str:
        name, status = pod["metadata"]["name"], pod.get("status", {})
        parts = [
            f"--- pod {name}: {status.get('phase')} {status.get('reason', '')} {status.get('message', '')}"
        ]
        parts += [
            c["message"]
            for c in status.get("conditions", [])
            if c["type"] == "PodScheduled" and "message" in c
        ]
        for container in status.get("initContainerStatuses", []) + status.get("containerStatuses", []):
            parts += [
                f"--- {container['name']}: {container['state']}",
                self.logs(name, container["name"], 40),
            ]
        return "\n".join(parts)


def _connect(kubeconfig: Path) -> httpx.Client:
    if not kubeconfig.exists():
        raise DevError("no development cluster is up: run `make up`")
    config = yaml.safe_load(kubeconfig.read_text())
    cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
    tls = ssl.create_default_context(
        cafile=cluster.get("certificate-authority"),
        cadata=base64.b64decode(cluster.get("certificate-authority-data", "")).decode() or None,
    )
    if "client-key-data" in user:
        with tempfile.NamedTemporaryFile() as file:
            file.write(
                b"".join(base64.b64decode(user[f"client-{part}-data"]) for part in ("certificate", "key"))
            )
            file.flush()
            tls.load_cert_chain(file.name)
    headers = {"authorization": f"Bearer {user['token']}"} if "token" in user else {}
    return httpx.Client(base_url=cluster["server"], verify=tls, headers=headers, timeout=60, trust_env=False)
