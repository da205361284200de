"""The package works when it is installed somewhere else, and the chart's pods are hardened."""

import base64
import os
import socket
import subprocess

import pytest

from hack.dev.shell import ROOT

UV = {"UV_SYSTEM_CERTS": "1"}


@pytest.fixture(scope="module")
def release(private_release):
    """A store and settings, with no operator of its own."""
    return private_release({"operator": {"replicas": 0}}, name="install")


def install(release, source, folder):
    if source == "wheel":
        release.command("uv", "build", "--wheel", "--out-dir", folder, ROOT, env=UV)
    requirement = next(folder.glob("*.whl")) if source == "wheel" else f"git+{ROOT.as_uri()}"
    release.command(
        "uv", "venv", "--python", release.command("which", "python").stdout.strip(), folder / "venv"
    )
    options = ["--python", folder / "venv", "--constraint", ROOT / "constraints.txt"]
    release.command("uv", "pip", "install", *options, requirement, env=UV, cwd=folder)
    return folder / "venv/bin"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_outside_the_checkout_prints_the_crds_and_runs_a_rollout(release, source, tmp_path):
    programs = install(release, source, tmp_path)
    crds = release.command(programs / "rollyard", "crds", cwd=tmp_path).stdout
    applied = release.kubectl(
        "apply", "--server-side", "--force-conflicts", "--dry-run=server", "-f", "-", input=crds
    )
    assert applied.stdout.count(".rollyard.dev serverside-applied") == 3

    (tmp_path / "settings.json").write_text(
        release.get("ConfigMap", "rollyard-operator")["data"]["settings.json"]
    )
    keys = release.get("Secret", "rollyard-store-operator")["data"]
    env = release.env | {name: base64.b64decode(value).decode() for name, value in keys.items()}
    command = [programs / "rollyard", "operator", "--config", "settings.json", "--port", str(free_port())]
    command += ["--store-option", f"endpoint={release.store.options['endpoint']}"]
    with subprocess.Popen(command, cwd=tmp_path, env=env) as operator:
        try:
            run = release.run(name=source)
            run.wait_for(lambda status: status.get("phase") or operator.poll() is not None, "a phase")
            assert operator.poll() is None
            assert run.wait("Completed")["reward"] == 1
        finally:
            operator.terminate()

    as_plugin = {"PATH": f"{programs}{os.pathsep}{release.env['PATH']}"}
    shown = release.kubectl("rollyard", "show", f"rollout/{run.name}", env=as_plugin, cwd=tmp_path)
    assert "Completed" in shown.stdout


def test_the_charts_own_pods_meet_pod_security_restricted(cluster, new_namespace):
    strict = new_namespace("restricted")
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    strict.patch("Namespace", strict.namespace, {"metadata": {"labels": labels}})
    strict.apply({"kind": "ServiceAccount", "metadata": {"name": "probe"}})

    def admit(spec):
        pod = {"metadata": {"name": "probe"}, "spec": spec | {"serviceAccountName": "probe"}}
        return strict.http.post(strict.path("Pod"), params={"dryRun": "All"}, json=pod)

    for workload in ("Deployment", "rollyard-operator"), ("StatefulSet", "rollyard-store"):
        spec = cluster.get(*workload)["spec"]["template"]["spec"]
        assert (answer := admit(spec)).status_code == 201, answer.text
        assert admit(spec | {"securityContext": {}}).status_code == 403


def test_a_rollouts_pod_is_admitted_at_baseline_and_is_hardened(cluster):
    labels = cluster.get("Namespace", cluster.namespace)["metadata"]["labels"]
    assert labels["pod-security.kubernetes.io/enforce"] == "baseline"
    look = "grep -E '^(Seccomp|CapBnd):' /proc/self/status; ls /run/secrets/kubernetes.io; env"
    run = cluster.run(look, grading={"isolation": "Separate"})
    run.wait("Completed")
    seen = run.text("agent.log")
    assert "Seccomp:\t2" in seen
    assert "No such file" in seen
    assert "ROLLYARD_STORE_SERVICE_HOST" not in seen
    runtime_default_without_net_raw = 0xA80405FB
    assert int(seen.partition("CapBnd:")[2].split()[0], 16) & ~runtime_default_without_net_raw == 0
