"""Faults of a real install, as `rollyard doctor` and a build meet them, under other clusters' limits."""

import json

import pytest
import yaml

from hack.dev import nodes, registries, releases
from hack.dev.api import until
from hack.dev.shell import run
from tests.cluster.harness import unique

USER = {"kind": "ServiceAccount", "name": "user"}


@pytest.fixture(scope="module")
def release(new_namespace):
    """As on OpenShift, with ids that are not the image's, and with Autopilot's disk. Its registry is down."""
    release = new_namespace("doctor")
    values = {
        "users": [USER | {"namespace": release.namespace}],
        "maxPodDisk": "10Gi",
        "builds": {"repository": "10.200.0.1:9/builds"},
        "networkPolicy": {"allowUnenforced": True},
    }
    release.upgrade(values, wait=False)
    assigned = {"runAsUser": 1000680000, "runAsGroup": 0, "fsGroup": 1000680000}
    for kind, name in ("Deployment", "rollyard-operator"), ("StatefulSet", "rollyard-store"):
        release.patch(kind, name, {"spec": {"template": {"spec": {"securityContext": assigned}}}})
    release.wait_until_ready()
    return release


def doctor(release, *arguments, **options):
    """Its exit code, and the checks that failed."""
    done = release.cli("doctor", *arguments, "-o", "json", check=False, **options)
    assert done.stdout, done.stderr
    failed = {each["check"]: each for each in json.loads(done.stdout) if each["state"] == "failed"}
    assert done.returncode == bool(failed)
    return failed


def as_account(release, name, folder):
    release.apply({"kind": "ServiceAccount", "metadata": {"name": name}})
    config = yaml.safe_load(release.kubeconfig.read_text())
    config["users"][0]["user"] = {"token": release.kubectl("create", "token", name).stdout.strip()}
    (folder / name).write_text(yaml.safe_dump(config))
    return {"KUBECONFIG": str(folder / name)}


def test_one_of_the_charts_users_passes_and_another_is_told_to_become_one(release, tmp_path):
    assert doctor(release, env=as_account(release, "user", tmp_path)) == {}
    assert (
        "its users include you"
        in doctor(release, env=as_account(release, "other", tmp_path))["cluster"]["fix"]
    )


def test_an_image_that_cannot_be_pulled_and_a_registry_that_is_down(release):
    release.apply(
        {
            "kind": "AgentSpec",
            "metadata": {"name": "a"},
            "spec": {"command": ["x"], "image": f"{nodes.Native().registry()}/missing:1"},
        }
    )
    failed = doctor(release, "--agent=a", "--build-from", registries.publish("busybox"))
    assert failed.keys() == {"a: image pulls", "builds"}
    assert "StartFailed" in failed["builds"]["message"]
    assert "the registry 10.200.0.1:9 does not answer" in failed["builds"]["message"]


def test_lookups_that_get_no_answer(release):
    """The node drops the doctor's query from this namespace alone, which its search path gives away."""
    labels = ("kubernetes", "default", "svc", release.namespace)
    query = b"".join(bytes([len(label)]) + label.encode() for label in labels)
    rule = ["INPUT", "-p", "udp", "--dport", "53", "-m", "string", "--algo", "bm"]
    rule += ["--hex-string", f"|{query.hex()}|", "-j", "DROP"]
    run(*nodes.Native().beside_pods("iptables", "--wait", "-I", *rule))
    try:
        failed = doctor(release)
    finally:
        run(*nodes.Native().beside_pods("iptables", "--wait", "-D", *rule))
    assert failed.keys() == {"DNS"}
    assert "networkPolicy.dns" in failed["DNS"]["fix"]


def test_a_quota_that_leaves_no_room(release):
    release.apply({"kind": "ResourceQuota", "metadata": {"name": "none"}, "spec": {"hard": {"pods": "0"}}})
    until(lambda: release.get("ResourceQuota", "none")["status"], "the quota to count")
    assert "ResourceQuota" in doctor(release)["rollout"]["fix"]
    release.delete("ResourceQuota", "none")


def test_an_operator_that_is_not_running(release):
    release.patch("Deployment", "rollyard-operator", {"spec": {"replicas": 0}})
    until(lambda: not release.operator_pods(), "the operator to stop")
    assert doctor(release).keys() == {"operator"}


def test_a_cluster_with_no_default_storage_class(new_namespace):
    release = new_namespace("classless")
    release.upgrade(
        {"store": {"bundled": {"persistence": {"enabled": True}}}, "operator": {"replicas": 0}}, wait=False
    )
    assert "no default class" in doctor(release)["storage class"]["message"]


def test_the_chart_takes_the_only_class_where_none_is_the_default(cluster):
    name = unique("gp2")
    cluster.apply({"kind": "StorageClass", "metadata": {"name": name}, "provisioner": "test/none"})
    try:
        options = ["--namespace", cluster.namespace, "--dry-run=server", "--take-ownership"]
        rendered = nodes.helm(
            "template", unique("eks"), releases.CHART, *options, "-s", "templates/store.yaml"
        )
    finally:
        cluster.delete("StorageClass", name)
    (claim,) = [each for each in yaml.safe_load_all(rendered) if each["kind"] == "PersistentVolumeClaim"]
    assert claim["spec"].get("storageClassName") == name
