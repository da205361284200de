"""A planned Benchmark at work: its `Schedule`, kept in step with the cluster and the store.

A slot is counted as active before its Rollout is created, and stops counting only once that Rollout has
ended or is proved gone. So neither a slow watch nor a lost reply can make it exceed `parallelism`.
"""

from collections import OrderedDict
from itertools import islice
from typing import Self

from rollyard.api.benchmark import BenchmarkSpec, rollout_name
from rollyard.controller.benchmark.children import build_rollout, has_ended, owned, slot_name
from rollyard.controller.benchmark.schedule import Schedule
from rollyard.controller.runtime.context import Context
from rollyard.controller.runtime.queue import loop_time
from rollyard.formats.benchmark import Slot
from rollyard.kube.client import PODS, ROLLOUTS, KubeError, Object
from rollyard.ledger.entries import LedgerEntry
from rollyard.ledger.slots import Ledger
from rollyard.util.concurrency import for_each

_MIN_BATCH = 100
_LOOK_AGAIN_SECONDS = 2.0
_STUCK_SECONDS = 15.0


class BenchmarkRun:
    """Creates, collects and prunes one Benchmark's Rollouts."""

    def __init__(self, context: Context, ledger: Ledger, spec: BenchmarkSpec) -> None:
        self.context = context
        self.ledger = ledger
        self.plan = ledger.plan
        self.schedule = Schedule(self.plan, spec.halt_after, spec.retry_round or 0)
        self.refusal: str | None = None  # why the API server will never accept this run's Rollouts
        self.stuck: dict[Slot, str] = {}  # active slots that need a person, and why
        self._template = spec.template
        self._finished: OrderedDict[str, None] = OrderedDict()  # Rollouts with a counted result, oldest first
        self._look_again: dict[Slot, float] = {}

    @classmethod
    async def restore(cls, context: Context, ledger: Ledger, spec: BenchmarkSpec) -> Self:
        """Reads every result once. Whatever else was started is active until `collect` learns better."""
        run, plan = cls(context, ledger, spec), ledger.plan
        found = owned(context, ROLLOUTS, plan.namespace, plan.name, plan.uid)
        children = {slot: child for child in found if (slot := plan.parse_slot(slot_name(child)))}
        started = sorted({*children, *await ledger.started()})
        results: list[tuple[str, Slot, LedgerEntry]] = []

        async def read(slot: Slot) -> None:
            if found := await ledger.read(slot):
                results.append((found.result.completion_time, slot, found.entry))

        await for_each(read, (slot for slot in started if slot not in children or has_ended(children[slot])))
        for _, slot, entry in sorted(results):
            run.schedule.record(entry)
            if slot in children:
                run._finished[children[slot]["metadata"]["name"]] = None
        ended = {slot for _, slot, _ in results}
        for slot in {plan.position(slot): slot for slot in started}.values():  # each one's highest round
            if slot not in ended:
                run.schedule.adopt(slot)
        run.schedule.begin_round(run.schedule.round, spec.redraw_round)
        return run

    async def collect(self) -> None:
        """Counts the results of the Rollouts that have ended or gone."""
        now = loop_time()
        self._look_again = {slot: when for slot, when in self._look_again.items() if when > now}
        settled = [
            slot
            for slot in self.schedule.active.values()
            if ((child := self._child(slot)) is None or has_ended(child)) and slot not in self._look_again
        ]
        await for_each(self._settle, settled)

    async def fill(self, parallelism: int) -> None:
        await for_each(self._start, islice(iter(lambda: self.schedule.take(parallelism), None), self._batch))

    async def prune(self) -> None:
        async def delete(name: str) -> None:
            if child := self.context.cache.get(ROLLOUTS, self.plan.namespace, name):
                await self.context.delete(ROLLOUTS, child)
            del self._finished[name]

        await for_each(delete, list(islice(self._finished, min(self.surplus, self._batch))))

    @property
    def surplus(self) -> int:
        """How many finished Rollouts are still to be pruned."""
        return max(len(self._finished) - self.context.settings.keep_finished, 0)

    @property
    def wait(self) -> float | None:
        """When to come back for what no event may announce."""
        return _LOOK_AGAIN_SECONDS if self._look_again or self.surplus else None

    @property
    def _batch(self) -> int:
        """How many Rollouts one pass creates or prunes, so that a suspend or a cancel is soon seen."""
        return max(_MIN_BATCH, len(self.schedule.active) // 5)

    async def _start(self, slot: Slot) -> None:
        body = build_rollout(self.plan, self._template, slot)
        try:
            await self.context.create(ROLLOUTS, self.plan.namespace, body)
        except KubeError as error:
            if error.status == 409 or not 400 <= error.status < 500:
                self._look_again[slot] = loop_time() + _LOOK_AGAIN_SECONDS  # it may exist
            else:
                self.schedule.release(slot)
            if error.status == 422:
                self.refusal = str(error)
            raise

    async def _settle(self, slot: Slot) -> None:
        child = self._child(slot)
        if child is None and await self._lingers(slot):
            self._look_again[slot] = loop_time() + _LOOK_AGAIN_SECONDS
            return
        self.stuck.pop(slot, None)
        if found := await self.ledger.read(slot):
            self.schedule.record(found.entry)
            if child:
                self._finished[self._name(slot)] = None
        elif child:
            uri = self.ledger.artifacts(slot).result
            self.stuck[slot] = f"{uri} is missing: delete Rollout {self._name(slot)} to run it again"
            self._look_again[slot] = loop_time() + _STUCK_SECONDS
            return
        self.schedule.release(slot)

    async def _lingers(self, slot: Slot) -> bool:
        """Whether a Rollout that the cache lacks exists after all, or has a pod still to give a result."""
        namespace, name = self.plan.namespace, self._name(slot)
        if await self.context.refresh(ROLLOUTS, namespace, name):
            return True
        return bool(self.context.cache.owned(PODS, namespace, ("Rollout", name)))

    def _name(self, slot: Slot) -> str:
        return rollout_name(self.plan.name, self.plan.uid, slot)

    def _child(self, slot: Slot) -> Object | None:
        return self.context.cache.get(ROLLOUTS, self.plan.namespace, self._name(slot))
