"""A slot whose Rollout went away after an attempt was committed, and before result.json was written."""

import pytest

from rollyard.api import names
from rollyard.controller.rollout.planning import Planner
from rollyard.controller.rollout.reconciler import RolloutReconciler
from rollyard.formats import codec
from rollyard.formats.outcomes import Failure, Outcome
from rollyard.formats.report import AgentRun, Grading, Report
from rollyard.kube.client import ROLLOUTS
from rollyard.storage import layout

pytestmark = pytest.mark.looptime(idle_timeout=None)

GRADED = Report(agent=AgentRun(exit_code=0), grading=Grading(reward=1))
DISRUPTED = Report(author="operator", failure=Failure(outcome=Outcome.DISRUPTED, message="drained"))


@pytest.mark.parametrize(
    ("report", "expected"), [(GRADED, ("Succeeded", 1, 1)), (DISRUPTED, ("Pending", 2, None))]
)
async def test_a_committed_attempt_is_not_run_again(world, monkeypatch, report, expected):
    await world.apply(tasks=1)
    (child,) = world.rollouts
    folder = layout.slot_folder(world.folder, child["metadata"]["annotations"][names.SLOT_ANNOTATION])
    await world.store.put(layout.Artifacts(folder).report(1), codec.encode(report))

    async def write_status(method, path, patch, content_type):
        return world.api.save(ROLLOUTS, child | {"status": patch[1]["value"]})

    async def plan(*_):
        raise AssertionError("a pod was planned")

    monkeypatch.setattr(world.api, "request", write_status)
    monkeypatch.setattr(Planner, "pod", plan)
    await RolloutReconciler(world.context).reconcile("ns", child["metadata"]["name"])
    status = world.rollouts[0]["status"]
    assert (status["phase"], status["attempt"], status.get("reward")) == expected
