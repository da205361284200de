"""Starts and stops the real parts."""

import contextlib
import subprocess
import tempfile
from pathlib import Path

import httpx

from hack.dev import builders, nodes
from hack.dev.api import until
from hack.dev.shell import CACHE


def answers(url):
    """Whether a server on loopback is up, and gives this URL a 2xx."""
    try:
        return httpx.get(url, trust_env=False).is_success
    except httpx.TransportError:
        return False


@contextlib.contextmanager
def serving(command, ready, log, env=None, timeout=120):
    """Runs a server until the block ends. Enters once `ready()` is true, and shows `log` if it never is."""

    def probe():
        assert process.poll() is None, f"{command} ended:\n{tail()}"
        return ready()

    def tail():
        return log.read_text(errors="replace")[-3000:]

    with log.open("wb") as out, subprocess.Popen(command, stdout=out, stderr=out, env=env) as process:
        try:
            until(probe, str(command), timeout, tail)
            yield process
        finally:
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(30)
            process.kill()


class SecondNode:
    """Another kubelet and containerd, in namespaces of their own behind one link."""

    name = "node2"
    tolerations = [{"key": "rollyard.dev/second-node", "operator": "Exists"}]
    _selector = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]}
    # For a Rollout's spec.pod: this node while it takes pods, and otherwise the first.
    preferred = {
        "tolerations": tolerations,
        "affinity": {
            "nodeAffinity": {
                "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": _selector}]
            }
        },
    }
    required = {"tolerations": tolerations, "nodeSelector": {"kubernetes.io/hostname": name}}

    def __init__(self, native):
        self._control = native.control

    def join(self):
        self._control("join")

    def leave(self):
        self._control("leave")

    def cut_link(self):
        self._control("link", "down")

    def mend_link(self):
        self._control("link", "up")

    def ctr(self, *arguments):
        return self._control(self.name, *builders.CTR, *arguments)

    def copy_images(self, *images):
        """Gives it images that the first node has."""
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            archive = str(Path(folder, "images.tar"))
            nodes.on_node(*builders.CTR, "images", "export", "--local", archive, *images)
            self.ctr("images", "import", "--local", archive)
