"""A node whose only link is cut while agents run on it. The model is scripted."""

import json
from types import SimpleNamespace

import pytest

from tests.cluster.gated import FIRST_ATTEMPT, Gated, no_pod_is_left
from tests.cluster.harness import image, reward_if, until


def node_of(release, pod):
    return release.get("Pod", pod)["spec"]["nodeName"]


@pytest.fixture(scope="module")
def outage(cluster, private_release, second_node, tested):
    """The link stays cut for longer than one release's nodeLostAfter, and is mended within the other's."""
    hasty = private_release({"nodeLostAfter": "10s"}, name="hasty")
    patient = private_release({"nodeLostAfter": "20m"}, name="patient")
    second_node.copy_images(image("rollyard"), image("task"))
    tested("a second node", cluster.get("Node", second_node.name)["status"]["nodeInfo"]["kubeletVersion"])

    pod = second_node.preferred
    lost = Gated(hasty, model=cluster, name="lost", pod=pod)
    spent = Gated(hasty, model=cluster, name="spent", pod=pod, retries=0)
    for gated in lost, spent:
        assert node_of(hasty, gated.reached()) == second_node.name
    # These two go on without a network. The first attempt of `stale` ends with a 0 that nobody hears of.
    offline = "until ! curl -s -m 2 -o /dev/null " + cluster.model_url + "; do sleep 1; done"
    stale = hasty.run(
        f"if {FIRST_ATTEMPT}; then {offline}; else touch /app/done; fi",
        reward_if("test -f /app/done"),
        name="stale",
        pod=pod,
    )
    absent = patient.run(
        f"{offline}; touch /app/done", reward_if("test -f /app/done"), name="absent", pod=pod
    )
    for rollout in stale, absent:
        rollout.wait_for(lambda status: status.get("phase") == "Running", "Running")
        assert rollout.pods()[0]["spec"]["nodeName"] == second_node.name

    second_node.cut_link()
    ended = {name: rollout.wait() for name, rollout in [("lost", lost.rollout), ("stale", stale)]}
    ended["spent"] = spent.rollout.wait()
    while_cut = absent.status()
    second_node.mend_link()
    return SimpleNamespace(
        hasty=hasty, lost=lost.rollout, stale=stale, absent=absent, ended=ended, while_cut=while_cut
    )


def test_the_attempt_is_disrupted_and_the_retry_on_the_other_node_scores_one(outage):
    status = outage.ended["lost"]
    assert [attempt["outcome"] for attempt in status["attempts"]] == ["Disrupted", "Completed"]
    assert "node" in status["attempts"][0]["message"]
    assert status["reward"] == 1


def test_with_no_retry_left_the_rollout_has_no_reward(outage):
    status = outage.ended["spent"]
    assert (status["outcome"], status["cause"], status.get("reward")) == ("Disrupted", "system", None)


def test_a_short_absence_costs_nothing(outage):
    assert outage.while_cut["phase"] == "Running"
    status = outage.absent.wait("Completed")
    assert (status["attempt"], status["reward"]) == (1, 1)


def test_a_node_that_comes_back_changes_no_result_and_keeps_no_pod(outage, second_node):
    outage.absent.wait()
    assert no_pod_is_left(outage.lost)
    assert no_pod_is_left(outage.stale)

    def running():
        selector = f'labels."io.kubernetes.pod.namespace"=={outage.hasty.namespace}'
        containers = set(second_node.ctr("containers", "list", "--quiet", selector).split())
        return containers & set(second_node.ctr("tasks", "list", "--quiet").split())

    until(lambda: not running(), "the node to stop the pods that were given up")
    status = outage.stale.status()
    assert status == outage.ended["stale"]
    result = json.loads(outage.hasty.store.get(f"{status['artifacts']}/result.json"))
    assert (status["attempt"], status["reward"], result["reward"]) == (2, 1, 1)
