"""Installs Harbor and Docker, and starts the engine on a machine of its own, which has no route out."""

import contextlib
import functools
import os
import subprocess
import tempfile
from pathlib import Path

from hack.dev import builders, tools
from hack.dev.shell import ROOT, locked, run, succeeds
from tests.cluster.harness import unique
from tests.real.parts import serving

VERSION = "0.26"
_NATIVE = ROOT / "hack/native-cluster"


def harbor_python():
    python = tools.conda(f"harbor-{VERSION}", "python=3.12", "pip") / "bin/python"
    with locked(f"harbor-{VERSION}"):
        if not succeeds(python, "-c", "import harbor"):
            run(python, "-m", "pip", "install", "--quiet", f"harbor=={VERSION}.*")
    return python


@contextlib.contextmanager
def docker(image):
    """Gives the environment in which `docker` reaches a new engine that has one development image."""
    root = tools.debian_unpacked("forky", "docker.io", "docker-cli", "docker-compose", "docker-buildx")
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        state, plugins = Path(folder, unique("rollyard-docker")), Path(folder, ".docker/cli-plugins")
        plugins.parent.mkdir()
        plugins.symlink_to(root / "usr/libexec/docker/cli-plugins")
        path = os.pathsep.join([str(root / "usr/bin"), str(root / "usr/sbin"), os.environ["PATH"]])
        env = {"PATH": path, "HOME": folder, "DOCKER_HOST": f"unix://{state}/docker.sock"}
        own = os.environ | {"PATH": path, "ROLLYARD_CLUSTER_STATE": str(state)}
        command = [_NATIVE, "machine", "dockerd", "--host", env["DOCKER_HOST"], "--data-root", state / "data"]

        def answers():
            return subprocess.run(["docker", "info"], env=env, capture_output=True).returncode == 0

        with contextlib.ExitStack() as stack:
            down = functools.partial(subprocess.run, [_NATIVE, "down"], env=own, check=True)
            stack.callback(down)  # if it never answers
            stack.enter_context(serving(command, answers, Path(folder, "dockerd.log"), own))
            stack.callback(down)  # first, since the process that holds the namespaces ignores SIGTERM
            archive = Path(folder, "image.tar")
            run(*builders.choose().engine, "push", image, f"docker-archive:{archive}:{image}")
            subprocess.run(["docker", "load", "--quiet", "--input", archive], env=env, check=True)
            yield env
