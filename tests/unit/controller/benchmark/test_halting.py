import pytest

from tests.unit.controller.benchmark.world import agent_of, task_of

pytestmark = pytest.mark.looptime(idle_timeout=None)

GOOD = ("Completed", 1.0)


def number(child):
    return int(task_of(child)[-5:])


async def test_a_wrong_key_halts_its_agent_alone_and_a_retry_resumes(world):
    await world.apply(30, agents=("good", "bad"), parallelism=2)
    status = await world.run(lambda child: ("ModelRejected", None) if agent_of(child) == "bad" else GOOD)
    assert (status["phase"], world.reason) == ("Failed", "Halted")
    assert status["outcomes"] == {"Completed": 30, "ModelRejected": 10}
    assert "agent bad after 10 rollouts in a row ended ModelRejected: it ended" in status["message"]
    assert "rollyard retry benchmark/b" in status["message"]
    world.edit(retryRound=1)
    assert (await world.run())["outcomes"] == {"Completed": 60}


async def test_a_restart_does_not_lift_a_halt(world):
    await world.apply(30, parallelism=2, haltAfter=3)
    slow = world.running[0]
    for _ in range(3):
        await world.end(world.running[1], "StartFailed", None)
        await world.settle()
    world.restart()
    assert ((await world.settle())["phase"], world.reason, world.running) == ("Running", "Halted", [slow])


async def test_a_slow_success_lifts_a_halt_that_quick_failures_caused(world):
    await world.apply(30, parallelism=2, haltAfter=3)
    for _ in range(3):
        await world.end(world.running[1], "SetupFailed", None)
        await world.settle()
    assert world.reason == "Halted"
    assert (await world.run())["outcomes"] == {"Completed": 27, "SetupFailed": 3}


async def test_one_broken_task_halts_nothing_however_often_it_runs(world):
    await world.apply(3, rolloutsPerTask=20, parallelism=1)
    status = await world.run(lambda child: GOOD if number(child) else ("GraderFailed", None))
    assert (status["phase"], status["done"]) == ("Succeeded", 60)


async def test_after_a_scored_rollout_only_the_model_can_halt_a_run(world):
    endings = [GOOD] + [("GraderFailed", None)] * 15 + [("ModelUnavailable", None)] * 20
    await world.apply(36, parallelism=1)
    status = await world.run(lambda child: endings[number(child)])
    assert status["outcomes"] == {"Completed": 1, "GraderFailed": 15, "ModelUnavailable": 10}


async def test_a_retry_gets_past_a_stretch_of_tasks_that_stay_broken(world):
    def ending(child):
        return GOOD if number(child) >= 12 else ("StartFailed", None)

    await world.apply(15, parallelism=1)
    assert (await world.run(ending))["done"] == 10
    world.edit(retryRound=1)
    status = await world.run(ending)
    assert (status["phase"], status["outcomes"]) == ("Succeeded", {"Completed": 3, "StartFailed": 12})


async def test_halt_after_zero_never_halts(world):
    await world.apply(30, haltAfter=0)
    status = await world.run(lambda child: ("ModelRejected", None))
    assert (status["done"], world.reason) == (30, "NothingGraded")
    assert "the last ended ModelRejected" in status["message"]
