import pytest

from rollyard.client.retries import plan_retry
from rollyard.formats.benchmark import Slot
from rollyard.ledger.entries import LedgerEntry
from rollyard.ledger.scoreboard import Scoreboard
from rollyard.util.errors import RollyardError
from tests.unit.reports.runs import StoredRun

NEW = "http://moved:8000/v1"


@pytest.fixture
def plan(tmp_path):
    def plan(outcomes, *, phase="Succeeded", total=None, servers=("old", None), redraw=False, urls=None):
        run = StoredRun(tmp_path, [f"t{n}" for n in range(len(outcomes))], "abc"[: len(servers)])
        board = Scoreboard(run.plan)
        for agent, server in zip(run.plan.agents, servers, strict=True):
            agent.spec |= {"model": {"baseURL": server}} if server else {}
        for task, outcome in enumerate(outcomes):
            result = run.result((task, 0, 0), 1 if outcome == "Completed" else None, outcome)
            board.record(LedgerEntry.of(run.plan, Slot(task, 0, 0), result))
        status = {
            "phase": phase,
            "observedGeneration": 1,
            "done": len(outcomes),
            "total": total or len(outcomes),
        }
        benchmark = {"metadata": {"name": "b", "generation": 1}, "spec": {"retryRound": 2}, "status": status}
        return plan_retry(benchmark, board, redraw=redraw, base_urls=urls or {})

    return plan


def test_only_lost_slots_are_retried_unless_a_redraw_is_asked_for(plan):
    outcomes = ["Completed", "Disrupted", "GraderTimeout", "GraderTimeout"]
    retry, redraw = plan(outcomes), plan(outcomes, redraw=True)
    assert (retry.lost, retry.left_alone) == ({"Disrupted": 1}, {"GraderTimeout": 2})
    assert (redraw.redrawn, redraw.left_alone) == ({"GraderTimeout": 2}, {})
    assert (retry.changes, redraw.changes) == ({"retryRound": 3}, {"retryRound": 3, "redrawRound": 3})


def test_with_nothing_lost_only_a_run_that_stopped_short_is_changed(plan):
    assert plan(["GraderFailed"], phase="Failed").changes == {}
    assert plan(["GraderFailed"], phase="Failed", total=9).changes == {"retryRound": 3}


def test_a_running_benchmark_follows_its_server_and_takes_up_what_is_yet_to_be_lost(plan):
    changes = plan(["Completed"], phase="Running", urls={"*": NEW}).changes
    assert changes == {"endpoints": {"a": {"baseURL": NEW}}, "retryRound": 3}


@pytest.mark.parametrize(
    ("servers", "urls", "moved"),
    [
        (("x", "x", None), {"*": NEW}, "ab"),
        (("x", "y"), {"b": NEW}, "b"),
        (("x", "y"), {"a": NEW, "*": NEW}, "ab"),
    ],
)
def test_a_bare_url_is_for_the_agents_that_share_the_one_server(plan, servers, urls, moved):
    assert sorted(plan(["Disrupted"], servers=servers, urls=urls).changes["endpoints"]) == list(moved)


@pytest.mark.parametrize(
    ("servers", "urls", "message"),
    [
        (("x", "y"), {"*": NEW}, "write AGENT=URL, for each of a, b"),
        (("x", None), {"b": NEW}, "no agent 'b' with a model: try a"),
        ((None,), {"*": NEW}, "none takes a base URL"),
        (("x",), {"*": "moved:8000"}, "'moved:8000' is not valid"),
    ],
)
def test_a_url_that_fits_no_one_agent_is_refused(plan, servers, urls, message):
    with pytest.raises(RollyardError, match=message):
        plan(["Disrupted"], servers=servers, urls=urls)
