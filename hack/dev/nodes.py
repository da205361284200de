"""The two kinds of development cluster. Each starts with one node, and a kubeconfig of its own."""

import functools
import json
import os
import sys
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from hack.dev.shell import CACHE, ROOT, DevError, locked, program, run, say, succeeds


class Registry(NamedTuple):
    """An image registry without TLS, by the address at which pods and nodes reach it."""

    address: str
    user: str = ""
    password: str = ""


class Native:
    """Kubernetes' own programs in private namespaces of this machine."""

    kind = "native"
    _script = ROOT / "hack/native-cluster"
    _state = Path(os.environ.get("ROLLYARD_CLUSTER_STATE", "/var/tmp/rollyard-cluster"))
    kubeconfig = _state / "kubeconfig"
    audit_log = _state / "log/audit.jsonl"
    kubelet_folder = _state / "kubelet"

    def running(self) -> bool:
        return succeeds(self._script, "running")

    def up(self) -> None:
        run(self._script, "up")

    def down(self) -> None:
        if self._state.exists():
            run(self._script, "down")

    def command(self, *arguments: str) -> list[str]:
        """Wraps a command so that it runs on the node."""
        return [str(self._script), "node", *arguments]

    def control(self, *arguments: str | Path) -> str:
        """Runs hack/native-cluster, whose head lists what it can do."""
        return run(self._script, *arguments)

    def beside_pods(self, *arguments: str | Path) -> list[str]:
        """Wraps a command of this machine so that it runs on the node's network."""
        return [str(self._script), "exec", *map(str, arguments)]

    def registry(self) -> str:
        """The name of its image registry, on this machine and on its nodes alike."""
        return self.control("registry").strip()

    def registry_for_pods(self) -> Registry:
        return Registry(self.registry().replace("localhost", "10.200.0.1"))

    def build_registry(self) -> Registry:
        with locked("build-registry"):
            return Registry(*self.control("build-registry").split())

    def addresses(self, host: str) -> list[str]:
        """Those at which pods reach a host of `reach`."""
        return ["10.200.0.1"]

    def reach(self, url: str) -> str:
        """The URL by which pods reach a server outside. The node has no route out, so it is relayed."""
        parts = urlsplit(url)
        host, port = parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)
        run(self._script, "relay", f"[{host}]" if ":" in host else host, str(port))
        is_name = "." in host and host[-1].isalpha()
        return url if is_name else parts._replace(netloc=f"10.200.0.1:{port}").geturl()


class Kind:
    """kind, on a Docker engine."""

    kind = "kind"
    _name = "rollyard"
    _registry = "rollyard-registry"
    _state = CACHE / "kind"
    kubeconfig = _state / "kubeconfig"
    audit_log = _state / "log/audit.jsonl"

    def running(self) -> bool:
        return self.kubeconfig.exists() and succeeds(*self.command("true"))

    def up(self) -> None:
        if self.running():
            return
        self.down()
        self.audit_log.parent.mkdir(parents=True)
        self.audit_log.touch()  # the API server would make it readable by root alone
        config = (ROOT / "hack/kind.yaml").read_text()
        config = config.replace("$POLICY", json.dumps(str(ROOT / "hack/audit-policy.yaml")))
        config = config.replace("$LOGS", json.dumps(str(self.audit_log.parent)))
        options = ["--name", self._name, "--kubeconfig", str(self.kubeconfig), "--wait", "3m"]
        run("kind", "create", "cluster", "--config", "-", *options, stdin=config)
        network = ["--network", "kind", "--publish", "127.0.0.1::5000"]
        run("docker", "run", "--detach", "--name", self._registry, *network, "docker.io/library/registry:3")
        address = self.registry_for_pods().address
        for name in (address, self.registry()):
            write = 'mkdir -p "$1" && cat >"$1/hosts.toml"'
            folder = f"/etc/containerd/certs.d/{name}"
            run(*self.command("sh", "-c", write, "-", folder), stdin=f'server = "http://{address}"\n')

    def down(self) -> None:
        if self._state.exists():
            run("kind", "delete", "cluster", "--name", self._name, "--kubeconfig", self.kubeconfig)
            succeeds("docker", "rm", "--force", "--volumes", self._registry)
            run("rm", "-rf", self._state)

    def command(self, *arguments: str) -> list[str]:
        return [program("docker"), "exec", "-i", f"{self._name}-control-plane", *arguments]

    def registry(self) -> str:
        """The name of its image registry, on this machine and on its nodes alike."""
        return f"localhost:{run('docker', 'port', self._registry, '5000').strip().rpartition(':')[2]}"

    def registry_for_pods(self) -> Registry:
        template = "{{.NetworkSettings.Networks.kind.IPAddress}}"
        return Registry(f"{run('docker', 'inspect', '--format', template, self._registry).strip()}:5000")

    build_registry = registry_for_pods

    def addresses(self, host: str) -> list[str]:
        """Those at which pods reach a host. The node knows names that this machine does not."""
        try:
            return sorted(
                {line.split()[0] for line in run(*self.command("getent", "ahosts", host)).splitlines()}
            )
        except DevError:
            raise DevError(f"the cluster's node cannot look up {host}: give its address") from None

    def reach(self, url: str) -> str:
        if urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1"):
            raise DevError(
                f"in a pod, {url} is the pod itself: give this machine's address on its network, or under "
                "Docker Desktop host.docker.internal"
            )
        return url


Node = Native | Kind


def obstacles_to_native() -> list[str]:
    checks = {
        "Linux": sys.platform == "linux",
        "root": os.geteuid() == 0,
        "cgroup v1": Path("/sys/fs/cgroup/memory").is_dir(),
        "Debian (apt-get)": succeeds("apt-get", "--version"),
        "the right to make namespaces (CAP_SYS_ADMIN)": succeeds("unshare", "--mount", "--net", "true"),
    }
    return [need for need, met in checks.items() if not met]


@functools.cache
def choose() -> Node:
    """The cluster that is asked for, or the one that is up, or the one that can start here."""
    nodes: dict[str, Node] = {"native": Native(), "kind": Kind()}
    if wanted := os.environ.get("ROLLYARD_CLUSTER"):
        if wanted not in nodes:
            raise DevError(f"ROLLYARD_CLUSTER is {wanted!r}: set it to kind or native")
        return nodes[wanted]
    for node in nodes.values():
        if node.running():
            return node
    if succeeds("docker", "info"):
        return nodes["kind"]
    if missing := obstacles_to_native():
        raise DevError(
            "no cluster can start here.\n"
            "  kind needs a running Docker engine, and `docker info` fails.\n"
            f"  The native cluster needs {', and '.join(missing)}."
        )
    return nodes["native"]


def start() -> None:
    node = choose()
    with locked("cluster"):
        if not node.running():
            say(f"starting the {node.kind} cluster")
        node.up()


def stop() -> None:
    with locked("cluster"):
        Native().down()
        Kind().down()


def on_node(*arguments: str) -> str:
    return run(*choose().command(*arguments))


def kubectl(*arguments: str | Path, stdin: str | None = None) -> str:
    """The discovery cache is ours too, so that nothing is written under ~/.kube."""
    own = ["--kubeconfig", str(choose().kubeconfig), "--cache-dir", str(CACHE / "kubectl")]
    return run("kubectl", *own, *arguments, stdin=stdin)


def helm(*arguments: str | Path, stdin: str | None = None) -> str:
    return run("helm", "--kubeconfig", choose().kubeconfig, *arguments, stdin=stdin)
