"""The operator's own comings and goings, with rollouts under way."""

import pytest

from tests.cluster.gated import Gated, no_pod_is_left
from tests.cluster.harness import until


@pytest.fixture(scope="module")
def tenant(new_namespace):
    return new_namespace("tenant")


@pytest.fixture(scope="module")
def other(new_namespace):
    return new_namespace("other")


def values(*tenants, **operator):
    served = [{"name": each.namespace} for each in tenants]
    return {"operator": {"replicas": 2, **operator}, "namespaces": served}


@pytest.fixture(scope="module")
def release(new_namespace, tenant, other):
    release = new_namespace("life")
    release.upgrade(values(other, tenant))
    return release


def leader(release):
    return (release.find("Lease", "rollyard-operator") or {}).get("spec", {}).get("holderIdentity")


def leading(release):
    """Each operator pod's own word on whether it leads."""
    names = [
        pod["metadata"]["name"]
        for pod in release.operator_pods()
        if "deletionTimestamp" not in pod["metadata"]
    ]
    return {
        name: "rollyard_leader 1.0"
        in release.request("GET", release.path("Pod", f"{name}:8080", "proxy/metrics")).text
        for name in names
    }


def test_one_of_two_replicas_leads_and_a_rolling_upgrade_disturbs_nothing(cluster, release, tenant, other):
    gated = Gated(other, model=cluster)
    pod = gated.reached()
    before = leading(release)
    assert sorted(before.values()) == [False, True]
    assert before[leader(release)]

    release.upgrade(values(other, tenant, podAnnotations={"upgraded": "yes"}))
    until(lambda: leader(release) not in (None, *before), "a new leader")
    assert not before.keys() & leading(release).keys()
    gated.open()
    status = gated.rollout.wait("Completed")
    assert [(attempt["podName"], attempt["outcome"]) for attempt in status["attempts"]] == [
        (pod, "Completed")
    ]


def test_deleting_a_served_namespace_completes_and_the_others_carry_on(cluster, release, tenant, other):
    Gated(tenant, model=cluster).reached()
    tenant.delete("Namespace", tenant.namespace)
    until(lambda: not tenant.find("Namespace", tenant.namespace), "the namespace to go")
    assert other.run().wait("Completed")["reward"] == 1


def test_an_uninstall_cancels_what_runs_and_leaves_no_pod(cluster, release, other):
    gated = Gated(other, model=cluster)
    gated.reached()
    release.uninstall()
    status = gated.rollout.status()
    assert (status["outcome"], status["message"]) == ("Cancelled", "Rollyard was uninstalled")
    assert no_pod_is_left(gated.rollout)


def test_deleting_the_operators_own_namespace_completes(cluster, private_release):
    release = private_release(name="home")
    Gated(release, model=cluster).reached()
    release.delete("Namespace", release.namespace)
    until(lambda: not release.find("Namespace", release.namespace), "the namespace to go")
    assert release.list("Pod") == []
