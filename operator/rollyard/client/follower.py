"""Learns a Benchmark's results as they are written, each with one read of the store.

The store is the truth, since a finished Rollout may be pruned at any time. A watch on the Rollouts says
which result to read next. The store is listed only at the start, at the end, and when the Benchmark counts
more results than were heard of.
"""

import contextlib
import time
from collections.abc import AsyncIterator, Callable, Iterable
from typing import Self

from rollyard.api.benchmark import rollout_name
from rollyard.api.names import BENCHMARK_LABEL, SLOT_ANNOTATION, shorten
from rollyard.api.rollout import TERMINAL_PHASES
from rollyard.client.connection import Connection
from rollyard.client.result import RolloutResult
from rollyard.client.tracker import Tracker, has_ended
from rollyard.formats.benchmark import Slot
from rollyard.kube.client import ROLLOUTS, Object
from rollyard.kube.watch import Watch
from rollyard.ledger.scoreboard import Scoreboard
from rollyard.ledger.slots import READS_AT_ONCE, Ledger, PlanShape, SlotResult
from rollyard.util.concurrency import prefetched

_BEHIND_SECONDS = 2


class Follower:
    """`async with follower.running()`, then `async for changed in follower.changes()` until it has ended."""

    def __init__(self, connection: Connection, benchmark: Object) -> None:
        self._connection = connection
        self._tracker = Tracker(connection, "benchmark", benchmark)
        self._heard: set[Slot] = set()
        self._read: set[Slot] = set()
        self._board: Scoreboard | None = None
        self._counted: dict[int, RolloutResult] = {}
        self._round, self._redraw = 0, False
        self._list_due = 0.0
        self.ledger: Ledger | None = None  # once there is a plan
        self.results: dict[int, RolloutResult] = {}  # by position; not those that are due for a retry
        self.active: dict[Slot, Object] = {}  # the status of each Rollout that has not ended
        self.ended = False  # and `results` is complete

    @property
    def benchmark(self) -> Object:
        return self._tracker.resource

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[Self]:
        label = f"{BENCHMARK_LABEL}={shorten(self.benchmark['metadata']['name'])}"
        kube, path = self._connection.kube, ROLLOUTS.path(self._connection.namespace)
        children = Watch(kube, path, {"labelSelector": label}, self._child_changed)
        async with self._tracker.watch.running(), children.running():
            yield self

    async def changes(self, seconds: Callable[[], float] = lambda: 1) -> AsyncIterator[set[int]]:
        """Yields the positions whose result came, changed or went: on news, or else after `seconds()`."""
        while not self.ended:
            yield await self._advance(await self._tracker.refresh(seconds()))

    async def look(self, positions: Iterable[int]) -> None:
        """Asks the store itself, for a caller that is about to do without these results."""
        if ledger := self.ledger:
            await self._fetch(ledger, [ledger.plan.slot(position, self._round) for position in positions])

    def waiting_for(self) -> str | None:
        """Why nothing is running, if nothing is."""
        status = self.benchmark.get("status") or {}
        if status.get("phase") != "Running":
            return status.get("message") or "the operator has not seen it yet"
        if any(child.get("phase") == "Running" for child in self.active.values()):
            return None
        return next(filter(None, (child.get("message") for child in self.active.values())), None)

    async def _advance(self, benchmark: Object) -> set[int]:
        spec, status, ended = benchmark["spec"], benchmark.get("status") or {}, has_ended(benchmark)
        if self.ledger is None and "total" in status:
            self.ledger = await self._connection.retried(lambda: self._open_ledger(spec, status))
            self._board = Scoreboard(self.ledger.plan)
        changed: set[int] = set()
        if self.ledger:
            if spec.get("retryRound", 0) != self._round:
                self._round = spec.get("retryRound", 0)
                self._redraw = spec.get("redrawRound") == self._round
                changed |= self._settle(self._counted)
            heard, self._heard = self._heard, set()
            changed |= await self._fetch(self.ledger, heard)
            if self._should_list(self.ledger, status.get("done", 0), ended):
                changed |= await self._fetch(self.ledger, await self._connection.retried(self.ledger.started))
        self.ended = ended
        if ended:
            self.active.clear()
            changed |= self._settle(self._counted)
        return changed

    async def _open_ledger(self, spec: Object, status: Object) -> Ledger:
        agents = [agent["name"] for key in ("agentRefs", "agents") for agent in spec.get(key, [])]
        shape = PlanShape(status.get("tasks", 0), agents, spec.get("rolloutsPerTask", 1))
        return await Ledger.salvage(self._connection.store, status["artifacts"], shape)

    def _should_list(self, ledger: Ledger, done: int, ended: bool) -> bool:
        now = time.monotonic()
        behind = done > len(self.results)
        due = (ended and len(self.results) < ledger.plan.total) or (behind and now >= self._list_due)
        if due or not behind:
            self._list_due = now + _BEHIND_SECONDS
        return due

    async def _fetch(self, ledger: Ledger, slots: Iterable[Slot]) -> set[int]:
        async def read(slot: Slot) -> SlotResult | None:
            return await self._connection.retried(lambda: ledger.read(slot))

        unread = sorted(
            slot for slot in slots if slot not in self._read and ledger.plan.parse_slot(slot.name)
        )
        positions = set()
        async with contextlib.aclosing(prefetched(read, unread, READS_AT_ONCE)) as reads:
            async for found in reads:
                if found and self._board:
                    self._read.add(found.slot)
                    self.active.pop(found.slot, None)
                    positions.add(position := ledger.plan.position(found.slot))
                    if self._board.record(found.entry):
                        self._counted[position] = RolloutResult(found.result, self._connection)
        return self._settle(positions)

    def _settle(self, positions: Iterable[int]) -> set[int]:
        changed = set()
        for position in positions:
            due = self._board and self._board.is_due(position, self._round, redraw=self._redraw)
            result = None if due and not self.ended else self._counted[position]
            if self.results.get(position) is not result:
                changed.add(position)
                self.results.pop(position, None)
                if result:
                    self.results[position] = result
        return changed

    def _child_changed(self, rollout: Object, deleted: bool) -> None:
        metadata, parent = rollout["metadata"], self.benchmark["metadata"]
        slot = Slot.parse(metadata.get("annotations", {}).get(SLOT_ANNOTATION, ""))
        if slot is None or metadata["name"] != rollout_name(parent["name"], parent["uid"], slot):
            return  # of an earlier Benchmark by the same name
        status = rollout.get("status") or {}
        if deleted or status.get("phase") in TERMINAL_PHASES:
            self.active.pop(slot, None)
            if slot not in self._read:
                self._heard.add(slot)
                self._tracker.wake.set()
        elif slot not in self._read:
            self.active[slot] = status
