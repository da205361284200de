"""The control that a verdict waits for, on virtual time."""

import asyncio

import pytest

from rollyard.api import names
from rollyard.formats.report import Grading
from rollyard.kube.client import PODS, ROLLOUTS, KubeError
from tests.unit.attempts.reports import failure, report

pytestmark = pytest.mark.looptime

NO_REWARD = Grading(failure=failure("GraderFailed"))
OWNER = {"apiVersion": names.API_VERSION, "kind": "Benchmark", "name": "b", "uid": "12345678"}


async def fail_tests(world, name="r", slot=None, **spec):
    metadata = slot and {"annotations": {names.SLOT_ANNOTATION: slot}, "ownerReferences": [OWNER]}
    await world.apply(name, metadata, **spec)
    await world.start(name)
    await world.end(report(grading=NO_REWARD), name)


def controls(world):
    return [name for name in world.names(ROLLOUTS) if name.startswith("control-")]


def ending(world, name="r"):
    return world.status(name).get("outcome"), world.status(name).get("score")


@pytest.mark.parametrize(
    ("its_report", "expected"),
    [
        (report(control=None), ("TestsAborted", 0)),
        (report(grading=NO_REWARD, control=None), ("GraderFailed", None)),
    ],
)
async def test_the_verdict_waits_for_the_oracle_and_nothing_is_left(world, its_report, expected):
    await fail_tests(world, timeouts={"agent": "5s", "grading": "7s"}, tags={"a": "b"})
    (control,) = controls(world)
    assert (world.status()["phase"], world.reason()) == ("Running", "WaitingForControl")
    plan = world.plan(control)
    limits = {phase.kind: phase.seconds for phase in plan.phases}
    assert (plan.agent.preset, plan.control, limits["agent"], limits["grade"]) == ("oracle", None, 3600, 7)
    await world.end(its_report, control)
    assert (ending(world), world.names(ROLLOUTS), world.names(PODS)) == (expected, ["r"], [])


async def test_a_benchmark_pays_for_a_tasks_control_once_a_round(world):
    await fail_tests(world, "a", "t0-a0-n0")
    await fail_tests(world, "b", "t0-a0-n1")
    (control,) = controls(world)
    await world.end(report(control=None), control)
    await fail_tests(world, "c", "t0-a1-n0")
    assert ([ending(world, name) for name in "abc"], controls(world)) == ([("TestsAborted", 0)] * 3, [])
    await fail_tests(world, "d", "t0-a1-n1-r1")
    assert len(controls(world)) == 1


async def test_a_control_ends_when_the_last_that_waits_for_it_does(world):
    await fail_tests(world, "a", "t0-a0-n0")
    await fail_tests(world, "b", "t0-a0-n1")
    (control,) = controls(world)
    await world.start(control)
    await world.change("a", cancel=True)
    await asyncio.sleep(120)
    assert (world.status("a")["phase"], world.status(control)["phase"]) == ("Cancelled", "Running")
    await world.change("b", cancel=True)
    await asyncio.sleep(120)
    assert (controls(world), world.names(PODS)) == ([], [])
    await fail_tests(world, "c", "t0-a0-n2")  # the one that was cancelled leaves no doubt on a later rollout
    await world.end(report(control=None), *controls(world))
    assert ending(world, "c") == ("TestsAborted", 0)


async def test_waiting_for_a_control_holds_up_no_drain(world):
    await fail_tests(world)
    await asyncio.sleep(5)
    name = world.remove(PODS, world.pod()["metadata"]["name"])["metadata"]["name"]
    await asyncio.sleep(1)
    assert name not in world.names(PODS)
    world.restart()
    await world.end(report(control=None), *controls(world))
    assert (ending(world), world.status()["attempt"]) == (("TestsAborted", 0), 1)


async def test_a_control_that_cannot_be_created_leaves_doubt(world):
    world.refuse[ROLLOUTS] = KubeError(403, "exceeded quota: count/rollouts")
    await fail_tests(world)
    assert ending(world) == ("GraderFailed", None)
    assert "exceeded quota" in world.status()["doubt"]["message"]
