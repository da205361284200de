"""A few seeds of the simulation, and proof that it can fail. tests/real runs 100,000 rollouts."""

import asyncio

import pytest

from rollyard.kube.client import BENCHMARKS, PODS, ROLLOUTS
from tests.simulation import scenario
from tests.simulation.bugs import is_caught
from tests.simulation.checks import Witness
from tests.simulation.links import TIMEOUT
from tests.simulation.scenario import on_virtual_time, simulate, until

SMALL = 50


@pytest.mark.parametrize("seed", range(2))
def test_nothing_is_lost_doubled_wrongly_scored_or_left_behind(seed):
    witness = simulate(seed, SMALL)
    assert witness.broken == []
    assert witness.outcomes["Completed"] > SMALL / 2
    assert witness.faults.total() > 10


def test_a_seed_always_tells_the_same_story():
    first, second = (simulate(7, 13) for _ in range(2))
    assert (first.faults, first.outcomes) == (second.faults, second.outcomes)


def test_a_planted_bug_is_caught(monkeypatch):
    assert is_caught("a disruption is not retried", monkeypatch)


@pytest.mark.parametrize(("event", "failing_takes"), [("drain", TIMEOUT), ("deletion of the namespace", 0.5)])
def test_a_store_that_stays_away_holds_no_pod_and_loses_no_committed_reward(event, failing_takes):
    async def story(world):
        api, runs = world.api, world.kubelets.runs
        world.spawn(world.replica())
        scenario.submit_benchmark(world, 60, parallelism=60)
        while not any(uri.endswith("report.json") for uri in world.bucket):
            await asyncio.sleep(0.01)
        await asyncio.sleep(1.5)
        world.network.down["store"] = failing_takes
        await asyncio.sleep(1)
        held = len(api.objects[PODS])
        if event == "drain":
            for run in runs.values():
                run.evict()
        else:
            for kind in (PODS, BENCHMARKS, ROLLOUTS):
                for name in list(api.objects[kind]):
                    api.delete(kind, name)
        assert held > 40
        assert await until(lambda: not api.objects[PODS], 360)
        if event == "drain":
            with Witness(world) as witness:
                world.network.down.clear()
                await until(lambda: scenario.all_ended(world) and not api.objects[PODS], 3600)
                witness.judge()
            assert witness.broken == []

    on_virtual_time(0, story)
