"""RBAC and NetworkPolicy. The development cluster enforces no NetworkPolicy, so these evaluate the rules."""

import ipaddress

import pytest

from rollyard.api.names import NETWORK_LABEL, ROLE_LABEL
from tests.support.label_selectors import selects

PUBLIC = {ROLE_LABEL: "rollout", NETWORK_LABEL: "public"}
OFFLINE = {ROLE_LABEL: "rollout", NETWORK_LABEL: "none"}
IMPORTER = {ROLE_LABEL: "import"}
CONTROL = {ROLE_LABEL: "probe-control"}
ALICE = {"kind": "User", "name": "alice"}
ADMINS = {"kind": "Group", "name": "admins"}


@pytest.fixture(scope="module")
def chart(render):
    extra = {"to": [{"ipBlock": {"cidr": "10.9.0.0/24"}}], "ports": [{"port": 443}]}
    namespaces = [{"name": "a", "users": [ALICE]}, {"name": "b"}]
    return render({"namespaces": namespaces, "users": [ADMINS], "networkPolicy": {"extraEgress": [extra]}})


def operator_grants(chart):
    return {
        (binding["metadata"]["namespace"], resource)
        for binding in chart.all("RoleBinding")
        if binding["subjects"][0]["name"] == "rollyard-operator"
        for rule in chart.one("Role", binding["roleRef"]["name"], binding["metadata"]["namespace"])["rules"]
        for resource in rule["resources"]
    }


def test_the_operator_has_no_secrets_no_exec_and_no_pods_outside_the_served_namespaces(chart):
    served = {"pods", "pods/log", "events", "agentspecs"}
    served |= {kind + part for kind in ("rollouts", "benchmarks") for part in ("", "/status", "/finalizers")}
    expected = {(namespace, resource) for namespace in "ab" for resource in served}
    expected |= {("home", resource) for resource in ("leases", "namespaces", "deployments/scale")}
    assert operator_grants(chart) == expected
    assert not chart.all("ClusterRole")


def test_only_a_cluster_without_ordered_namespace_deletion_gets_a_cluster_role(render):
    (role,) = render(kubernetes="1.32.4-eks-1234").all("ClusterRole")
    assert role["rules"] == [
        {"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "list", "watch", "patch"]}
    ]
    assert not render(kubernetes="1.33.0-gke.1").all("ClusterRole")


def test_users_are_bound_only_where_they_are_listed(chart):
    assert chart.one("RoleBinding", "rollyard-user", "a")["subjects"] == [ADMINS, ALICE]
    assert chart.one("RoleBinding", "rollyard-user", "b")["subjects"] == [ADMINS]
    assert chart.one("RoleBinding", "rollyard-store-user")["subjects"] == [ADMINS, ALICE]


def is_peer(peer, target):
    """A target is an address outside the cluster, or a pod's namespace and labels."""
    if isinstance(target, str) != ("ipBlock" in peer):
        return False
    if "ipBlock" in peer:
        block = peer["ipBlock"]
        inside = [
            ipaddress.ip_address(target) in ipaddress.ip_network(cidr)
            for cidr in [block["cidr"], *block.get("except", [])]
        ]
        return inside[0] and not any(inside[1:])
    namespace = {"kubernetes.io/metadata.name": target[0]}
    return selects(peer["namespaceSelector"], namespace) and selects(peer.get("podSelector", {}), target[1])


def policies(chart, labels):
    return [
        policy["spec"]
        for policy in chart.all("NetworkPolicy")
        if policy["metadata"]["namespace"] == "a" and selects(policy["spec"]["podSelector"], labels)
    ]


def reaches(chart, labels, target, port):
    return any(
        any(is_peer(peer, target) for peer in rule["to"])
        and port in [entry["port"] for entry in rule.get("ports", [{"port": port}])]
        for policy in policies(chart, labels)
        for rule in policy["egress"]
    )


@pytest.mark.parametrize(
    ("target", "port", "allowed"),
    [
        (("kube-system", {}), 53, [PUBLIC, OFFLINE, IMPORTER]),
        (("openshift-dns", {}), 5353, [PUBLIC, OFFLINE, IMPORTER]),
        ("169.254.20.10", 53, [PUBLIC, OFFLINE, IMPORTER]),
        ("169.254.169.254", 53, [PUBLIC, OFFLINE, IMPORTER]),
        ("169.254.169.254", 80, []),
        ("169.254.169.254", 5353, []),
        ("STORE", 8333, [PUBLIC, OFFLINE, IMPORTER]),
        (("models", {"rollyard.dev/model-server": "true"}), 8000, [PUBLIC, OFFLINE, IMPORTER]),
        ("10.9.0.1", 443, [PUBLIC, OFFLINE, IMPORTER]),
        ("203.0.113.7", 443, [PUBLIC, IMPORTER]),
        ("2001:db8::1", 443, [PUBLIC, IMPORTER]),
        ("STORE", 18333, [IMPORTER]),
        (("a", {"app": "database"}), 5432, [IMPORTER]),
        ("192.168.0.1", 22, [IMPORTER]),
        ("fd00::1", 22, [IMPORTER]),
        ("169.254.0.1", 80, []),
    ],
)
def test_egress_is_allowed_to_exactly_these_pods(chart, target, port, allowed):
    if target == "STORE":
        target = (
            "home",
            chart.one("StatefulSet", "rollyard-store")["spec"]["template"]["metadata"]["labels"],
        )
    assert [pod for pod in (PUBLIC, OFFLINE, IMPORTER) if reaches(chart, pod, target, port)] == allowed


def test_the_network_checks_control_reaches_the_operator_and_no_rollout_does(chart):
    operator = "home", chart.one("Deployment", "rollyard-operator")["spec"]["template"]["metadata"]["labels"]
    assert [pod for pod in (CONTROL, PUBLIC, OFFLINE) if reaches(chart, pod, operator, 8080)] == [CONTROL]
    assert not reaches(chart, CONTROL, "203.0.113.7", 443)


@pytest.mark.parametrize("labels", [PUBLIC, OFFLINE, IMPORTER, CONTROL])
def test_nothing_may_connect_to_our_pods(chart, labels):
    assert any("Ingress" in policy["policyTypes"] for policy in policies(chart, labels))
    assert not any(policy.get("ingress") for policy in policies(chart, labels))


def test_other_pods_in_a_served_namespace_are_left_alone(chart):
    assert not policies(chart, {"app": "database"})
