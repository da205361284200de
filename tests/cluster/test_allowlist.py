"""An allowlist holds, through the chart's real proxy and its NetworkPolicies. Every host is this test's."""

import pytest

from tests.cluster.harness import reward_if, unique, until
from tests.cluster.harness.network import enforcing

# Each line prints what one way to a host gives. 000 is curl's status for no answer.
AGENT = """
get() { name=$1; shift; echo $name $(curl -s -o /dev/null -m 60 -w '%{http_code} %{http_connect}' "$@"); }
get listed http://$LISTED:8000/
get tunnel --proxytunnel http://$LISTED:8000/
get other http://$OTHER:8000/
get by-address http://$ADDRESS:8000/
get without-password --proxy http://$PROXY:8888 http://$OTHER:8000/
get direct -m 3 --noproxy '*' http://$OTHER:8000/ &
get direct-by-address -m 3 --noproxy '*' http://$ADDRESS:8000/ &
wait
echo mounts $(grep -c /rollyard/variables /proc/mounts)
"""


@pytest.fixture(scope="module")
def run(cluster):
    """One server has two names, of which the agent may use one. The tests may use any."""
    mark = unique("site")
    container = {
        "name": "site",
        "image": cluster.task_image,
        "command": ["python3", "-m", "http.server"],
        "resources": {"requests": {"cpu": "30m"}},  # or a busy node starves it
        "readinessProbe": {"tcpSocket": {"port": 8000}, "periodSeconds": 1},
    }
    spec = {"containers": [container], "terminationGracePeriodSeconds": 0}
    cluster.apply({"kind": "Pod", "metadata": {"name": mark, "labels": {"site": mark}}, "spec": spec})
    names = [f"{mark}-{each}" for each in ("listed", "other")]
    for name in names:
        service = {"selector": {"site": mark}, "ports": [{"port": 8000}]}
        cluster.apply({"kind": "Service", "metadata": {"name": name}, "spec": service})
    # What the chart's egressProxy.extraEgress would add, for a CNI that enforces the proxy's own policy.
    rule = {"to": [{"podSelector": {"matchLabels": {"site": mark}}}]}
    proxies = {"matchLabels": {"app.kubernetes.io/component": "egress"}}
    policy = {"podSelector": proxies, "policyTypes": ["Egress"], "egress": [rule]}
    cluster.apply({"kind": "NetworkPolicy", "metadata": {"name": mark}, "spec": policy})
    until(
        lambda: any(
            each["ready"] for each in cluster.get("Pod", mark)["status"].get("containerStatuses", ())
        ),
        "the site",
    )
    listed, other = (f"{name}.{cluster.namespace}.svc" for name in names)
    (proxy,) = cluster.list("Service", "app.kubernetes.io/component=egress")
    env = {
        "LISTED": listed,
        "OTHER": other,
        "ADDRESS": cluster.get("Pod", mark)["status"]["podIP"],
        "PROXY": proxy["spec"]["clusterIP"],
    }
    toml = f'[agent]\nnetwork_mode = "allowlist"\nallowed_hosts = ["{listed}"]\n[environment.env]\n'
    toml += "".join(f'{key} = "{value}"\n' for key, value in env.items())
    with enforcing(cluster, f"policy={mark}", lambda _: 0):
        test = reward_if("curl -sf -m 20 http://$OTHER:8000/")
        rollout = cluster.run(AGENT, test, files={"task.toml": toml}, pod={"labels": {"policy": mark}})
        rollout.wait("Completed")
    yield rollout, env
    for kind, name in (("Pod", mark), ("NetworkPolicy", mark), *(("Service", each) for each in names)):
        cluster.delete(kind, name)


def test_the_agent_reaches_its_listed_host_and_cannot_go_round_the_gate(run):
    assert dict(line.split(" ", 1) for line in run[0].text("agent.log").splitlines()) == {
        "listed": "200 000",
        "tunnel": "200 200",
        "other": "403 000",
        "by-address": "403 000",
        "without-password": "407 000",
        "direct": "000 000",
        "direct-by-address": "000 000",
        "mounts": "0",
    }


def test_the_tests_have_their_own_network_and_the_refused_hosts_are_recorded(run):
    result = run[0].result()
    assert (result["reward"], result["refusedHosts"]) == (1, [run[1]["OTHER"], run[1]["ADDRESS"]])
