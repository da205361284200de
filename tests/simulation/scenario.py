"""One seed's story: users submit work and change their minds, everything fails, and then it all heals."""

import asyncio
import logging
import random
from collections import Counter
from typing import NamedTuple

from rollyard.api.rollout import TERMINAL_PHASES
from rollyard.kube.client import BENCHMARKS, PODS, ROLLOUTS
from tests.simulation.checks import Witness
from tests.simulation.clock import VirtualTimeLoop, now
from tests.simulation.links import TIMEOUT
from tests.simulation.nodes import EVICTED_AFTER, LAG, NOTICED_AFTER
from tests.simulation.world import DATASET, TASKS, World, dataset

ROLLOUTS_PER_SEED = 250  # not counting controls, or what a retry round runs again
AGENT = {"command": ["work"]}

_STORMY_SECONDS = 900
_HEALING_SECONDS = 4 * 3600


def on_virtual_time(seed, story):
    """Runs `story(world)`. The same seed gives the same run."""
    dataset()
    random.seed(seed)  # the work queue's jitter

    async def run():
        world = World(seed)
        try:
            return await story(world)
        finally:
            await world.close()

    level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with asyncio.Runner(loop_factory=VirtualTimeLoop) as runner:
            return runner.run(run())
    finally:
        logging.disable(level)


class Findings(NamedTuple):
    broken: list[str]  # promises
    outcomes: Counter
    faults: Counter


def simulate(seed, rollouts=ROLLOUTS_PER_SEED, fault_rate=None):
    """Four fifths of the rollouts are a Benchmark's. `fault_rate` is the chance that a call fails."""
    witness = on_virtual_time(seed, lambda world: _story(world, rollouts, fault_rate))
    return Findings([f"{each} (seed {seed})" for each in witness.broken], witness.outcomes, witness.faults)


def submit_rollout(world, name, task):
    spec = {"agent": AGENT, "task": {"dataset": {"uri": DATASET, "name": task}}}
    world.api.create(ROLLOUTS, {"metadata": {"name": name}, "spec": spec})


def submit_benchmark(world, rollouts, parallelism):
    spec = {"dataset": {"uri": DATASET}, "agents": [{"name": "a", "spec": AGENT}], "haltAfter": 0}
    size = {"rolloutsPerTask": rollouts // len(TASKS), "parallelism": parallelism}
    world.api.create(BENCHMARKS, {"metadata": {"name": "b"}, "spec": spec | size})


async def until(condition, seconds):
    """Whether the condition came to hold in that time."""
    deadline = now() + seconds
    while not condition() and now() < deadline:
        await asyncio.sleep(10)
    return bool(condition())


def all_ended(world):
    return all(
        item["status"].get("phase") in TERMINAL_PHASES
        and (kind == ROLLOUTS or item["status"]["observedGeneration"] == item["metadata"]["generation"])
        for kind in (BENCHMARKS, ROLLOUTS)
        for item in world.api.objects[kind].values()
    )


async def _story(world, rollouts, fault_rate):
    dice, api = world.dice, world.api
    with Witness(world) as witness:
        for _ in range(dice.choice((1, 2))):
            world.spawn(world.replica())
        submit_benchmark(world, rollouts * 4 // 5, dice.choice((20, 50, 200)))
        world.network.fault_rate = fault_rate or dice.choice((0.002, 0.01, 0.02, 0.05))
        await _storm(world, witness, rollouts // 5)
        if dice.random() < 0.3 and await until(lambda: all_ended(world), _HEALING_SECONDS):
            api.patch(BENCHMARKS, "b", {"spec": {"retryRound": 1}})
        await until(lambda: all_ended(world) and not api.objects[PODS], _HEALING_SECONDS)
        await asyncio.sleep(3 * TIMEOUT)  # for the calls that arrive late
        await until(lambda: all_ended(world) and not api.objects[PODS], _HEALING_SECONDS)
        witness.judge()
    return witness


async def _storm(world, witness, singles):
    """Each seed has its own mix of faults, since one that is always there would hide the others."""
    dice, faults = world.dice, _Faults(world, witness)
    kinds = [kind for kind in faults.chances if dice.random() < 0.6] or list(faults.chances)
    begun, began = [], now()
    while singles or (now() < began + _STORMY_SECONDS and not all_ended(world)):
        await asyncio.sleep(dice.expovariate(1 / 5))
        if singles:
            submit_rollout(world, f"single-{singles}", dice.choice(TASKS))
            singles -= 1
        fault = dice.choice(kinds)
        if dice.random() < faults.chances[fault]:
            world.network.faults[fault.__name__.replace("_", " ")] += 1
            begun.append(world.spawn(fault()))
    await asyncio.gather(*begun)
    world.network.fault_rate = 0


class _Faults:
    def __init__(self, world, witness):
        self._world, self._witness, self._dice = world, witness, world.dice
        self.chances = {  # that one happens when its turn comes
            self.killed_operator: 1,
            self.second_leader: 0.3,
            self.api_outage: 0.2,
            self.store_outage: 0.2,
            self.lost_node: 0.5,
            self.evicted_pod: 1,
            self.deleted_pod: 1,
            self.cancelled_rollout: 0.5,
            self.deleted_rollout: 0.5,
            self.suspension: 0.2,
        }

    async def killed_operator(self):
        if links := list(self._world.operators):
            self._dice.choice(links).kill()

    async def second_leader(self):
        replica = self._world.spawn(self._world.replica(f"lease-{now()}"))
        await asyncio.sleep(self._dice.choice((10, 60, 200)))
        replica.cancel()

    async def api_outage(self):
        await self._outage("api", (5, 30, 150))

    async def store_outage(self):
        await self._outage("store", (5, 60, 300))

    async def lost_node(self):
        world, dice = self._world, self._dice
        node, seconds = dice.choice(world.kubelets.nodes), dice.choice((20, 60, 60, 150, 400, 800))
        if node.online.is_set():
            excusable = seconds + LAG > min(NOTICED_AFTER + world.node_lost_after, EVICTED_AFTER)
            how = dice.choice(("control plane", "link", "power"))
            await world.kubelets.lose(node, seconds, how, excusable=excusable)

    async def evicted_pod(self):
        for run in self._some_pod():
            run.evict()

    async def deleted_pod(self):
        for run in self._some_pod():
            run.delete(self._dice.choice((None, 0)))

    async def cancelled_rollout(self):
        for name in self._some_rollout():
            self._world.api.patch(ROLLOUTS, name, {"spec": {"cancel": True}})

    async def deleted_rollout(self):
        for name in self._some_rollout():
            self._world.api.delete(ROLLOUTS, name)

    async def suspension(self):
        self._world.api.patch(BENCHMARKS, "b", {"spec": {"suspend": True}})
        await asyncio.sleep(self._dice.choice((1, 30)))
        self._world.api.patch(BENCHMARKS, "b", {"spec": {"suspend": False}})

    async def _outage(self, service, lengths):
        down = self._world.network.down
        if service not in down:
            down[service] = self._dice.choice((0.5, TIMEOUT))
            await asyncio.sleep(self._dice.choice(lengths))
            del down[service]

    def _some_pod(self):
        runs = [run for node in self._world.kubelets.nodes for run in node.pods.values()]
        return self._dice.sample(runs, min(len(runs), 1))

    def _some_rollout(self):
        items = self._world.api.objects[ROLLOUTS].values()
        items = [each for each in items if not each["metadata"]["name"].startswith("control-")]
        for item in self._dice.sample(items, min(len(items), 1)):
            self._witness.withdrawn(item)
            yield item["metadata"]["name"]
