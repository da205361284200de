"""Installs the image and the chart of another commit, to be timed beside this checkout's."""

import json
import tempfile
from pathlib import Path

from hack.dev import builders, images, nodes, releases
from hack.dev.shell import CACHE, ROOT, run


def install(namespace, revision):
    commit = run("git", "-C", ROOT, "rev-parse", "--short=12", f"{revision}^{{commit}}").strip()
    builder, repository = builders.choose(), "localhost/rollyard/revision"
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        tree, image = Path(scratch), f"{repository}:{commit}"
        run("git", "-C", ROOT, "archive", "--output", tree / "tree.tar", commit)
        run("tar", "-xf", tree / "tree.tar", "-C", tree)
        if not builder.has(image):
            builder.build(
                image, tree / "images/rollyard/Dockerfile", tree, [f"--build-arg=BASE={builder.base()}"]
            )
        builder.load(image)
        values = {
            "image": {"repository": repository, "tag": commit},
            "store": {"bundled": {"image": releases.store_image(), "opensslImage": images.ensure("task")}},
            "crds": {"install": False},
        }
        releases.create_namespace(namespace)
        command = ["install", releases.RELEASE, tree / "charts/rollyard", "--namespace", namespace]
        nodes.helm(*command, "--values", tree / "hack/values.yaml", "--values", "-", stdin=json.dumps(values))
