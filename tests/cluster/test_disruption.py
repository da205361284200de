"""What the cluster, or a person, does to a running pod."""

import gzip
import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.cluster.gated import Gated, no_pod_is_left
from tests.cluster.harness import until


def evict(cluster, pod):
    body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
    cluster.request("POST", cluster.path("Pod", pod, "eviction"), json=body)


BLOWS = {
    "deleted": (lambda cluster, pod: cluster.delete("Pod", pod), "was deleted"),
    "forced": (lambda cluster, pod: cluster.delete("Pod", pod, grace=0), "was deleted"),
    "evicted": (evict, "EvictionByEvictionAPI"),
    "killed": (lambda cluster, pod: cluster.kill(pod, "capture"), "sidecar died"),
}
MOMENTS = ("agent", "grader")


def journal(cluster, artifacts):
    return cluster.store.list(f"{artifacts}/attempt-1/calls")


@pytest.fixture(scope="module")
def struck(cluster):
    def patch(kind, change):
        return lambda gated, pod: cluster.patch(kind, pod if kind == "Pod" else gated.rollout.name, change)

    def strip(gated, pod):
        cluster.patch("Pod", pod, {"metadata": {"finalizers": None}})
        cluster.delete("Pod", pod, grace=0)

    plans = {
        (blow, moment): (Gated(cluster, moment, name=blow), lambda _, pod, hit=hit: hit(cluster, pod))
        for blow, (hit, _) in BLOWS.items()
        for moment in MOMENTS
    } | {
        "stripped": (Gated(cluster, name="stripped"), strip),
        "deadline": (
            Gated(cluster, name="deadline", retries=0),
            patch("Pod", {"spec": {"activeDeadlineSeconds": 1}}),
        ),
        "cancel": (Gated(cluster, name="cancel"), patch("Rollout", {"spec": {"cancel": True}})),
        "delete": (
            Gated(cluster, name="delete"),
            lambda gated, _: cluster.delete("Rollout", gated.rollout.name),
        ),
    }

    def strike(gated, hit):
        pod = gated.reached()
        gated.artifacts = gated.rollout.status()["artifacts"]
        until(lambda: journal(cluster, gated.artifacts), "the journal's first upload")
        hit(gated, pod)
        return gated

    with ThreadPoolExecutor(len(plans)) as pool:
        futures = {key: pool.submit(strike, *plan) for key, plan in plans.items()}
        yield lambda key: futures[key].result()


@pytest.mark.parametrize("moment", MOMENTS)
@pytest.mark.parametrize("blow", BLOWS)
def test_a_disrupted_attempt_is_retried_and_keeps_its_journal(cluster, struck, blow, moment):
    rollout = struck((blow, moment)).rollout
    status = rollout.wait("Completed")
    assert [attempt["outcome"] for attempt in status["attempts"]] == ["Disrupted", "Completed"]
    assert BLOWS[blow][1] in status["attempts"][0]["message"]
    assert (status["attempt"], status["reward"]) == (2, 1)
    # The grader had written a 1 when it was stopped.
    assert (rollout.json("report.json", attempt=1).get("grading") or {}).get("reward") is None
    assert b"The first reply." in gzip.decompress(cluster.store.get(journal(cluster, status["artifacts"])[0]))
    assert no_pod_is_left(rollout)


def test_a_pod_forced_away_with_its_finalizer_is_not_run_twice_under_one_number(struck):
    status = struck("stripped").rollout.wait("Completed")
    assert [attempt["outcome"] for attempt in status["attempts"]] == ["Disrupted", "Completed"]


def test_the_pods_deadline_outranks_its_exit_codes(struck):
    status = struck("deadline").rollout.wait("DeadlineExceeded")
    assert (status["phase"], status["cause"], status.get("reward")) == ("Failed", "system", None)


def test_cancel_ends_the_model_call_and_keeps_the_usage(struck):
    gated = struck("cancel")
    status = gated.rollout.wait("Cancelled")
    assert gated.calls() == {"requests": 2, "in_flight": 0}
    assert (status["phase"], status["attempt"], status.get("reward")) == ("Cancelled", 1, None)
    assert status["usage"]["outputTokens"] > 0
    assert no_pod_is_left(gated.rollout)


def test_a_deleted_rollout_leaves_a_result_and_no_pod(cluster, struck):
    gated = struck("delete")
    assert no_pod_is_left(gated.rollout)
    assert cluster.find("Rollout", gated.rollout.name) is None
    result = json.loads(cluster.store.get(f"{gated.artifacts}/result.json"))
    assert (result["outcome"], result["message"]) == ("Cancelled", "the Rollout was deleted")


def test_a_pod_that_was_left_marked_unready_runs_on_while_its_kubelet_answers(cluster):
    gated = Gated(cluster, name="unready")
    pod = gated.reached()
    long_ago = {"status": "False", "lastTransitionTime": "2020-01-01T00:00:00Z"}
    conditions = cluster.get("Pod", pod)["status"]["conditions"]
    marked = [each | long_ago if each["type"] == "Ready" else each for each in conditions]
    for _ in range(10):  # this kubelet takes the mark back within moments
        cluster.patch("Pod", f"{pod}/status", {"status": {"conditions": marked}})
        time.sleep(0.2)
    gated.open()
    assert gated.rollout.wait("Completed")["attempt"] == 1
