"""A task that asks for no network has none, or is refused. The model here is scripted."""

from types import SimpleNamespace

import pytest

from hack.dev import nodes
from rollyard.api.names import HELPER_LABEL
from tests.cluster.harness import reward_if, unique, until
from tests.cluster.harness.network import enforcing
from tests.support.scripts import Script

OFFLINE = {"task.toml": '[environment]\nnetwork_mode = "no-network"\n'}


@pytest.fixture(scope="module")
def runs(cluster):
    """Each agent calls its model and tries the operator's pod. It earns 1 if only the first works."""
    (operator,), mark = cluster.operator_pods(), unique("net")
    script = (
        f"ask Hello && ! curl -s -m 2 http://{operator['status']['podIP']}:8080/healthz && touch /tmp/alone"
    )
    agent = Script(cluster, steps=[{"text": "Hi"}]).agent(script + "; true")

    def start(name):
        pod = {"labels": {"test": mark, "policy": f"{name}-{mark}"}}
        return cluster.run(agent, reward_if("test -f /tmp/alone"), name=name, files=OFFLINE, pod=pod)

    # The task's own pod is cut off so late that only its guard keeps the agent from a network.
    with enforcing(
        cluster, f"policy=enforced-{mark}", lambda pod: 1 if HELPER_LABEL in pod["metadata"]["labels"] else 8
    ):
        yield SimpleNamespace(enforced=start("enforced"), plain=start("plain"), mark=mark)


def test_where_the_policy_is_enforced_even_late_the_agent_reaches_only_its_model(runs):
    assert runs.enforced.wait("Completed")["reward"] == 1
    assert not any("network" in warning for warning in runs.enforced.result()["warnings"])


def test_on_the_cluster_as_it_is_the_task_is_cut_off_or_refused(cluster, runs):
    if nodes.choose().kind == "kind":  # its CNI enforces NetworkPolicy, and the native cluster's does not
        assert runs.plain.wait("Completed")["reward"] == 1
    else:
        message = runs.plain.wait("SetupFailed")["message"]
        assert "does not cut off pods" in message
        assert "networkPolicy.allowUnenforced" in message
    until(lambda: not cluster.list("Pod", f"{HELPER_LABEL}, test={runs.mark}"), "the helper pods to go")
