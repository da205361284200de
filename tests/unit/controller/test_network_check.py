"""The real check and the real probe program, on a stand-in node whose network each test describes."""

import asyncio

import pytest

from rollyard.api import names
from rollyard.api.rollout import PodOptions
from rollyard.api.settings import NetworkSettings
from rollyard.attempts.starting import GATED
from rollyard.controller.pods.network_check import Clearance, NetworkCheck, delete_old_probes
from rollyard.formats import codec
from rollyard.helpers import network_probe
from rollyard.kube.client import PODS, KubeError
from tests.unit.controller.benchmark.world import World

pytestmark = pytest.mark.looptime


def enforcing(labels, age):
    return labels.get(names.NETWORK_LABEL) != "none"


class Node(World):
    """`reaches(labels, age)` says whether a pod's connection arrives. `holds(pod)` may stop it running."""

    def __init__(self, reaches=enforcing, holds=lambda pod: None):
        super().__init__()
        self.context.address = "10.0.0.9", 8080
        self.check, self.reaches, self.holds = NetworkCheck(self.context), reaches, holds
        self.seen = {}

    async def ask(self, seconds=120, options=None):
        """Asks as a reconciler would, until there is a verdict or the time is up."""
        for _ in range(seconds):
            state = self.check.ask("ns", self.settings, options)
            if isinstance(state, Clearance) or state.final:
                break
            await asyncio.sleep(1)
            for pod in self.pods:
                self.seen.setdefault(pod["metadata"]["name"], pod)
                if "containerStatuses" not in pod["status"]:
                    self.api.save(PODS, pod | (self.holds(pod) or await self._run(pod)))
            self.deliver()
        return state

    async def _run(self, pod):
        clock = asyncio.get_running_loop().time
        began = clock()

        async def dial(*address):
            assert address == self.context.address
            return None if self.reaches(pod["metadata"]["labels"], clock() - began) else "timed out"

        request = codec.decode(
            pod["spec"]["containers"][0]["env"][0]["value"], network_probe.ProbeRequest, ""
        )
        ended = {"terminated": {"message": codec.encode(await network_probe.run(request, dial)).decode()}}
        status = {"phase": "Succeeded", "containerStatuses": [{"name": "helper", "state": ended}]}
        return {"spec": {"nodeName": "node-7"}, "status": status}


def assert_refused(state, words):
    assert (state.final, state.outcome) == (True, "SetupFailed")
    assert words in state.message
    assert "networkPolicy.allowUnenforced" in state.message


@pytest.mark.parametrize(
    "reaches",
    [
        pytest.param(enforcing, id="at once"),
        pytest.param(lambda labels, age: age < 10 or enforcing(labels, age), id="open at first"),
        pytest.param(lambda labels, age: age > 10 and enforcing(labels, age), id="closed at first"),
    ],
)
async def test_an_enforcing_cluster_is_cleared_with_a_guard(reaches):
    node = Node(reaches)
    state = await node.ask()
    assert (state.guard["name"], state.guard["envFrom"], state.warning) == ("network-guard", [], None)
    _, offline = node.seen.values()
    assert "node-7" in str(offline["spec"]["affinity"])
    assert not node.pods


@pytest.mark.parametrize(
    ("reaches", "words"),
    [
        pytest.param(lambda labels, age: True, "does not cut off pods", id="not enforced"),
        pytest.param(lambda labels, age: age > 10, "does not cut off pods", id="only slow to come up"),
        pytest.param(lambda labels, age: False, "proves nothing", id="nothing reaches the operator"),
    ],
)
async def test_any_other_cluster_is_refused(reaches, words):
    node = Node(reaches)
    assert_refused(await node.ask(), words)
    assert not node.pods


async def test_a_probe_that_dies_is_not_taken_for_enforcement():
    dead = {"status": {"phase": "Failed", "reason": "Evicted", "containerStatuses": []}}
    node = Node(holds=lambda pod: names.NETWORK_LABEL in pod["metadata"]["labels"] and dead)
    assert_refused(await node.ask(), "3 times without an answer: Evicted")
    assert not node.pods


async def test_what_needs_no_experiment_makes_no_pod():
    node = Node()
    node.context.address = None
    assert_refused(await node.ask(), "outside the cluster")
    node.settings.network_policy = NetworkSettings(enabled=False)
    assert_refused(await node.ask(), "networkPolicy.enabled is false")
    node.settings.network_policy = NetworkSettings(enabled=False, allow_unenforced=True)
    state = await node.ask()
    assert state.guard is None
    assert "may not have held" in state.warning
    assert not node.api.writes


async def test_a_verdict_is_shared_for_a_while_and_then_found_afresh():
    node = Node()
    await node.ask()
    node.reaches = lambda *_: True
    await asyncio.sleep(500)
    assert isinstance(await node.ask(), Clearance)
    assert len(node.seen) == 2
    await asyncio.sleep(200)
    assert_refused(await node.ask(), "does not cut off")
    node.reaches = enforcing
    await asyncio.sleep(70)
    assert isinstance(await node.ask(), Clearance)


async def test_a_rollouts_own_labels_are_tried_and_cannot_replace_ours():
    node = Node(lambda labels, age: "egress" in labels or enforcing(labels, age))
    assert isinstance(await node.ask(options=PodOptions(labels={names.NETWORK_LABEL: "public"})), Clearance)
    assert_refused(await node.ask(options=PodOptions(labels={"egress": "all"})), "does not cut off")


async def test_a_full_quota_only_delays():
    node = Node()
    node.api.create_error = KubeError(403, "exceeded quota: pods")
    state = await node.ask(3000)
    assert (state.reason, state.final) == ("QuotaExceeded", False)
    node.api.create_error = None
    assert isinstance(await node.ask(), Clearance)


async def test_a_gate_is_waited_out_in_one_place_in_the_queue():
    node = Node(holds=lambda pod: {"spec": pod["spec"] | {"schedulingGates": [{"name": "queue"}]}})
    assert ((await node.ask(3000)).reason, len(node.seen)) == (GATED, 1)
    node.holds = lambda pod: None
    assert isinstance(await node.ask(), Clearance)


async def test_the_experiment_starts_over_if_the_controls_node_has_gone():
    no_room = {"status": {"conditions": [{"type": "PodScheduled", "status": "False", "message": "no node"}]}}
    node = Node(holds=lambda pod: len(node.seen) == 2 and no_room)
    assert isinstance(await node.ask(), Clearance)
    assert (len(node.seen), node.pods) == (4, [])


async def test_an_experiment_that_nobody_waits_for_removes_its_pod():
    node = Node(holds=lambda pod: {"status": {}})
    await node.ask(5)
    assert len(node.pods) == 1
    await asyncio.sleep(90)
    assert not node.pods


async def test_a_new_operator_deletes_old_probes_and_nothing_else():
    node = Node()
    kinds = {
        "probe": {names.HELPER_LABEL: "network-probe"},
        "import": {names.HELPER_LABEL: "import"},
        "rollout": {},
    }
    for name, labels in kinds.items():
        node.api.save(PODS, {"metadata": {"name": name, "labels": labels}})
    node.restart()
    await delete_old_probes(node.context)
    assert [pod["metadata"]["name"] for pod in node.pods] == ["import", "rollout"]
