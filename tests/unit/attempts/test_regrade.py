import pytest
from msgspec.structs import replace

from rollyard.attempts.regrade import keeping_work, regrading, without_tests
from rollyard.formats.capture import Usage
from rollyard.formats.plan import PhaseKind
from rollyard.formats.report import Grading, PhaseResult, Report
from rollyard.formats.result import Provenance, Result
from rollyard.formats.task import Collect
from rollyard.formats.workspace import Workspace
from tests.unit.sidecar.pod import Pod

GRADED = PhaseResult(kind="grade", container="sandbox", grading=Grading(reward=0))


@pytest.fixture
async def plans(tmp_path):
    return {name: await Pod(tmp_path).plan("true", isolation=name) for name in ("Shared", "Separate")}


def source(outcome="Completed", cause="agent", reward=0):
    names = dict.fromkeys(("namespace", "name", "uid", "agent", "task", "phase", "completion_time"), "x")
    ending = {"outcome": outcome, "cause": cause, "reward": reward, "message": "so"}
    return Result(**names, **ending, usage=Usage(), artifacts="s3://b/r", attempt=2, provenance=Provenance())


def report(**workspace):
    return Report(phases=[PhaseResult(kind="keep", container="sandbox", workspace=Workspace(**workspace))])


@pytest.mark.parametrize("isolation", ["Shared", "Separate"])
def test_the_work_is_kept_before_the_tests_arrive_and_restored_in_the_agents_place(plans, isolation):
    kinds = [phase.kind for phase in keeping_work(plans[isolation]).phases]
    order = [PhaseKind.BASELINE, PhaseKind.AGENT, PhaseKind.KEEP, PhaseKind.SAVE, PhaseKind.GRADE]
    assert [kind for kind in kinds if kind in order] == order
    again = regrading(plans[isolation], source())
    kinds = [phase.kind for phase in again.phases]
    assert {PhaseKind.AGENT, PhaseKind.INSTALL}.isdisjoint(kinds)
    assert kinds.index(PhaseKind.RESTORE) < kinds.index(PhaseKind.SCREEN)
    assert (again.regrade.artifacts, again.regrade.attempt) == ("s3://b/r", 2)


@pytest.mark.parametrize(
    ("earlier", "facts", "outcome", "words"),
    [
        (None, None, "NotRegradable", "no result"),
        (source(), Report(phases=[GRADED]), "NotRegradable", "--keep-workspace"),
        (source("ModelUnavailable", "model", None), Report(), "NotRegradable", "ModelUnavailable"),
        (source("SandboxLost", "unknown", None), Report(), "NotRegradable", "SandboxLost"),
        (source("SandboxLost", "agent", None), Report(), "SandboxLost", "as before"),
        (source(), report(problem="too large"), "NotRegradable", "too large"),
        (source(), report(processes=["nginx"]), "NotRegradable", "nginx"),
        (source(reward=1), report(processes=["nginx"]), "NotRegradable", "nginx"),
    ],
)
def test_what_ends_a_regrade_without_its_tests(plans, earlier, facts, outcome, words):
    failure = without_tests(plans["Shared"], earlier, facts)
    assert failure.outcome == outcome
    assert words in failure.message


def test_processes_do_not_matter_to_a_separate_grader_unless_a_hook_meets_them(plans):
    plan, facts = plans["Separate"], report(processes=["nginx"])
    assert without_tests(plan, source(), facts) is None
    hooked = replace(plan, task=replace(plan.task, collect=[Collect(command="dump", timeout_seconds=1)]))
    assert without_tests(hooked, source(), facts).outcome == "NotRegradable"
