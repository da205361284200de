from pathlib import Path

import pytest

from rollyard.formats import codec
from rollyard.formats.benchmark import BenchmarkPlan, Slot

SAMPLE = Path(__file__).parent / "v1/benchmark-plan.json"


@pytest.fixture
def plan():
    return codec.decode(SAMPLE.read_bytes(), BenchmarkPlan, SAMPLE.name)


def test_a_version_1_plan_opens(plan):
    assert (plan.name, plan.created, plan.total) == ("token-e9818c", "2026-12-25T12:20:25Z", 1)
    assert plan.dataset.endswith(plan.git.commit)
    assert plan.git.commit == "8e7f4aef5afc066698f1a0c02716ca8f7ad40648"
    assert [(agent.name, agent.spec) for agent in plan.agents] == [("nop", {"preset": "nop"})]
    assert [(task.name, task.digest[:15]) for task in plan.tasks] == [("a", "sha256:ad0709a2")]


def test_slot_names_and_positions_stay_as_they_were_stored(plan):
    plan.tasks, plan.agents, plan.rollouts_per_task = plan.tasks * 4, plan.agents * 2, 3
    assert (plan.slot(20).name, plan.slot(23, 2).name) == ("t3-a0-n2", "t3-a1-n2-r2")
    assert [plan.position(plan.parse_slot(slot.name)) for slot in plan.slots(1)] == list(range(24))
    assert plan.parse_slot("t1-a1-n0-r10") == Slot(task=1, agent=1, replicate=0, round=10)
    for stranger in ("t4-a0-n0", "t0-a2-n0", "t0-a0-n3", "t00-a0-n0", "t0-a0-n0-r0", "t0-a0-n0\n", ""):
        assert plan.parse_slot(stranger) is None
