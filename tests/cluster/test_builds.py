"""Tasks that have only a Dockerfile, built in the cluster and named by a git URL or in a registry."""

import base64
import json
from types import SimpleNamespace

import pytest

from hack.dev import nodes, registries
from tests.cluster.harness import unique
from tests.support.repositories import commit_all
from tests.support.small_tasks import write_task


def task(folder, dockerfile, toml="", files=None):
    """Its solution works only in an image that has /opt/answer."""
    given = {"environment/Dockerfile": dockerfile, "task.toml": toml} | (files or {})
    return write_task(folder, None, solve="cp /opt/answer /app/", files=given)


def run(cluster, *arguments):
    """The Benchmark's status, and each task's Rollout."""
    done = cluster.cli("run", *arguments, "--agent=oracle", "-o", "json", check=False)
    assert done.stdout, done.stderr
    status = json.loads(done.stdout)
    found = cluster.list("Rollout", f"rollyard.dev/benchmark={status['name']}")
    return status, {
        each["spec"]["task"]["dataset"]["name"]: cluster.rollout(each["metadata"]["name"]) for each in found
    }


def builds_so_far(cluster):
    """How many build pods the API server has been asked for in this namespace."""
    created = f'"resource":"pods","namespace":"{cluster.namespace}","name":"rollyard-build-'
    with nodes.choose().audit_log.open() as log:
        return sum(created in line and '"verb":"create"' in line and '"code":201' in line for line in log)


def log_of(cluster, rollout):
    """The log of the build that gave a rollout its image."""
    digest = rollout.result()["provenance"]["imageID"].partition("@")[2].encode()
    records = [
        uri for uri in cluster.store.list(f"{cluster.tenant['store']['url']}/images") if uri.endswith(".json")
    ]
    (record,) = [uri for uri in records if digest in cluster.store.get(uri)]
    return cluster.store.get(record.removesuffix("json") + "log").decode()


@pytest.fixture(scope="module")
def first(cluster, tmp_path_factory):
    """One run of a repository on this machine, whose tasks are new to the cluster."""
    base, repository = registries.publish("busybox"), tmp_path_factory.mktemp("git")
    theirs = f"http://{nodes.choose().build_registry().address}/v2/builds/other/blobs/uploads/"
    sound = (
        f"FROM {base}\nLABEL run={unique('run')}\n"
        "COPY half /opt/\n"
        "RUN <<END\n"
        "echo $((2 * $(cat /opt/half))) >/opt/answer && chown 1234 /opt/answer\n"
        f"env; ls /rollyard/registry; wget -O- --post-data= {theirs}; true\n"
        "END\n"
    )
    for name in ("sound", "same"):
        task(repository / name, sound, files={"environment/half": "21"})
    task(repository / "no-base", f"FROM localhost/rollyard/{unique('missing')}:1\n")
    # It shares no step with `sound`: of two builds that make a step at once, the cache keeps only one's.
    task(
        repository / "hangs",
        f"FROM {base}\nRUN echo waiting {unique('run')} && sleep 3600\n",
        "[environment]\nbuild_timeout_sec = 8\n",
    )
    commit, before = commit_all(repository), builds_so_far(cluster)
    status, rollouts = run(cluster, f"git+file://{repository}@main")
    return SimpleNamespace(
        repository=repository,
        commit=commit,
        status=status,
        rollouts=rollouts,
        built=builds_so_far(cluster) - before,
    )


def test_a_git_url_is_built_and_scored_at_its_commit(first):
    for name in ("sound", "same"):
        assert first.rollouts[name].wait("Completed")["reward"] == 1
    assert first.status["commit"] == first.rollouts["sound"].result()["tags"]["commit"] == first.commit
    assert first.built == 3


def test_a_missing_base_image_is_named(first):
    rollout = first.rollouts["no-base"]
    assert "the base image of `FROM localhost/rollyard/missing-" in rollout.wait("SetupFailed")["message"]
    assert "manifest unknown" in rollout.text("build.log")


def test_a_build_that_hangs_is_stopped(first):
    message = first.rollouts["hangs"].wait("SetupFailed")["message"]
    assert "stopped after 8s" in message
    assert "build_timeout_sec" in message


def test_a_build_has_no_keys(cluster, first):
    image = first.rollouts["sound"].result()["provenance"]["imageID"]
    assert image.startswith(cluster.tenant["builds"]["repository"] + "@sha256:")
    log = log_of(cluster, first.rollouts["sound"])
    assert "PATH=/bin" in log
    assert "ls: /rollyard/registry: No such file" in log
    keys = cluster.get("Secret", cluster.tenant["store"]["secretName"])["data"].values()
    assert not any(base64.b64decode(key).decode() in log for key in keys)
    if password := nodes.choose().build_registry().password:  # kind's registry has none
        assert password not in log
        assert "401 Unauthorized" in log


def test_a_name_in_a_registry_builds_nothing_again_and_its_manifest_applies(cluster, first, tmp_path):
    listed = {
        "name": "sound",
        "git_url": f"file://{first.repository}",
        "git_commit_id": None,
        "path": "sound",
    }
    (tmp_path / "registry.json").write_text(
        json.dumps([{"name": "own", "version": "1.0", "tasks": [listed]}])
    )
    name, before = unique("named"), builds_so_far(cluster)
    arguments = ["own@1.0", "--registry", tmp_path / "registry.json", "--name", name]
    cluster.kubectl("apply", "-f-", input=cluster.cli("run", *arguments, "--agent=oracle", "--print").stdout)
    status, rollouts = run(cluster, *arguments)
    assert (status["commit"], status["scores"][0]["meanReward"]) == (first.commit, 1)
    assert rollouts["sound"].result()["tags"] == {"dataset": "own@1.0", "commit": first.commit}
    assert builds_so_far(cluster) == before


def test_a_longer_dockerfile_takes_the_layers_that_it_shares_from_the_cache(cluster, first, tmp_path):
    more = "USER 1234\nRUN --mount=type=cache,target=/cache echo 42 >/opt/answer\nUSER 0\n"
    dockerfile = (first.repository / "sound/environment/Dockerfile").read_text() + more
    task(tmp_path, dockerfile, files={"environment/half": "21"})
    (tmp_path / "environment/half").chmod(0o644)  # as git gave it, whatever the umask
    (rollout,) = run(cluster, tmp_path)[1].values()
    assert rollout.wait("Completed")["reward"] == 1
    assert "PATH=/bin" not in log_of(cluster, rollout)
