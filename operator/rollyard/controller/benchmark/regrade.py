"""Matches a regrade's slots with the results of the Benchmark whose work it grades again."""

from msgspec.structs import replace

from rollyard.api.benchmark import BenchmarkSpec
from rollyard.api.settings import Tenant
from rollyard.controller.benchmark.plan_errors import PlanError
from rollyard.controller.runtime.policy import check_results
from rollyard.formats.benchmark import BenchmarkPlan, BrokenTask
from rollyard.ledger.slots import Ledger
from rollyard.storage.store import Store, StoreError
from rollyard.util.errors import RollyardError


async def with_source(
    plan: BenchmarkPlan, spec: BenchmarkSpec, store: Store, tenant: Tenant
) -> BenchmarkPlan:
    """The plan, with each slot's source and only the source's tasks, if it is a regrade. Raises PlanError."""
    if not (uri := spec.regrade and spec.regrade.source):
        return plan
    try:
        check_results(uri, tenant)
        ledger = await Ledger.open(store, uri)
    except StoreError:
        raise
    except RollyardError as error:
        raise PlanError("InvalidSpec", f"regrade.source: {error}") from error
    source = ledger.plan
    shapes = [([agent.name for agent in each.agents], each.rollouts_per_task) for each in (plan, source)]
    if shapes[0] != shapes[1]:
        agents, count = shapes[1]
        raise PlanError(
            "InvalidSpec",
            f"a regrade must list its source's agents in order ({', '.join(agents)}) and its rolloutsPerTask "
            f"({count}): `rollyard regrade` writes them",
        )
    places: dict[str, list[int]] = {}  # a batch may hold a task more than once
    for place, task in enumerate(source.tasks):
        places.setdefault(task.name, []).append(place)
    chosen = {place: task for task in plan.tasks for place in places.get(task.name, ())}
    origins, tasks = list(chosen), list(chosen.values())
    broken = [task for task in plan.broken if task.name in places]
    if not tasks:
        why = (
            f"{broken[0].name}: {broken[0].reason}" if broken else f"it has, for one, {source.tasks[0].name}"
        )
        raise PlanError(
            "NoRunnableTask", f"none of {source.name}'s tasks is among those that can run ({why})"
        )
    if not spec.select:
        given = {task.name for task in plan.tasks} | {task.name for task in broken}
        broken += [
            BrokenTask(name=name, reason="it is not among the new tasks")
            for name in places
            if name not in given
        ]
    plan = replace(plan, agents=source.agents, tasks=tasks, broken=broken)
    counted = {source.position(each.counted.slot): each.counted.slot async for each in ledger.histories()}
    earlier = (slot._replace(task=origins[slot.task]) for slot in plan.slots())
    names = [counted.get(source.position(slot), slot).name for slot in earlier]
    return replace(plan, regrade_of=ledger.uri, regraded_slots=names)
