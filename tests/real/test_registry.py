"""`rollyard tasks build --push` to the cluster's registry, and the node's pull from it."""

import json
import shutil
import socket

import httpx
import pytest

from hack.dev import builders, images, nodes
from hack.dev.shell import run
from tests.cluster.harness import unique
from tests.support.building import engine_flags
from tests.support.small_tasks import write_task


@pytest.fixture(scope="module")
def registry(tested):
    tested("Distribution", nodes.on_node("docker-registry", "--version"))
    tested("buildah", run("buildah", "--version"))
    return nodes.Native().registry()


def dockerfile_task(folder, answer):
    """Its solution works only in the image that its Dockerfile describes."""
    dockerfile = f"FROM {images.build('task')}\nRUN echo {answer} >/opt/answer\nLABEL run={unique('run')}\n"
    return write_task(
        folder, None, solve="cp /opt/answer /app/", files={"environment/Dockerfile": dockerfile}
    )


def test_pushed_images_are_pulled_by_the_node_and_each_task_runs_in_its_own(cluster, registry, tmp_path):
    shutil.copytree(dockerfile_task(tmp_path / "right", 42), tmp_path / "same")
    dockerfile_task(tmp_path / "wrong", 41)
    repository = unique("tasks")
    done = cluster.cli(
        "tasks", "build", tmp_path, *engine_flags(), f"--push={registry}/{repository}", "-o", "json"
    )
    built = json.loads(done.stdout)["images"]
    tags = httpx.get(f"http://{registry}/v2/{repository}/tags/list", trust_env=False).json()["tags"]
    assert len(tags) == 2
    assert {f"{registry}/{repository}:{tag}" for tag in tags} == {
        image.partition("@")[0] for image in built.values()
    }
    assert repository not in nodes.on_node(*builders.CTR, "images", "list", "--quiet")

    name = unique("pulled")
    cluster.cli("run", tmp_path, "--agent=oracle", "--name", name)
    rollouts = cluster.list("Rollout", f"rollyard.dev/benchmark={name}")
    assert sorted(rollout["status"]["reward"] for rollout in rollouts) == [0, 1, 1]
    assert repository in nodes.on_node(*builders.CTR, "images", "list", "--quiet")


def test_a_push_that_fails_is_reported_and_records_no_image(cluster, tmp_path):
    task = dockerfile_task(tmp_path / "task", 42)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        push = f"--push=localhost:{deaf.getsockname()[1]}/tasks"
        done = cluster.cli("tasks", "build", task, *engine_flags(), push, check=False)
    assert done.returncode == 1
    assert "connection refused" in done.stdout + done.stderr
    assert "docker_image" not in (task / "task.toml").read_text()


def test_a_tag_that_the_registry_lacks_is_no_fault_of_the_agent(cluster, registry):
    missing = f"{registry}/{unique('missing')}:1"
    status = cluster.run(image=missing, retries=0, timeouts={"start": "30s"}).wait()
    assert (status["phase"], status.get("reward")) == ("Failed", None)
    assert status["cause"] != "agent"
    assert missing in status["message"]
    assert "not found" in status["message"]
