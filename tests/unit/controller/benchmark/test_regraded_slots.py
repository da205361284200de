from types import SimpleNamespace

from rollyard.controller.benchmark.regrade import with_source
from rollyard.storage.store import Store
from tests.unit.reports.runs import StoredRun


async def test_a_task_that_ran_twice_is_regraded_twice(tmp_path):
    source = StoredRun(tmp_path / "benchmarks/ns/old", ["a", "b", "a"])
    spec = SimpleNamespace(regrade=SimpleNamespace(source=source.uri), select=None)
    tenant = SimpleNamespace(name="ns", store=SimpleNamespace(url=f"file://{tmp_path}"))
    plan = await with_source(StoredRun(tmp_path / "new", ["a", "b"]).plan, spec, Store(), tenant)
    assert [task.name for task in plan.tasks] == ["a", "a", "b"]
    assert plan.regraded_slots == ["t0-a0-n0", "t2-a0-n0", "t1-a0-n0"]
