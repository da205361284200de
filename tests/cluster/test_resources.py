"""The resources as a kubectl user meets them."""

import json

import pytest

from tests.cluster.harness import ApiError, inline_task, unique, until

TASK = inline_task("example/task")
DATASET = {"uri": "s3://rollyard/datasets/d", "name": "t"}
MODEL = {"name": "m", "baseURL": "http://model/v1"}
NOP = {"agent": {"preset": "nop"}, "task": TASK}
TOKENS = {"capture": {"mode": "Tokens"}}


@pytest.mark.parametrize(
    ("kind", "spec", "words"),
    [
        ("Rollout", {"task": TASK}, "exactly one of agentRef and agent"),
        (
            "Rollout",
            NOP | {"task": TASK | {"dataset": DATASET}},
            r"spec\.task.*exactly one of inline and dataset",
        ),
        ("Rollout", NOP | {"timeouts": {"agent": "15 minutes"}}, r"spec\.timeouts\.agent"),
        ("Rollout", NOP | {"retries": -1}, r"spec\.retries"),
        ("Rollout", NOP | {"pod": {"hostNetwork": True}}, r"spec\.pod\.hostNetwork"),
        ("Rollout", NOP | {"pod": {"labels": {"rollyard.dev/network": "public"}}}, r"spec\.pod\.labels"),
        ("Rollout", NOP | {"sandbox": {"resources": {"limits": {"memory": "2 GB"}}}}, r"limits\.memory"),
        (
            "Rollout",
            NOP | {"task": {"inline": TASK["inline"] | {"files": {}}}},
            r"inline\.files.*tests/test\.sh",
        ),
        ("AgentSpec", {"preset": "open-code"}, r"spec\.preset.*opencode"),
        ("AgentSpec", {"preset": "opencode"}, r"spec\.model.*needs a model"),
        ("AgentSpec", {"preset": "nop", "command": ["a"]}, "exactly one of preset and command"),
        (
            "AgentSpec",
            {"command": ["a"], "model": MODEL | {"baseURL": "model:8000"}},
            r"spec\.model\.baseURL",
        ),
        *(
            ("AgentSpec", {"command": ["a"], "model": MODEL | slip}, words)
            for slip, words in [
                ({"baseURL": "http://model/v1/chat/completions"}, r"baseURL.*remove the route"),
                ({"sampling": {"temperature": "0,7"}}, r"sampling\.temperature.*a number from 0 to 10"),
                ({"sampling": {"top_p": 95}}, r"sampling\.top_p.*less than or equal to 1"),
            ]
        ),
        ("AgentSpec", {"command": ["a"], "model": MODEL, **TOKENS}, r"spec\.capture.*returns token ids"),
    ],
)
def test_a_malformed_resource_is_refused_by_its_field(cluster, kind, spec, words):
    with pytest.raises(ApiError, match=words):
        cluster.apply({"kind": kind, "metadata": {"name": unique("bad")}, "spec": spec})


@pytest.fixture(scope="module")
def early(cluster):
    """A Rollout that was applied before its AgentSpec, with what it said while it waited."""
    agent = unique("late")
    rollout = cluster.run(None, name="x" * 70, agentRef={"name": agent}, tags={"step": "12"})
    waiting = rollout.wait_for(lambda status: status.get("message"))
    cluster.apply({"kind": "AgentSpec", "metadata": {"name": agent}, "spec": {"command": ["sleep", "3"]}})
    cluster.kubectl("wait", "--for=condition=Ready", f"rly/{rollout.name}", "--timeout=280s")
    return rollout, agent, waiting


def conditions(status):
    return {each["type"]: (each["status"], each["reason"]) for each in status["conditions"]}


def test_a_rollout_waits_for_its_agentspec_says_why_and_then_runs(early):
    rollout, agent, waiting = early
    assert agent in waiting["message"]
    assert conditions(waiting)["Reconciling"] == ("True", "WaitingForAgentSpec")
    status = rollout.status()
    assert (status["phase"], status["reward"], status["observedGeneration"]) == ("Succeeded", 1, 1)
    assert conditions(status) == {"Ready": ("True", "Completed")}


def test_the_result_names_what_ran(early):
    rollout, agent, _ = early
    result = rollout.result()
    assert (result["formatVersion"], result["agent"], result["tags"]) == (1, agent, {"step": "12"})
    assert result["provenance"]["taskDigest"] == rollout.status()["taskDigest"]
    assert "sha256:" in result["provenance"]["imageID"]
    assert result["timings"].keys() >= {"pending", "setup", "agent", "grading", "upload", "total"}


def test_kubectl_get_shows_the_verdict(cluster, early):
    rollout, agent, _ = early
    header, row = cluster.kubectl("get", "rly", rollout.name).stdout.splitlines()
    assert header.split() == ["NAME", "PHASE", "OUTCOME", "REWARD", "AGENT", "AGE"]
    assert row.split()[1:5] == ["Succeeded", "Completed", "1", agent]


def test_events_logs_and_metrics_tell_the_story(cluster, early):
    name = early[0].name

    def reasons():
        found = {event["reason"] for event in cluster.list("Event", fields=f"involvedObject.name={name}")}
        return "Completed" in found and found

    assert "WaitingForAgentSpec" in until(reasons, "the last Event")
    pod = cluster.operator_pods()[0]["metadata"]["name"]
    lines = [json.loads(line) for line in cluster.logs(pod, tail=100_000).splitlines()]
    assert "Completed" in [
        line.get("reason") for line in lines if line.get("subject", {}).get("name") == name
    ]
    metrics = cluster.request("GET", cluster.path("Pod", f"{pod}:8080", "proxy/metrics")).text
    values = dict(line.rsplit(" ", 1) for line in metrics.splitlines() if not line.startswith("#"))
    labels = f'cause="agent",namespace="{cluster.namespace}",outcome="Completed"'
    assert float(values[f"rollyard_rollouts_total{{{labels}}}"]) >= 1
    assert float(values['rollyard_phase_seconds_sum{phase="agent"}']) >= 3
    assert "rollyard_queue_depth" in values


def test_only_cancel_may_change_and_only_to_true(cluster):
    rollout = cluster.run(None, agentRef={"name": unique("absent")})
    for change, words in [
        ({"retries": 5}, "retries is immutable"),
        ({"agentRef": {"name": "b"}}, "agentRef is"),
    ]:
        with pytest.raises(ApiError, match=words):
            cluster.patch("Rollout", rollout.name, {"spec": change})
    cluster.patch("Rollout", rollout.name, {"spec": {"cancel": True}})
    assert conditions(rollout.wait("Cancelled"))["Stalled"] == ("True", "Cancelled")
    assert rollout.result()["attempt"] == 0
    with pytest.raises(ApiError, match="cancel cannot be taken back"):
        cluster.patch("Rollout", rollout.name, {"spec": {"cancel": None}})
