"""Pods that cannot start."""

import base64
import json
import subprocess
import time

import pytest

from tests.cluster.gated import no_pod_is_left
from tests.cluster.harness import ApiError, image, shell_agent, unique, until

BRIEF = {"timeouts": {"start": "30s"}, "retries": 0}
WEBHOOKS = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"

# Gates a pod at admission, as Kueue does.
GATEKEEPER = """
import base64, json, ssl
from http.server import BaseHTTPRequestHandler, HTTPServer
class Gate(BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["content-length"])))
        patch = [{"op": "add", "path": "/spec/schedulingGates", "value": [{"name": "example.com/queue"}]}]
        review["response"] = {"uid": review.pop("request")["uid"], "allowed": True, "patchType": "JSONPatch",
                              "patch": base64.b64encode(json.dumps(patch).encode()).decode()}
        body = json.dumps(review).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("/tls/crt", "/tls/key")
server = HTTPServer(("", 8443), Gate)
server.socket = tls.wrap_socket(server.socket, server_side=True)
server.serve_forever()
"""


def with_key(secret):
    model = {
        "name": "m",
        "baseURL": "http://127.0.0.1:9/v1",
        "apiKeySecretRef": {"name": secret, "key": "token"},
    }
    return shell_agent("true", model=model)


@pytest.fixture(scope="module")
def full_class(cluster):
    """A PriorityClass whose quota is used up, which leaves the namespace's other pods alone."""
    name = unique("full")
    scope = {"operator": "In", "scopeName": "PriorityClass", "values": [name]}
    quota = {"hard": {"pods": "0"}, "scopeSelector": {"matchExpressions": [scope]}}
    cluster.apply({"kind": "PriorityClass", "metadata": {"name": name}, "value": 0})
    cluster.apply({"kind": "ResourceQuota", "metadata": {"name": name}, "spec": quota})
    until(lambda: cluster.get("ResourceQuota", name).get("status", {}).get("used"), "the quota")
    yield name
    cluster.delete("ResourceQuota", name)
    cluster.delete("PriorityClass", name)


@pytest.fixture(scope="module")
def gate_label(cluster, tmp_path_factory):
    name, folder = unique("gatekeeper"), tmp_path_factory.mktemp("tls")
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", "key", "-out", "crt"]
    request += ["-subj", "/CN=gate", "-addext", f"subjectAltName=DNS:{name}.{cluster.namespace}.svc"]
    subprocess.run(request, cwd=folder, check=True, capture_output=True)
    files = {file: (folder / file).read_text() for file in ("crt", "key")}
    metadata = {"name": name, "labels": {"app": name}}
    container = {"name": "gate", "image": image("task"), "command": ["python3", "-c", GATEKEEPER]}
    container["resources"] = {"requests": {"cpu": "30m"}}  # or a busy node starves it
    container["volumeMounts"] = [{"name": "tls", "mountPath": "/tls"}]
    spec = {"containers": [container], "volumes": [{"name": "tls", "secret": {"secretName": name}}]}
    cluster.apply({"kind": "Secret", "metadata": metadata, "stringData": files})
    cluster.apply({"kind": "Pod", "metadata": metadata, "spec": spec})
    cluster.apply(
        {
            "kind": "Service",
            "metadata": metadata,
            "spec": {"selector": {"app": name}, "ports": [{"port": 8443}]},
        }
    )
    webhook = {
        "name": "gate.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "objectSelector": {"matchLabels": {"queue": name}},
        "rules": [
            {"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}
        ],
        "clientConfig": {
            "service": {"namespace": cluster.namespace, "name": name, "port": 8443},
            "caBundle": base64.b64encode(files["crt"].encode()).decode(),
        },
    }
    cluster.request("POST", WEBHOOKS, json={"metadata": metadata, "webhooks": [webhook]})

    def gates():
        probe = {"metadata": {"name": unique("probe"), "labels": {"queue": name}}, "spec": spec}
        try:
            made = cluster.request("POST", cluster.path("Pod"), params={"dryRun": "All"}, json=probe)
        except ApiError:
            return None
        return made.json()["spec"].get("schedulingGates")

    try:
        until(gates, "the webhook")
        yield {"queue": name}
    finally:
        cluster.request("DELETE", f"{WEBHOOKS}/{name}")
        for kind in ("Service", "Pod", "Secret"):
            cluster.delete(kind, name, grace=0)


@pytest.fixture(scope="module")
def stuck(cluster, full_class, gate_label):
    """Each rollout, with the messages that it showed while it waited."""
    slow = BRIEF | {"timeouts": {"start": "50s"}}  # these need the kubelet's attention first
    bad_preload = image("bad-preload")
    rollouts = {
        "image": cluster.run(image="localhost/no-such-image:1", **slow),
        "secret": cluster.run(with_key("no-such-secret"), **slow),
        "node": cluster.run(pod={"nodeSelector": {"no-such": "node"}}, timeouts={"start": "10s"}, retries=1),
        "quota": cluster.run(pod={"priorityClassName": full_class}, **BRIEF),
        "gate": cluster.run(pod={"labels": gate_label}, **slow),
        "runner": cluster.run(image=bad_preload, timeouts={"start": "1h"}),
    }
    shown = {key: set() for key in rollouts}

    def ended():
        statuses = {key: rollout.status() for key, rollout in rollouts.items()}
        for key, status in statuses.items():
            if status.get("phase") == "Pending":
                shown[key].add(status["message"])
        return all(status.get("outcome") for key, status in statuses.items() if key != "gate")

    until(
        ended, "the start limits", 240, lambda: json.dumps({key: list(each) for key, each in shown.items()})
    )
    return {key: (rollout, " ".join(shown[key])) for key, rollout in rollouts.items()}


@pytest.mark.parametrize(
    ("key", "outcome", "cause", "attempts"),
    [
        ("image", "StartFailed", "localhost/no-such-image:1", 1),
        ("secret", "SetupFailed", "no-such-secret", 1),
        ("node", "StartFailed", "node affinity/selector", 2),
        ("quota", "StartFailed", "exceeded quota", 1),
    ],
)
def test_the_cause_is_shown_while_it_waits_and_named_when_it_gives_up(stuck, key, outcome, cause, attempts):
    rollout, shown = stuck[key]
    status = rollout.wait(outcome)
    assert cause in shown
    assert cause in status["message"]
    assert (status["attempt"], status.get("reward")) == (attempts, None)
    assert no_pod_is_left(rollout)


def test_a_runner_that_dies_as_it_starts_is_quoted_without_waiting_out_the_start_limit(stuck):
    rollout, _ = stuck["runner"]
    status = rollout.wait("SetupFailed")
    assert (status["attempt"], "libnghttp2" in status["message"]) == (1, True)
    assert no_pod_is_left(rollout)


def test_time_behind_a_scheduling_gate_does_not_count(cluster, stuck):
    rollout, shown = stuck["gate"]
    time.sleep(3)  # the others with its start limit have ended by now
    assert "example.com/queue" in shown
    assert rollout.status()["phase"] == "Pending"
    cluster.patch("Pod", rollout.pods()[0]["metadata"]["name"], {"spec": {"schedulingGates": None}})
    assert rollout.wait("Completed")["attempt"] == 1


def test_a_secret_that_is_created_late_is_used(cluster):
    secret = unique("late")
    rollout = cluster.run(with_key(secret))
    rollout.wait_for(lambda status: secret in status.get("message", ""))
    cluster.apply({"kind": "Secret", "metadata": {"name": secret}, "stringData": {"token": "dummy"}})
    assert rollout.wait("Completed")["doubt"]["reward"] == 1  # the agent never calls its model


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"image": "Not/A:Valid:Name"}, "Not/A:Valid:Name"),
        ({"pod": {"labels": {"a": "not a label value"}}}, "metadata.labels"),
        ({"task": {"dataset": {"uri": "s3://rollyard/datasets/absent", "name": "t"}}}, "datasets/absent"),
        ({"files": {"task.toml": "[agent"}}, "task.toml"),
    ],
)
def test_what_can_never_start_fails_at_once(cluster, spec, cause):
    status = cluster.run(**spec).wait("SetupFailed")
    assert cause in status["message"]
    assert status["attempt"] == 1
