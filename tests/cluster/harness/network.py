"""Enforces a namespace's NetworkPolicies for some of its pods, where the cluster's own CNI does not.

It reads the policies that the chart installed, and programs egress rules on the node's network a while after
each pod has its address, as a slow CNI would. Its only peers are pods, since no route leads out.
"""

import contextlib
import threading
import time

from hack.dev import nodes
from hack.dev.shell import ROOT, run
from tests.cluster.harness.manifests import unique
from tests.support.label_selectors import selects

# Not `nodes.on_node`, which stays on this machine's own network.
_ON_NODE_NETWORK = ROOT / "hack/native-cluster", "exec"


@contextlib.contextmanager
def enforcing(release, labels, late_by):
    """While the block runs, policies hold for the pods with these labels, from `late_by(pod)` seconds on."""
    if nodes.choose().kind == "kind":
        yield
        return
    chain, stop = unique("policy"), threading.Event()

    def iptables(*arguments):
        run(*_ON_NODE_NETWORK, "iptables", "--wait", *arguments)

    def follow():
        first_seen, programmed = {}, None
        while not stop.wait(0.3):
            pods = [pod for pod in release.list("Pod", labels) if _address(pod)]
            due = [
                pod
                for pod in pods
                if time.time() >= first_seen.setdefault(pod["metadata"]["uid"], time.time()) + late_by(pod)
            ]
            if (rules := [rule for pod in due for rule in _rules(release, pod)]) != programmed:
                lines = ["*filter", f":{chain} -", *(f"-A {chain} {rule}" for rule in rules), "COMMIT", ""]
                run(*_ON_NODE_NETWORK, "iptables-restore", "--wait", "--noflush", stdin="\n".join(lines))
                programmed = rules

    with contextlib.ExitStack() as undo:
        iptables("-N", chain)
        undo.callback(iptables, "-X", chain)
        undo.callback(iptables, "-F", chain)
        iptables("-I", "FORWARD", "-j", chain)
        undo.callback(iptables, "-D", "FORWARD", "-j", chain)
        thread = threading.Thread(target=follow)
        thread.start()
        undo.callback(thread.join)
        undo.callback(stop.set)
        yield


def _address(pod):
    """None once it has ended, since the address may then be another pod's."""
    return pod["status"].get("phase") in ("Pending", "Running") and pod["status"].get("podIP")


def _rules(release, pod):
    policies = [
        policy["spec"]
        for policy in release.list("NetworkPolicy")
        if "Egress" in policy["spec"]["policyTypes"]
        and selects(policy["spec"]["podSelector"], pod["metadata"]["labels"])
    ]
    namespace, peers = {"kubernetes.io/metadata.name": release.namespace}, release.list("Pod")
    for rule in (rule for policy in policies for rule in policy["egress"]):
        ports = [f"-p {each['protocol'].lower()} --dport {each['port']}" for each in rule.get("ports", ())]
        for peer in filter(_address, peers):
            if any(
                "namespaceSelector" in to
                and selects(to["namespaceSelector"], namespace)
                and selects(to.get("podSelector", {}), peer["metadata"].get("labels", {}))
                for to in rule["to"]
            ):
                yield from (
                    f"-s {_address(pod)} -d {_address(peer)} {port} -j RETURN" for port in ports or [""]
                )
    if policies:
        yield f"-s {_address(pod)} -j DROP"
