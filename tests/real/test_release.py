"""What `make release` publishes, installed as a new user would: the chart from a registry, and the wheel."""

import json
import shutil
import sys
from types import SimpleNamespace

import pytest

from hack.dev import nodes, registries, releases
from hack.dev.shell import ROOT, run
from rollyard import __version__
from tests.cluster.harness import unique
from tests.support.repositories import commit_all
from tests.support.small_tasks import write_task


@pytest.fixture(scope="module")
def installed(new_namespace, tmp_path_factory, tested):
    """Only what this cluster lacks is set: a storage class, room, and CRDs that no other release owns."""
    registry, out = f"{nodes.Native().registry()}/release", tmp_path_factory.mktemp("dist")
    printed = run(
        "make", "-s", "-C", ROOT, "release", f"REGISTRY={registry}", "TOOLCHAINS=opencode", f"OUT={out}"
    )
    release = new_namespace("released")
    builds = registries.prepare_builds(release.namespace, {})
    del builds["image"]
    command = printed.splitlines()[-2].replace("--namespace rollyard", f"--namespace {release.namespace}")
    values = json.dumps({"crds": {"install": False}, "builds": builds})
    releases.install_scripted_model(release.namespace)
    release.command(*command.split(), "-f", ROOT / "hack/values.yaml", "-f-", input=values)
    release.wait_until_ready()
    tested("Helm", run("helm", "version", "--short"))
    return SimpleNamespace(release=release, out=out, listing=json.loads((out / "release.json").read_text()))


@pytest.fixture(scope="module", params=["wheel", "git"])
def client(request, installed, tmp_path_factory):
    """Runs a `rollyard` that was installed outside the checkout, with no container engine on its PATH."""
    home = tmp_path_factory.mktemp("home")
    source = next(installed.out.glob("*.whl")) if request.param == "wheel" else f"git+file://{ROOT}"
    run(sys.executable, "-m", "venv", "--without-pip", home / "venv")
    run(
        sys.executable,
        "-m",
        "pip",
        "--python",
        home / "venv/bin/python",
        "install",
        "--quiet",
        "--no-compile",
        source,
    )
    (home / "venv/bin/git").symlink_to(shutil.which("git"))
    env = {"PATH": str(home / "venv/bin"), "PYTHONPATH": ""}
    return lambda *arguments: installed.release.command("rollyard", *arguments, env=env, cwd=home)


def test_the_chart_runs_only_images_that_it_names_by_digest(installed):
    pods = installed.release.list("Pod", "app.kubernetes.io/name=rollyard")
    specs = [pod["spec"] for pod in pods]
    used = {
        each["image"] for spec in specs for each in (*spec["containers"], *spec.get("initContainers", ()))
    }
    assert used <= set(installed.listing["images"].values())
    assert all("@sha256:" in image for image in installed.listing["images"].values())
    assert installed.listing["files"].keys() == {
        f"rollyard-{__version__}{end}" for end in (".tgz", "-py3-none-any.whl")
    }


def test_a_git_url_and_a_name_go_from_a_dockerfile_to_a_report(installed, client, tmp_path):
    release, name = installed.release, unique("first")
    dockerfile = f"FROM {registries.publish('task')}\nRUN echo 42 >/opt/answer\n"
    write_task(
        tmp_path / "git/answer",
        None,
        solve="cp /opt/answer /app/",
        files={"environment/Dockerfile": dockerfile},
    )
    commit, url = commit_all(tmp_path / "git"), f"file://{tmp_path}/git"
    status = json.loads(client("run", f"git+{url}", "--agent=oracle", "-o", "json").stdout)
    assert (status["commit"], status["scores"][0]["meanReward"]) == (commit, 1)

    task = {"name": "answer", "git_url": url, "git_commit_id": commit, "path": "answer"}
    (tmp_path / "registry.json").write_text(json.dumps([{"name": "own", "version": "2.0", "tasks": [task]}]))
    steps = [{"shell": "cp /opt/answer /app/"}, {"text": "Done."}]
    release.model(
        "PUT", f"/admin/scripts/{name}", json={"steps": steps, "key": "dummy-key"}
    ).raise_for_status()
    release.kubectl("create", "secret", "generic", name, "--from-literal", "key=dummy-key")
    agent = [
        "--agent=opencode",
        "--model=scripted",
        f"--base-url={release.model_url}/{name}/v1",
        f"--key-secret={name}/key",
    ]
    client("doctor", *agent)
    client("run", "own@2.0", "--registry", tmp_path / "registry.json", *agent, "--name", name)
    client("report", f"benchmark/{name}", "--out", tmp_path / "report.html")
    assert release.get("Benchmark", name)["status"]["scores"][0]["meanReward"] == 1
    assert commit in (tmp_path / "report.html").read_text()
