"""The oldest Kubernetes that the chart admits, as a second cluster, under the tests that lean most on it."""

import os
import re
import subprocess
import sys

import pytest
import yaml

from hack.dev import releases
from hack.dev.shell import CACHE, ROOT, run

OLDEST = re.search(r"1\.\d+", yaml.safe_load((releases.CHART / "Chart.yaml").read_text())["kubeVersion"])[0]
# Validation rules, the deletion of namespaces, and the ways in which a pod can end.
FILES = (
    "tests/cluster/test_resources.py",
    "tests/real/test_lifecycle.py",
    "tests/cluster/test_disruption.py",
)
# Before 1.33 a namespace's ServiceAccounts can go before its pods, as the guide to operating says.
NEEDS_ORDER = ("-k", "not operators_own_namespace")

pytestmark = pytest.mark.timeout(1500)


@pytest.fixture(scope="module")
def on_old_cluster(tmp_path_factory, tested):
    """Runs a module of this Python against that cluster."""
    tools = CACHE / f"tools-{OLDEST}"
    env = os.environ | {
        "ROLLYARD_KUBERNETES": OLDEST,
        "ROLLYARD_TOOLS": str(tools),
        "ROLLYARD_CLUSTER_STATE": "/var/tmp/rollyard-oldest",
        "ROLLYARD_CLUSTER_PORT": "16543",
        "ROLLYARD_DEV_DIR": str(tmp_path_factory.mktemp("dev")),
    }

    def python(*arguments):
        done = subprocess.run([sys.executable, *arguments], cwd=ROOT, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-20_000:] + done.stderr[-5000:]

    try:
        python("-c", "from hack.dev.lifecycle import up; up([])")
        version = run(tools / "bin/kubelet", "--version")
        assert f"v{OLDEST}." in version
        tested("the oldest Kubernetes", version)
        yield python
    finally:
        python("-m", "hack.dev", "down")


def test_the_cluster_tests_pass(on_old_cluster):
    on_old_cluster(
        "-m", "pytest", "-q", "--tb=short", "--numprocesses=3", "--dist=loadfile", *NEEDS_ORDER, *FILES
    )
