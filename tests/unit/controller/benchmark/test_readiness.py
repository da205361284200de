"""When a Benchmark is Ready, and what its status says of scores that are missing or in doubt."""

import json

import pytest

from rollyard.formats.outcomes import Doubt
from rollyard.kube.client import BENCHMARKS
from tests.unit.controller.benchmark.test_argocd_health import health
from tests.unit.controller.benchmark.world import agent_of, task_of

pytestmark = pytest.mark.looptime(idle_timeout=None)

PASS, LOST = ("Completed", 1.0), ("Disrupted", None)
DOUBTFUL = ("Completed", None, {"cause": "unknown", "doubt": Doubt(reason="NeverCalledModel", message="m")})
KEYLESS = ("NoRewardKey", None, {"rewards": {"correct": 0, "tidy": 1}})


def first(count, ending, agent="a"):
    """That agent's first `count` tasks end so, and all else passes."""
    return lambda child: ending if agent_of(child) == agent and int(task_of(child)[-5:]) < count else PASS


def is_ready(world):
    item = world.api.objects[BENCHMARKS, "b"]
    ready = next(each["status"] for each in item["status"]["conditions"] if each["type"] == "Ready") == "True"
    assert (item["status"]["phase"], health(item)["status"]) == (
        ("Succeeded", "Healthy") if ready else ("Failed", "Degraded")
    )
    return ready


async def test_one_agent_with_no_score_keeps_it_from_being_ready_until_a_retry_gives_one(world):
    await world.apply(agents=("good", "a"))
    status = await world.run(first(4, LOST))
    assert (is_ready(world), world.reason) == (False, "TooFewScored")
    assert "agent a has 0 of 4 rollouts scored; the last ended Disrupted" in status["message"]
    world.edit(retryRound=1)
    await world.run(first(3, LOST))
    assert is_ready(world)


async def test_an_agent_whose_every_score_is_zero_has_a_score(world):
    await world.apply(agents=("good", "a"), minScored=1)
    await world.run(first(4, ("Tampered", None)))
    assert is_ready(world)


@pytest.mark.parametrize(
    ("gate", "lost", "ready"),
    [(0.95, 1, True), (0.95, 2, False), (0.7, 6, True), (1, 1, False), (0, 20, False)],
)
async def test_the_gate_holds_for_each_agent_and_not_for_their_average(world, gate, lost, ready):
    await world.apply(20, agents=("good", "a"), minScored=gate, haltAfter=0)
    await world.run(first(lost, LOST))
    assert is_ready(world) == ready


async def test_a_new_gate_judges_an_ended_run_again_and_runs_nothing(world):
    await world.apply(minScored=0.9)
    before = await world.run(first(1, LOST))
    assert "3 of 4 rollouts scored, and minScored is 0.9" in before["message"]
    for gate, ready in [(0.75, True), (0.8, False)]:
        world.edit(minScored=gate)
        after = await world.settle()
        assert (is_ready(world), len(world.started)) == (ready, 4)
        assert (after["scores"], after["completionTime"]) == (before["scores"], before["completionTime"])


async def test_doubtful_rollouts_are_counted_and_no_retry_draws_them_again(world):
    await world.apply()
    status = await world.run(first(1, DOUBTFUL))
    (score,) = status["scores"]
    assert (score["scored"], score["doubtful"], score["lowerBound"], score["upperBound"]) == (3, 1, 0.75, 1)
    assert status["message"] == "3 of 4 rollouts graded, 1 in doubt"
    world.edit(retryRound=1)
    assert ((await world.run())["scores"], len(world.started)) == ([score], 4)
    assert "1 stay unscored in any retry" in world.status["message"]


async def test_an_agent_that_is_only_ever_in_doubt_is_halted(world):
    await world.apply(30, parallelism=1)
    status = await world.run(first(30, DOUBTFUL))
    assert "after 10 rollouts in a row ended Completed, in doubt" in status["message"]


async def test_several_keys_halt_nothing_and_give_a_mean_each_and_name_the_fix(world):
    await world.apply(30, parallelism=1)
    await world.end(world.running[0], *KEYLESS)
    assert "grading.rewardKey" in (await world.settle())["message"]
    status = await world.run(first(30, KEYLESS))
    (score,) = status["scores"]
    assert (status["done"], score["meanRewards"]) == (30, {"correct": 0, "tidy": 1})
    assert "meanReward" not in score
    assert (is_ready(world), world.reason) == (False, "NoRewardKey")
    assert "grading.rewardKey" in status["message"]


async def test_a_tasks_keys_cannot_make_the_status_too_large_to_write(world):
    rewards = {f"key-{number:04}": 1 for number in range(2000)} | {"a" * 50_000: 1}
    await world.apply(1)
    status = await world.run(lambda child: ("Completed", 1.0, {"rewards": rewards | {"reward": 1}}))
    assert len(status["scores"][0]["meanRewards"]) == 32
    assert len(json.dumps(status)) < 3000


async def test_a_controls_result_is_not_a_slots(world):
    await world.apply(2, parallelism=1)
    await world.end(world.running[0])
    result = await world.store.get(f"{world.folder}/slots/t0-a0-n0/result.json")
    await world.store.put(f"{world.folder}/controls/t1-a0-n0/result.json", result)
    world.restart()
    assert ((await world.settle())["done"], world.started) == (1, ["t0-a0-n0", "t1-a0-n0"])
