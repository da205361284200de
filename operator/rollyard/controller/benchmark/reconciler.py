"""The Benchmark's reconciler: plan, collect, cancel or fill, prune, and say where things stand.

All that it holds in memory can be rebuilt from the store and the cache, and is dropped when a run ends.
"""

from dataclasses import dataclass

from pydantic import ValidationError

from rollyard.api.base import explain
from rollyard.api.benchmark import BenchmarkSpec, BenchmarkStatus
from rollyard.api.rollout import TERMINAL_PHASES
from rollyard.controller.benchmark import planning, summary
from rollyard.controller.benchmark.children import cancel_rollouts
from rollyard.controller.benchmark.git_import import GitImport
from rollyard.controller.benchmark.plan_errors import PlanError, Waiting
from rollyard.controller.benchmark.run import BenchmarkRun
from rollyard.controller.benchmark.summary import RunState
from rollyard.controller.runtime.context import Context
from rollyard.controller.runtime.queue import loop_time
from rollyard.controller.runtime.status import reason_of, write_status
from rollyard.formats.codec import FormatError
from rollyard.kube.client import BENCHMARKS, KubeError, Object
from rollyard.ledger.slots import Ledger
from rollyard.storage import layout
from rollyard.storage.store import NotFound, StoreError
from rollyard.util.timestamps import timestamp

STATUS_SECONDS = 2.0  # between writes that leave the phase as it is
# A pass looks at every active Rollout, so passes are spaced by their number. That makes the work for each
# rollout the same at any parallelism: 1,000 active ones are looked at twice a second.
_PAUSE_PER_ACTIVE = 0.0005


@dataclass
class _Memory:
    uid: str
    folder: str
    git: GitImport
    spec: BenchmarkSpec | None = None
    generation: int = 0  # of `spec`
    run: BenchmarkRun | None = None
    next_pass: float = 0
    next_write: float = 0


class BenchmarkReconciler:
    """Takes each Benchmark one pass further."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._memories: dict[tuple[str, str], _Memory] = {}

    async def reconcile(self, namespace: str, name: str) -> float | None:
        """Returns the seconds after which to look again even if nothing changes."""
        item = self._context.cache.get(BENCHMARKS, namespace, name)
        if item is None or item["metadata"].get("deletionTimestamp"):
            self._memories.pop((namespace, name), None)  # the garbage collector takes what it owns
            return None
        memory = self._memory(item)
        if _is_over(item):
            del self._memories[namespace, name]
            await self._rest(item, memory)
            return None
        if (early := memory.next_pass - loop_time()) > 0:
            return early
        try:
            state, delay = await self._advance(item, memory)
        except Waiting as waiting:
            state, delay = RunState("Pending", waiting.reason, str(waiting)), waiting.seconds
        except PlanError as error:
            state, delay = RunState("Failed", error.reason, str(error)), None
        except (StoreError, KubeError) as error:
            await self._publish(item, memory, _delayed(item, error))
            raise
        delays = [delay, await self._publish(item, memory, state)]
        return min((delay for delay in delays if delay is not None), default=None)

    def _memory(self, item: Object) -> _Memory:
        namespace, name, uid = (item["metadata"][key] for key in ("namespace", "name", "uid"))
        memory = self._memories.get((namespace, name))
        if memory is None or memory.uid != uid:
            folder = layout.benchmark_folder(self._context.tenants[namespace].store.url, namespace, name, uid)
            memory = self._memories[namespace, name] = _Memory(uid, folder, GitImport(self._context))
        return memory

    async def _advance(self, item: Object, memory: _Memory) -> tuple[RunState, float | None]:
        spec = _spec(item, memory)
        # An uninstall spares one that is at rest, such as the template of a nightly run.
        at_rest = (
            item["status"].get("phase") == "Suspended" and spec.suspend and not item["status"].get("active")
        )
        cancel = bool(spec.cancel or (self._context.uninstalling and not at_rest))
        if cancel:
            await cancel_rollouts(self._context, item)
        if memory.run is None:
            if "total" not in item["status"] and (idle := await self._idle(item, memory, spec, cancel)):
                return idle, None
            memory.run = await BenchmarkRun.restore(
                self._context, await self._ledger(item, memory, spec), spec
            )
            await memory.git.clear(item)
        run = memory.run
        if (spec.retry_round or 0) > run.schedule.round:
            run.schedule.begin_round(spec.retry_round or 0, spec.redraw_round)
            run.refusal = None
        memory.next_pass = loop_time() + len(run.schedule.active) * _PAUSE_PER_ACTIVE
        await run.collect()
        await run.prune()
        if not (cancel or spec.suspend or run.refusal):
            await run.fill(spec.parallelism)
        state = summary.judge(run.schedule, spec, cancel=cancel, refusal=run.refusal)
        if run.stuck:
            state = RunState(state.phase, "ResultUnreadable", next(iter(run.stuck.values())), stalled=True)
        elif run.surplus and state.phase in TERMINAL_PHASES:
            state = RunState("Running", "Running", "pruning finished Rollouts")
        return state, run.wait

    async def _idle(
        self, item: Object, memory: _Memory, spec: BenchmarkSpec, cancel: bool
    ) -> RunState | None:
        """The state of a Benchmark that is cancelled or suspended before it has a plan."""
        if not (cancel or spec.suspend):
            return None
        if await self._context.stores[item["metadata"]["namespace"]].exists(planning.plan_uri(memory.folder)):
            return None
        if cancel:
            return RunState("Cancelled", "Cancelled", "cancelled before it started")
        return RunState("Suspended", "Suspended", "suspended before it started")

    async def _ledger(self, item: Object, memory: _Memory, spec: BenchmarkSpec) -> Ledger:
        store = self._context.stores[item["metadata"]["namespace"]]
        try:
            if not await store.exists(planning.plan_uri(memory.folder)):
                if "total" in item["status"]:
                    raise NotFound(f"{planning.plan_uri(memory.folder)} is gone")
                await planning.write_plan(self._context, item, spec, memory.folder, memory.git)
            return await Ledger.open(store, memory.folder)
        except (NotFound, FormatError) as error:
            raise Waiting("PlanUnreadable", f"{error}; restore it, or apply under a new name", 30) from error

    async def _publish(self, item: Object, memory: _Memory, state: RunState) -> float | None:
        """Writes the status, or returns the seconds until it may."""
        old, now = item["status"], loop_time()
        current = (old.get("phase"), old["observedGeneration"]) == (
            state.phase,
            item["metadata"]["generation"],
        )
        if current and now < memory.next_write:
            return memory.next_write - now
        status = summary.figures(memory.run.schedule) if memory.run else BenchmarkStatus.model_validate(old)
        same_round = old.get("retryRound", 0) == item["spec"].get("retryRound", 0)
        ended = (same_round and old.get("completionTime")) or timestamp(self._context.now())
        changes = {
            "phase": state.phase,
            "message": state.message,
            "artifacts": memory.folder,
            "retry_round": item["spec"].get("retryRound"),
            "min_scored": item["spec"].get("minScored"),
            "completion_time": ended if state.phase in TERMINAL_PHASES else None,
        }
        status = status.model_copy(update=changes)
        written = await write_status(
            self._context, BENCHMARKS, item, status, state.reason, stalled=state.stalled
        )
        if written is not item:
            memory.next_write = now + STATUS_SECONDS
        if (old.get("phase"), reason_of(item)) != (state.phase, state.reason):
            warning = state.phase == "Failed" or state.reason == "Halted" or state.stalled
            self._context.events.post("Benchmark", item, state.reason, state.message, warning=warning)
        return None

    async def _rest(self, item: Object, memory: _Memory) -> None:
        """Acknowledges a change to the spec of a Benchmark that has ended."""
        await memory.git.clear(item)
        if item["status"]["observedGeneration"] != item["metadata"]["generation"]:
            status = BenchmarkStatus.model_validate(item["status"])
            await write_status(self._context, BENCHMARKS, item, status, reason_of(item) or str(status.phase))


def _is_over(item: Object) -> bool:
    """Whether it has ended, and neither a new round nor a new gate asks for another look."""
    spec, status = item["spec"], item["status"]
    if status.get("phase") not in TERMINAL_PHASES:
        return False
    if (
        status["phase"] != "Cancelled"
        and "total" in status
        and spec.get("minScored") != status.get("minScored")
    ):
        return False
    return bool(spec.get("retryRound", 0) <= status.get("retryRound", 0))


def _spec(item: Object, memory: _Memory) -> BenchmarkSpec:
    """The spec, parsed once a generation, since it may list thousands of names."""
    if memory.spec is None or memory.generation != item["metadata"]["generation"]:
        try:
            memory.spec = BenchmarkSpec.model_validate(item["spec"])
        except ValidationError as error:
            raise PlanError("InvalidSpec", explain(error)) from error
        memory.generation = item["metadata"]["generation"]
    return memory.spec


def _delayed(item: Object, error: StoreError | KubeError) -> RunState:
    phase = "Running" if "total" in item["status"] else "Pending"
    if item["spec"].get("suspend") and item["status"].get("phase") == "Suspended":
        phase = "Suspended"
    if isinstance(error, StoreError):
        return RunState(phase, "WaitingForStore", f"waiting for the store: {error}")
    return RunState(phase, "WaitingForAPI", f"waiting for the API server: {error}")
