"""Learns a Benchmark's results as they are written, each with one read of the store.

The store is the truth, since a finished Rollout may be pruned at any time. A watch on the Rollouts says
which result to read next. The store is listed only at the start, at the end, and when the Benchmark counts
more results than were heard of.
"""

import contextlib
import time
from collections.abc import AsyncIterator, Iterable
from typing import Self

from rollyard.api.benchmark import rollout_name
from rollyard.api.names import BENCHMARK_LABEL, SLOT_ANNOTATION, shorten
from rollyard.api.rollout import TERMINAL_PHASES
from rollyard.client.connection import Connection
from rollyard.client.patience import Patience
from rollyard.client.result import Result
from rollyard.client.watch import Tracker, Watch, has_ended
from rollyard.formats.benchmark import Slot
from rollyard.kube.client import ROLLOUTS, Object
from rollyard.ledger.scoreboard import Scoreboard
from rollyard.ledger.slots import READS_AT_ONCE, Ledger, SlotResult
from rollyard.util.concurrency import prefetched

_BEHIND_SECONDS = 2


class Follower:
    def __init__(self, connection: Connection, benchmark: Object, patience: Patience) -> None:
        self._connection, self._patience = connection, patience
        self._tracker = Tracker(connection, "benchmark", benchmark, patience)
        self._heard: set[Slot] = set()
        self._read: set[Slot] = set()
        self._counted: dict[int, Result] = {}
        self._round = 0
        self._list_due = 0.0
        self.ledger: Ledger | None = None  # once there is a plan
        self.board: Scoreboard | None = None
        self.results: dict[int, Result] = {}  # by position; not those that are due for a retry
        self.active: dict[Slot, Object] = {}  # the status of each Rollout that has not ended
        self.ended = False  # and `results` is complete

    @property
    def benchmark(self) -> Object:
        return self._tracker.resource

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[Self]:
        label = f"{BENCHMARK_LABEL}={shorten(self.benchmark['metadata']['name'])}"
        children = Watch(self._connection, ROLLOUTS, {"labelSelector": label}, self._child_changed)
        async with self._tracker.watch.running(), children.running():
            yield self

    async def advance(self, seconds: float = 2) -> set[int]:
        """Waits up to `seconds` for news, and returns the positions whose result came, changed or went."""
        benchmark = await self._tracker.refresh(seconds)
        status, ended = benchmark.get("status") or {}, has_ended(benchmark)
        if self.ledger is None and "total" in status:
            store = self._connection.store
            self.ledger = await self._patience(lambda: Ledger.open(store, status["artifacts"]))
            self.board = Scoreboard(self.ledger.plan)
        changed: set[int] = set()
        if self.ledger:
            if (retry_round := benchmark["spec"].get("retryRound", 0)) != self._round:
                self._round = retry_round
                changed |= self._settle(self._counted)
            heard, self._heard = self._heard, set()
            changed |= await self._fetch(self.ledger, heard)
            if self._should_list(self.ledger, status.get("done", 0), ended):
                changed |= await self._fetch(self.ledger, await self._patience(self.ledger.started))
        self.ended = ended
        if ended:
            self.active.clear()
            changed |= self._settle(self._counted)
        return changed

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

    def _should_list(self, ledger: Ledger, done: int, ended: bool) -> bool:
        now = time.monotonic()
        behind = done > len(self.results)
        due = (ended and len(self.results) < ledger.plan.total) or (behind and now >= self._list_due)
        if due or not behind:
            self._list_due = now + _BEHIND_SECONDS
        return due

    async def _fetch(self, ledger: Ledger, slots: Iterable[Slot]) -> set[int]:
        async def read(slot: Slot) -> SlotResult | None:
            return await self._patience(lambda: ledger.read(slot))

        unread = sorted(
            slot for slot in slots if slot not in self._read and ledger.plan.parse_slot(slot.name)
        )
        positions = set()
        async with contextlib.aclosing(prefetched(read, unread, READS_AT_ONCE)) as reads:
            async for found in reads:
                if found and self.board:
                    self._read.add(found.slot)
                    self.active.pop(found.slot, None)
                    if self.board.record(found.entry):
                        position = ledger.plan.position(found.slot)
                        self._counted[position] = Result.of(found.result, ledger.store, self._patience)
                        positions.add(position)
        return self._settle(positions)

    def _settle(self, positions: Iterable[int]) -> set[int]:
        changed = set()
        for position in positions:
            result = self._counted[position]
            final = self.ended or not (self.board and self.board.is_due(position, self._round))
            if self.results.get(position) is not (result if final else None):
                changed.add(position)
                self.results.pop(position, None)
                if final:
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
