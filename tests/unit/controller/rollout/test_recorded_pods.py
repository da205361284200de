"""Endings replayed from statuses that tests/cluster/record_pods.py took from a real cluster."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from rollyard.attempts.classify import classify
from rollyard.attempts.pod_facts import read_pod
from rollyard.attempts.verdict import Verdict
from rollyard.controller.rollout.progress import Over, progress
from rollyard.formats import codec
from rollyard.formats.report import Report


def recorded(name):
    record = json.loads((Path(__file__).parent / f"recorded/{name}.json").read_text())
    return read_pod(record["pod"]), record["report"] and codec.decode(
        json.dumps(record["report"]), Report, name
    )


def at(now, pod):
    return progress(pod, now, opened_at=now, start_limit=600, node_limit=300)


@pytest.mark.parametrize(
    ("name", "outcome", "words", "retried"),
    [
        ("preempted", "Disrupted", "PreemptionByScheduler", True),
        ("refused", "StartFailed", "OutOfmemory", True),
    ],
)
def test_an_ended_pod(name, outcome, words, retried):
    pod, report = recorded(name)
    verdict = classify(pod, report)
    assert at(0, pod) == Over()
    assert (verdict.outcome, verdict.retried, verdict.reward) == (outcome, retried, None)
    assert words in verdict.message


def test_a_memory_kill_is_the_agents_only_if_its_limit_was_near_even_if_it_raced_to_reason_error():
    pod, report = recorded("out-of-memory")  # of format 1, which had no such evidence
    assert classify(pod, report).doubt.reason == "UnprovenMemoryKill"
    report.phases[-1].error.memory_percent = 90
    raced = replace(pod, containers=pod.containers | {"sandbox": replace(pod.sandbox, reason="Error")})
    assert classify(raced, report).outcome == "OutOfMemory"


def test_a_lost_node_is_waited_for_and_then_given_up():
    pod, _ = recorded("node-lost")
    assert pod.phase == "Running"
    assert at(pod.node_silent_since + 299, pod).reason == "NodeNotReady"
    verdict = Verdict.from_failure(at(pod.node_silent_since + 300, pod).failure)
    assert (verdict.outcome, verdict.retried) == ("Disrupted", True)
    assert verdict.message == f"the pod's node {pod.node} has not been ready for 5m"


@pytest.mark.parametrize("reason", ["CrashLoopBackOff", "ImagePullBackOff", "InvalidImageName"])
def test_an_injected_container_that_waits_does_not_end_a_running_attempt(reason):
    pod = json.loads((Path(__file__).parent / "recorded/node-lost.json").read_text())["pod"]
    pod["status"]["conditions"] = []
    pod["status"]["initContainerStatuses"] = [{"name": "mesh", "state": {"waiting": {"reason": reason}}}]
    facts = read_pod(pod)
    now = facts.capture.started_at + 20
    assert progress(facts, now, opened_at=now - 20, start_limit=10, node_limit=300).reason == "Running"
