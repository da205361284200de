"""Brings the cluster and its releases up and down."""

import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from hack.dev import images, nodes, releases, tools
from hack.dev.api import Api
from hack.dev.shell import DEV, DevError, say

NAMESPACE = "rollyard"


def deploy(
    namespace: str, helm_options: Sequence[str] = (), *, crds: bool = False, wait: bool = True
) -> None:
    if not nodes.choose().running():
        raise DevError("no development cluster is up: run `make up`")
    if not crds:
        releases.apply_crds()
    releases.install(namespace, {"crds": {"install": crds}}, *helm_options)
    releases.install_scripted_model(namespace)
    releases.write_env(namespace)
    if wait:
        releases.wait_until_ready(namespace)
        say(f"ready in namespace {namespace}; for kubectl, helm and rollyard, run: . .dev/env")


def up(names: Sequence[str]) -> None:
    """The cluster, the release in namespace rollyard, and these further images."""
    kind = nodes.choose().kind
    # Much of an install or a build is waiting for packages, so several overlap even on two cores.
    with ThreadPoolExecutor(4) as pool:
        programs = pool.submit(tools.cluster_programs, kind)
        tools.system_packages(kind)
        # The toolchains share their first stage, which is built once only if they take turns.
        builds = pool.map(
            lambda group: list(map(images.build, group)), [["rollyard"], ["task", "builder"], names]
        )
        programs.result()
        nodes.start()
        releases.store_image()
        list(builds)
        list(pool.map(images.ensure, ["rollyard", "task", "builder", *names]))
    say("installing the chart")
    deploy(NAMESPACE, crds=True)


def down() -> None:
    nodes.stop()
    shutil.rmtree(DEV, ignore_errors=True)


def undeploy(namespace: str) -> None:
    releases.uninstall(namespace)
    Api(namespace).delete("Namespace", namespace)
    if releases.ENV_FILE.exists() and releases.current_namespace() == namespace:
        releases.write_env(NAMESPACE)
