"""A task that asks for no network has none, is refused, or says that it may have had one."""

import asyncio

import pytest

from rollyard.api import names
from rollyard.formats import codec
from rollyard.helpers.network_probe import ProbeAnswer
from rollyard.kube.client import PODS, KubeError
from tests.unit.controller.rollout.world import FILES, TASK

pytestmark = pytest.mark.looptime

TOML = '[environment]\nnetwork_mode = "no-network"\n'
OFFLINE = {"inline": TASK["inline"] | {"files": FILES | {"task.toml": TOML}}}


def task_pods(world):
    return [pod for pod in world.created if names.HELPER_LABEL not in pod["metadata"]["labels"]]


def helper(world):
    (name,) = world.names(PODS)
    return world.objects[PODS, name]


async def answer(world, *as_expected):
    for each in as_expected:
        message = codec.encode(ProbeAnswer(as_expected=each, waited_seconds=0)).decode()
        await world.show(helper(world), "Succeeded", {"terminated": {"message": message}})
        await asyncio.sleep(10)


@pytest.fixture
def inside(world):
    world.context.address = "10.0.0.9", 8080
    return world


async def test_rollouts_wait_for_one_check_and_then_start_behind_a_guard(inside):
    for name in ("r", "other"):
        await inside.apply(name, task=OFFLINE)
    assert (inside.reason(), task_pods(inside)) == ("CheckingNetwork", [])
    await answer(inside, True, True)
    guards = [pod["spec"]["initContainers"][0]["name"] for pod in task_pods(inside)]
    assert (guards, len(inside.created)) == (["network-guard"] * 2, 4)


async def test_where_the_policy_is_not_enforced_no_pod_of_the_task_is_made(inside):
    await inside.apply(task=OFFLINE)
    await answer(inside, True, False)
    status = inside.status()
    assert (status["outcome"], status["attempt"], task_pods(inside)) == ("SetupFailed", 1, [])
    assert "networkPolicy.allowUnenforced" in status["message"]


async def test_a_task_with_a_network_pays_nothing(inside):
    await inside.apply()
    (pod,) = inside.created
    assert "initContainers" not in pod["spec"]


async def test_a_waived_result_says_so(world):
    world.settings.network_policy.allow_unenforced = True
    await world.apply(task=OFFLINE, retries=0)
    await world.end()
    result = await world.result(world.status()["artifacts"])
    assert any("may not have held" in warning for warning in result.warnings)


async def test_a_pod_that_its_guard_finds_open_is_refused(inside):
    await inside.apply(task=OFFLINE)
    await answer(inside, True, True)
    guard = {"name": "network-guard", "state": {"terminated": {"exitCode": 1}}}
    await inside.show(inside.pod(), "Failed", {"waiting": {}}, initContainerStatuses=[guard])
    await asyncio.sleep(30)
    assert inside.status()["outcome"] == "SetupFailed"
    assert "did not cut its pod off" in inside.status()["message"]


async def test_a_check_that_the_quota_keeps_out_is_a_failure_to_start_and_not_the_tasks(inside):
    inside.refuse[PODS] = KubeError(403, "exceeded quota: pods")
    await inside.apply(task=OFFLINE, retries=0)
    await asyncio.sleep(700)
    assert inside.status()["outcome"] == "StartFailed"
    assert "exceeded quota" in inside.status()["message"]


async def test_the_checks_time_behind_a_gate_does_not_count(inside):
    await inside.apply(task=OFFLINE, retries=0, timeouts={"start": "1m"})
    spec = helper(inside)["spec"]
    inside.save(PODS, helper(inside) | {"spec": spec | {"schedulingGates": [{"name": "queue"}]}})
    await asyncio.sleep(600)
    assert inside.reason() == "SchedulingGated"
    inside.save(PODS, helper(inside) | {"spec": spec})
    await answer(inside, True, True)
    await inside.start()
    assert inside.status()["phase"] == "Running"
