import json
import random

import pytest

from rollyard.api import names
from rollyard.kube.client import BENCHMARKS, PODS, ROLLOUTS, KubeError
from tests.unit.controller.benchmark.world import World, task_of

pytestmark = pytest.mark.looptime(idle_timeout=None)


async def test_rollouts_start_task_by_task_within_parallelism(world):
    await world.apply(agents=("a", "b"), rolloutsPerTask=2, parallelism=5)
    assert world.started == ["t0-a0-n0", "t0-a0-n1", "t0-a1-n0", "t0-a1-n1", "t1-a0-n0"]
    await world.end(world.running[2])
    status = await world.settle()
    assert world.started[5:] == ["t1-a0-n1"]
    assert (status["phase"], status["total"], status["done"], status["active"]) == ("Running", 16, 1, 5)


async def test_a_rollout_carries_the_template_the_snapshot_and_the_digest(world):
    await world.apply(1, template={"metadata": {"labels": {"team": "x"}}, "spec": {"tags": {"step": "1"}}})
    (child,) = world.rollouts
    assert child["metadata"]["labels"] == {"team": "x", names.BENCHMARK_LABEL: "b"}
    assert (child["spec"]["agent"], child["spec"]["tags"]) == ({"preset": "nop"}, {"step": "1"})
    assert child["spec"]["task"]["dataset"]["digest"].startswith("sha256:")


async def test_the_plan_records_what_in_the_template_can_change_a_score(world):
    await world.apply(1, template={"spec": {"timeouts": {"agent": "1h"}, "retries": 5}})
    plan = json.loads(await world.store.get(f"{world.folder}/plan.json"))
    assert plan["template"] == {"timeouts": {"agent": "1h"}, "grading": {}, "sandbox": {}}


async def test_lowering_parallelism_stops_nothing_and_starts_nothing(world):
    await world.apply(parallelism=3)
    world.edit(parallelism=1)
    await world.end(world.running[0])
    await world.settle()
    assert (len(world.started), len(world.running)) == (3, 2)


async def test_suspend_starts_no_more_and_resuming_goes_on(world):
    await world.apply(parallelism=2)
    world.edit(suspend=True)
    status = await world.run()
    assert (status["phase"], status["done"]) == ("Suspended", 2)
    world.edit(suspend=False)
    assert (await world.run())["done"] == len(world.started) == 4


async def test_one_that_is_created_suspended_resolves_nothing_and_outlasts_an_uninstall(world):
    await world.apply(suspend=True)
    world.context.uninstalling = True
    assert (await world.settle())["phase"] == "Suspended"
    assert not await world.store.exists(f"{world.folder}/plan.json")


async def test_cancel_ends_only_when_every_rollout_has(world):
    await world.apply(parallelism=2)
    world.edit(cancel=True)
    await world.settle()
    assert [child["spec"]["cancel"] for child in world.running] == [True, True]
    await world.end(world.running[0], "Cancelled", None)
    assert ((await world.settle())["phase"], world.reason) == ("Running", "Cancelling")
    status = await world.run()
    assert (status["phase"], status["outcomes"]) == ("Cancelled", {"Cancelled": 1, "Completed": 1})
    assert len(world.started) == 2


async def test_cancel_reaches_the_rollouts_while_the_store_is_down(world):
    await world.apply(parallelism=2)
    world.store.down = True
    world.restart()
    world.edit(cancel=True)
    await world.settle()
    assert [child["spec"]["cancel"] for child in world.running] == [True, True]


async def test_a_cancel_that_comes_after_the_last_result_changes_nothing(world):
    await world.apply(1)
    await world.end(world.running[0])
    world.edit(cancel=True)
    assert (await world.settle())["phase"] == "Succeeded"


async def test_a_finished_benchmark_acknowledges_an_edit_without_reading_the_store(world):
    await world.apply()
    before = await world.run()
    world.restart()
    world.store.down = True
    world.edit(cancel=True)
    after = await world.settle()
    assert (after["phase"], after["observedGeneration"]) == ("Succeeded", 2)
    assert after["scores"] == before["scores"]


async def test_a_retry_runs_only_the_unscored_slots_and_keeps_their_history(world):
    endings = [("Completed", 0.0), ("ModelUnavailable", None), ("SandboxLost", None), ("Completed", 1.0)]
    await world.apply()
    (score,) = (await world.run(lambda child: endings[int(task_of(child)[-1])]))["scores"]
    assert (score["scored"], score["unscored"], score["meanReward"]) == (3, 1, 1 / 3)
    world.edit(retryRound=2)
    assert "completionTime" not in await world.settle()
    (score,) = (await world.run())["scores"]
    assert world.started[4:] == ["t1-a0-n0-r2"]
    assert (score["scored"], score["unscored"], score["meanReward"]) == (4, 0, 0.5)
    assert await world.store.exists(f"{world.folder}/slots/t1-a0-n0/result.json")


async def test_a_rollout_that_fails_after_the_round_was_raised_is_retried_once(world):
    await world.apply(1)
    world.edit(retryRound=1)
    status = await world.run(lambda child: ("Disrupted", None))
    assert world.started == ["t0-a0-n0", "t0-a0-n0-r1"]
    assert (status["phase"], world.reason) == ("Failed", "NothingGraded")


async def test_pruned_rollouts_still_count_after_a_restart():
    world = World(keep_finished=2)
    await world.apply(7, parallelism=1)
    for _ in range(5):
        await world.end(world.running[0])
        await world.settle()
    assert [task_of(child)[-1] for child in world.rollouts] == ["3", "4", "5"]
    world.restart()
    assert (await world.run())["outcomes"] == {"Completed": 7}
    assert (len(world.started), len(world.rollouts)) == (7, 2)


async def test_a_deleted_rollout_holds_its_place_until_its_pod_has_given_a_result(world):
    await world.apply(2, parallelism=1)
    (child,) = world.running
    annotations = {names.ROLLOUT_ANNOTATION: child["metadata"]["name"]}
    world.api.save(PODS, {"metadata": {"name": "pod", "annotations": annotations}})
    world.api.drop(ROLLOUTS, child["metadata"]["name"])
    await world.settle()
    assert not world.running
    await world.end(child, "Cancelled", None, show=False)
    world.api.drop(PODS, "pod")
    assert (await world.run())["outcomes"] == {"Cancelled": 1, "Completed": 1}


async def test_a_damaged_result_is_counted_as_unscored_and_stops_nothing(world):
    await world.apply(3, parallelism=2)
    await world.store.put(f"{world.folder}/slots/t0-a0-n0/result.json", b"{")
    status = await world.run()
    assert (status["phase"], status["outcomes"]) == ("Succeeded", {"Completed": 2, "ResultUnreadable": 1})


async def test_rollouts_that_the_api_server_will_never_accept_fail_the_benchmark(world):
    world.api.create_error = KubeError(422, "metadata.labels: Invalid value")
    status = await world.apply()
    assert (status["phase"], world.reason) == ("Failed", "RolloutRefused")
    assert "metadata.labels" in status["message"]


async def test_an_outage_of_the_store_only_delays(world):
    await world.apply(parallelism=2)
    await world.end(world.running[0])
    world.store.down = True
    assert ((await world.settle())["phase"], world.reason) == ("Running", "WaitingForStore")
    world.store.down = False
    assert (await world.run())["outcomes"] == {"Completed": 4}


async def test_status_writes_and_store_reads_do_not_outgrow_the_run(world):
    await world.apply(200, parallelism=10)
    size, reads = len(json.dumps(world.status)), world.store.reads
    while world.running:
        await world.end(world.running[0])
        world.deliver()
        await world.step(0.1)
    assert (await world.settle())["done"] == 200
    assert world.api.writes.count(("status", BENCHMARKS, "b")) <= 13  # in 20 s
    assert world.store.reads - reads == 200
    assert len(json.dumps(world.status)) < size + 300


@pytest.mark.parametrize("seed", range(25))
async def test_restarts_late_watches_and_lost_replies_never_repeat_a_slot_or_exceed_parallelism(seed):
    world, dice = World(keep_finished=2), random.Random(seed)
    await world.apply(5, agents=("a", "b"), rolloutsPerTask=2, parallelism=3)
    for _ in range(100):
        if world.running and dice.random() < 0.4:
            child = dice.choice(world.running)
            await world.end(child, reward=float(task_of(child)[-1] < "2"), show=dice.random() < 0.8)
        if dice.random() < 0.1:
            world.restart()
        elif dice.random() < 0.5:
            world.deliver()
        world.api.create_error = dice.choice([None] * 5 + [KubeError(code, "no") for code in (0, 403, 500)])
        world.store.down = dice.random() < 0.1
        await world.step(dice.choice([0, 0.5, 3]))
        world.store.down = False
        assert len(world.running) <= 3
    world.api.create_error = None
    await world.settle()
    status = await world.run(lambda child: ("Completed", float(task_of(child)[-1] < "2")))
    assert len(world.started) == len(set(world.started)) == 20
    assert (status["phase"], [score["meanReward"] for score in status["scores"]]) == ("Succeeded", [0.4, 0.4])
