"""How a process's calls reach the API server and the store, and everything that can happen to one."""

import asyncio
import contextlib
import random
from collections import Counter

from rollyard.kube.client import KubeError
from rollyard.storage.store import Store, StoreError

TIMEOUT = 30
CALL_FAULTS = ("error", "lost reply", "late arrival", "death before", "death after")


class Network:
    """The dice, what is down, and a count of the faults so far."""

    def __init__(self, seed):
        self.dice = random.Random(seed)
        self.fault_rate = 0  # of each call
        self.down = {}  # "api" or "store", to the seconds that a call takes to fail
        self.faults = Counter()


class Link:
    """One process's connections. `die` kills the process."""

    def __init__(self, network, die):
        self.network, self._die = network, die
        self.dead = False
        self.is_cut = lambda: False

    def kill(self):
        self.dead = True
        self._die()

    async def call(self, service, effect, error):
        """Returns what `effect` returns, or raises `error`, after which the effect may or may not happen."""
        network, dice = self.network, self.network.dice
        if self.dead:
            raise error
        await asyncio.sleep(dice.choice((0.002, 0.002, 0.01, 0.2)))
        if service in network.down or self.is_cut():
            await asyncio.sleep(network.down.get(service, TIMEOUT))
            raise error
        if dice.random() >= network.fault_rate:
            return effect()
        (fault,) = dice.choices(CALL_FAULTS, (20, 20, 10, 1, 1))
        network.faults[f"{service}: {fault}"] += 1
        if fault in ("lost reply", "death after"):
            _unanswered(effect)
        if fault == "late arrival":
            asyncio.get_running_loop().call_later(dice.uniform(0, 2 * TIMEOUT), _unanswered, effect)
        if fault.startswith("death"):
            self.kill()
        await asyncio.sleep(0.1)
        raise error


def _unanswered(effect):
    with contextlib.suppress(KubeError):
        effect()


class SimulatedStore(Store):
    """A bucket that is a dictionary, behind one process's link."""

    def __init__(self, objects, link):
        super().__init__()
        self._objects, self._link = objects, link
        self.failed = False  # whether any call has

    async def find(self, uri):
        return await self._call(lambda: self._objects.get(uri))

    async def exists(self, uri):
        return await self.find(uri) is not None

    async def put(self, uri, data):
        await self._call(lambda: self._objects.update({uri: data}))

    async def put_if_absent(self, uri, data):
        return await self._call(
            lambda: uri not in self._objects and bool(self._objects.setdefault(uri, data))
        )

    async def folders(self, folder):
        below = f"{folder}/"
        return await self._call(
            lambda: {uri[len(below) :].partition("/")[0] for uri in self._objects if uri.startswith(below)}
        )

    async def _call(self, effect):
        try:
            return await self._link.call("store", effect, StoreError("the store did not answer"))
        except StoreError:
            self.failed = True
            raise
