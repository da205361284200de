"""Gathers rollouts that are asked for one by one into batches.

A batch costs two watches and one connection, whatever its size, and halts when its model server is broken.
"""

import asyncio
import contextlib
from dataclasses import dataclass, field

from rollyard.trainers.episodes import Episode
from rollyard.trainers.sampler import Policy, RolloutSampler

_GATHER_SECONDS = 0.5


@dataclass(eq=False)
class _Gathering:
    sampler: RolloutSampler
    policy: Policy
    names: list[str] = field(default_factory=list)
    waiters: list[asyncio.Future[Episode]] = field(default_factory=list)
    task: asyncio.Task[None] = field(init=False)


class SamplerPool:
    """Calls that come within a moment of each other, with equal samplers and policies, share a batch."""

    def __init__(self) -> None:
        self._samplers: list[RolloutSampler] = []  # the first of each kind, which pushes its tasks only once
        self._open: list[_Gathering] = []

    async def sample(self, sampler: RolloutSampler, name: str, policy: Policy) -> Episode:
        """One rollout. Its batch is cancelled once nobody waits for it."""
        if sampler not in self._samplers:
            self._samplers.append(sampler)
        batch = next((each for each in self._open if (each.sampler, each.policy) == (sampler, policy)), None)
        if batch is None:
            self._open.append(batch := _Gathering(self._samplers[self._samplers.index(sampler)], policy))
            batch.task = asyncio.create_task(self._run(batch))
        batch.names.append(name)
        waiter = asyncio.Future[Episode]()
        batch.waiters.append(waiter)
        try:
            return await waiter
        finally:
            if all(each.done() for each in batch.waiters) and not batch.task.done():
                await self._finish(batch)

    async def _finish(self, batch: _Gathering) -> None:
        """Waits until the batch is out of the cluster, so that the weights can change."""
        if batch in self._open:
            self._open.remove(batch)
        if any(each.cancelled() for each in batch.waiters) and not batch.task.cancelling():
            batch.task.cancel()
        await asyncio.wait([batch.task])

    async def _run(self, batch: _Gathering) -> None:
        await asyncio.sleep(_GATHER_SECONDS)
        self._open.remove(batch)
        try:
            async with contextlib.aclosing(batch.sampler.stream(batch.names, batch.policy)) as episodes:
                async for place, episode in episodes:
                    if not batch.waiters[place].done():
                        batch.waiters[place].set_result(episode)
        except Exception as error:  # noqa: BLE001 - each caller raises it
            for waiter in batch.waiters:
                if not waiter.done():
                    waiter.set_exception(error)
