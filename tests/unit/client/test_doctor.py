"""Each fault that the doctor sees from outside a pod, planted in a stand-in for the API server."""

import json
import time

import pytest

from rollyard import __version__
from rollyard.api.agent import AgentSpec
from rollyard.api.settings import Tenant
from rollyard.client.connection import Connection
from rollyard.client.doctor.examine import before_run, examine
from rollyard.formats import codec
from rollyard.formats.diagnosis import Diagnosis, PodDiagnoses
from rollyard.kube.client import Kube, KubeError
from rollyard.storage.store import Store
from rollyard.util.timestamps import timestamp

pytestmark = pytest.mark.looptime

MODEL = {"name": "m", "baseURL": "http://model.models/v1", "apiKeySecretRef": {"name": "key", "key": "token"}}
DONE = {"phase": "Succeeded", "reward": 1, "attempts": [{"podName": "pod"}]}
NOT_ENFORCED = (
    "the task asks for no network, but NetworkPolicy does not cut off pods; use a CNI that enforces it"
)


def pod(state, name="doctor"):
    return {"status": {"initContainerStatuses": [{"name": name, "state": state}]}}


def waiting(reason, message="for a reason"):
    return DONE | {"phase": "Pending", "message": message, "conditions": [{"reason": reason}]}


class Cluster(Kube):
    """Answers by the last part of a path. An answer that is a number is an error of that status."""

    def __init__(self, **changes):
        told = {"version": __version__, "image": "ours", "operatorNamespace": "ns", "operatorName": "lease"}
        told |= {"storeClaim": "claim", "toolchains": {"opencode": "toolchain"}} | changes.pop("told", {})
        found = codec.encode(PodDiagnoses(found=[Diagnosis("DNS", "ok", "fine")])).decode()
        self.rollouts = {}
        self.answers = {
            "rollyard-tenant": {"data": {"install.json": json.dumps(told)}},
            "version": {"gitVersion": "v1.30.2-eks-1"},
            "v1alpha1": {"resources": [{"name": name} for name in ("agentspecs", "benchmarks", "rollouts")]},
            "lease": {"spec": {"holderIdentity": "one", "renewTime": timestamp(time.time())}},
            "claim": {"spec": {}, "status": {"phase": "Bound"}},
            "key": {"data": {"token": ""}},
            "pod": pod({"terminated": {"message": found}}),
            "status": DONE,
            "offline": DONE,
            "denied": None,
        } | changes

    async def request(self, method, path, body=None, **_):
        name = path.rpartition("/")[2]
        if name == "selfsubjectaccessreviews":
            return {
                "status": {"allowed": body["spec"]["resourceAttributes"]["verb"] != self.answers["denied"]}
            }
        if method == "POST":
            return self.rollouts.setdefault(body["metadata"]["name"], body)
        if method == "DELETE":
            return self.rollouts.pop(name)
        if name in self.rollouts:
            return {
                "status": self.answers[
                    "offline" if "allow_internet = false" in str(self.rollouts[name]) else "status"
                ]
            }
        if isinstance(answer := self.answers[name], int):
            raise KubeError(answer, "refused")
        return answer


class Bucket(Store):
    def __init__(self, honest=True):
        self._honest, self._written = honest, False

    async def put_if_absent(self, uri, data):
        refused, self._written = self._written and self._honest, True
        return not refused


def connect(cluster, store=None):
    service = {"namespace": "ns", "name": "store", "port": 1}
    return Connection(
        cluster, Tenant(name="ns", store={"url": "s3://b", "service": service}), store or Bucket()
    )


def agents(**fields):
    return {"a": AgentSpec.model_validate({"preset": "opencode", "model": MODEL} | fields)}


async def faults(cluster, agent=None, store=None, **options):
    found = [each async for each in examine(connect(cluster, store), agent or {}, seconds=60, **options)]
    assert not cluster.rollouts
    return [each for each in found if each.state in ("warning", "failed")]


async def test_a_sound_cluster_has_no_fault():
    assert await faults(Cluster(), agents()) == []
    assert await before_run(connect(Cluster()), agents()) == []


@pytest.mark.parametrize(
    ("planted", "check", "state", "fix"),
    [
        ({"version": {"gitVersion": "v1.29.9"}}, "versions", "failed", "1.30 or later"),
        ({"v1alpha1": 404}, "versions", "failed", "rollyard crds"),
        ({"told": {"version": "0.0.1"}}, "versions", "warning", "helm upgrade"),
        ({"rollyard-tenant": {"data": {}}}, "versions", "warning", "helm upgrade"),
        ({"denied": "create"}, "rights", "failed", "chart's users"),
        ({"lease": 404}, "operator", "failed", "operator.replicas"),
        (
            {"lease": {"spec": {"holderIdentity": "x", "renewTime": timestamp(0)}}},
            "operator",
            "failed",
            "describe",
        ),
        ({"claim": {"spec": {}, "status": {}}}, "storage class", "failed", "persistence.storageClass"),
        (
            {"claim": {"spec": {"storageClassName": "gp2"}, "status": {}}},
            "storage class",
            "warning",
            "EBS CSI",
        ),
        ({"claim": 404}, "storage class", "failed", "existingClaim"),
        ({"told": {"storeClaim": ""}}, "storage class", "warning", "persistence.enabled"),
        ({"told": {"allowUnenforced": True}}, "network policies", "warning", "unset it"),
        (
            {"offline": {"phase": "Failed", "message": NOT_ENFORCED}},
            "network policies",
            "warning",
            "use a CNI",
        ),
        ({"pod": pod({"waiting": {"reason": "ErrImagePull"}})}, "image pulls", "failed", "imagePullSecrets"),
        ({"pod": pod({"waiting": {"reason": "CreateContainerConfigError"}})}, "key", "failed", "that Secret"),
        ({"pod": pod({"terminated": {"message": "Traceback"}})}, "rollout", "failed", "a bug"),
        ({"status": waiting("QuotaExceeded")}, "rollout", "failed", "ResourceQuota"),
        ({"status": waiting("PodRefused")}, "rollout", "failed", "baseline"),
        ({"status": waiting("Unschedulable")}, "rollout", "failed", "no node has room"),
        ({"status": {"phase": "Failed", "outcome": "StartFailed"}}, "rollout", "failed", "timeouts.start"),
    ],
)
async def test_a_clusters_fault_is_named_with_its_fix(planted, check, state, fix):
    (fault,) = await faults(Cluster(**planted))
    assert (fault.check, fault.state) == (check, state)
    assert fix in fault.fix


async def test_a_store_that_ignores_conditional_writes_is_named():
    (fault,) = await faults(Cluster(), store=Bucket(honest=False))
    assert (fault.check, fault.state) == ("store", "failed")
    assert "ignores conditional writes" in fault.message


async def test_builds_that_are_off_are_named():
    (fault,) = await faults(Cluster(), build_from="base")
    assert (fault.check, fault.fix) == ("builds", "set the chart's builds.repository")


@pytest.mark.parametrize(
    ("planted", "agent", "check", "fix"),
    [
        ({"key": 404}, {}, "a: key", "create secret generic key --from-literal token="),
        ({"key": {"data": {"api-key": ""}}}, {}, "a: key", "name one of api-key"),
        ({}, {"model": MODEL | {"baseURL": "http://localhost:8000/v1"}}, "a: model", "a Service's name"),
        ({}, {"preset": "codex"}, "a: toolchain", "toolchains.codex"),
    ],
)
async def test_an_agents_fault_is_named_before_a_run_too(planted, agent, check, fix):
    (fault,) = await faults(Cluster(**planted), agents(**agent))
    assert fault.check == check
    assert fix in fault.fix
    assert await before_run(connect(Cluster(**planted)), agents(**agent)) == [fault]


async def test_what_a_user_may_not_read_stops_no_run_and_neither_does_an_operator_that_is_down():
    assert await before_run(connect(Cluster(lease=403, claim=403, key=403)), agents()) == []
    assert [each.state for each in await before_run(connect(Cluster(lease=404)), {})] == ["warning"]
