"""The bundled store gives nothing away without keys, and keeps its data across an uninstall."""

import json
import re

import httpx
import pytest

from hack.dev import nodes
from tests.cluster.harness import unique, until

POD = "rollyard-store-0"
CANARY = "only-for-those-with-keys"

# Prints what each port answers over HTTP, and to an empty gRPC call with and without TLS.
PROBE = r"""
ask() { curl -sk -m 20 -w ' status=%{http_code}' "$@" | tr -d '\0\n'; echo; }
grpc() { printf '\0\0\0\0\0' | ask -H 'content-type: application/grpc' --data-binary @- "$@"; }
for port in $PORTS; do
  echo "$port object $(ask "http://$STORE:$port/$OBJECT")"
  echo "$port file $(ask "http://$STORE:$port/buckets/$OBJECT")"
  echo "$port grpc $(grpc --http2-prior-knowledge "http://$STORE:$port/probe/Probe")"
  echo "$port grpcs $(grpc --http2 "https://$STORE:$port/probe/Probe")"
done
"""


@pytest.fixture(scope="module")
def canary(cluster):
    key = f"rollyard/{unique('canary')}/secret.txt"
    cluster.store.put(f"s3://{key}", CANARY.encode())
    return key


@pytest.fixture(scope="module")
def ports(cluster):
    """Every port that the store listens on, from its own kernel tables."""
    tables = cluster.kubectl("exec", POD, "-c", "seaweedfs", "--", "sh", "-c", "cat /proc/net/tcp*").stdout
    rows = [line.split() for line in tables.splitlines()]
    return sorted({int(row[1].rpartition(":")[2], 16) for row in rows if row[3] == "0A"})


def test_from_a_rollout_only_the_s3_port_answers_and_it_wants_keys(cluster, canary, ports):
    assert {8333, 18333, 8888} <= set(ports)
    address = cluster.get("Pod", POD)["status"]["podIP"]
    run = cluster.run(f"STORE={address} OBJECT={canary} PORTS='{' '.join(map(str, ports))}'\n{PROBE}")
    run.wait("Completed")
    lines = [line for line in run.text("agent.log").splitlines() if " status=" in line]
    assert len(lines) == 4 * len(ports)
    answered = [line for line in lines if not line.endswith("status=000")]
    assert [line.split()[:2] for line in answered] == [["8333", "object"], ["8333", "file"]]
    assert all("AccessDenied" in line and CANARY not in line for line in answered)


def test_the_right_to_port_forward_does_not_open_the_stores_inner_ports(cluster, canary, ports):
    paths = [f"/buckets/{canary}", "/buckets/", "/dir/assign", "/vol/status"]
    for port in (port for port in ports if port < 10000):
        url = cluster.forward(f"pod/{POD}", port)
        statuses = {path: httpx.get(url + path, trust_env=False, timeout=30).status_code for path in paths}
        assert min(statuses.values()) >= 400, f"port {port} answered {statuses}"


def test_each_part_of_the_store_connects_to_its_master_once(cluster):
    """A second connection can have its channel closed by the first one's end, and then it spins."""
    log = cluster.kubectl("logs", POD, "-c", "seaweedfs").stdout
    assert sorted(re.findall(r"\+ client \.(filer|s3)@", log)) == ["filer", "s3"]


@pytest.fixture
def volume(cluster):
    """The storage class of one local volume, since the development cluster may have no provisioner."""
    name = unique("store")
    nodes.on_node("mkdir", f"/run/{name}")
    anywhere = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "Exists"}]}
    spec = {
        "storageClassName": name,
        "capacity": {"storage": "20Gi"},
        "accessModes": ["ReadWriteOnce"],
        "local": {"path": f"/run/{name}"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [anywhere]}},
    }
    cluster.apply({"kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec})
    yield name
    cluster.delete("PersistentVolume", name)


def test_results_and_keys_outlive_an_uninstall(private_release, volume):
    values = {"store": {"bundled": {"persistence": {"enabled": True, "storageClass": volume}}}}
    release = private_release(values, name="kept")
    keys = release.get("Secret", "rollyard-store")["data"]
    artifacts = release.run().wait("Completed")["artifacts"]

    release.uninstall()
    until(lambda: not release.list("Pod"), "the release's pods to go")
    release.upgrade(values | {"operator": {"replicas": 0}})

    assert release.get("Secret", "rollyard-store")["data"] == keys
    assert json.loads(release.store.get(f"{artifacts}/result.json"))["reward"] == 1
    assert json.loads(release.store.get(f"{artifacts}/attempt-1/trajectory.json"))["steps"]
