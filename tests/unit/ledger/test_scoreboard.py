import itertools

import pytest

from rollyard.formats.benchmark import Slot
from rollyard.formats.outcomes import Doubt
from rollyard.ledger.entries import LedgerEntry, is_lost, is_pass
from rollyard.ledger.scoreboard import Scoreboard
from tests.unit.reports.runs import StoredRun

DOUBT = Doubt(reason="FailsOnlyThisRequest", message="only this request fails")


@pytest.fixture
def run(tmp_path):
    return StoredRun(tmp_path, "x")


def board_of(run, rounds):
    board = Scoreboard(run.plan)
    for number, (reward, outcome) in rounds:
        slot = Slot(0, 0, 0, number)
        board.record(LedgerEntry.of(run.plan, slot, run.result(slot, reward, outcome)))
    return board


@pytest.mark.parametrize("score", [1, 7, sum([0.1] * 10), sum([1 / 7] * 7), sum([0.001] * 1000)])
def test_full_marks_pass_whatever_adding_them_lost(score):
    assert is_pass(score)


@pytest.mark.parametrize("score", [None, 0, -1, 0.95, 0.9999, 0.9999999])
def test_anything_less_does_not(score):
    assert not is_pass(score)


@pytest.mark.parametrize(
    ("outcome", "fields", "lost"),
    [
        *((name, {}, True) for name in ("Disrupted", "StartFailed", "StorageFailed", "Cancelled")),
        ("ModelUnavailable", {"agent_outcome": "AgentFailed"}, True),
        ("SetupFailed", {}, True),
        ("SetupFailed", {"agent_outcome": "Completed"}, False),
        *((name, {}, False) for name in ("GraderFailed", "GraderTimeout", "NoRewardKey", "SandboxLost")),
        ("ModelUnavailable", {"doubt": DOUBT}, False),
        ("OfALaterRelease", {"cause": "weather"}, False),
    ],
)
def test_only_what_the_agent_cannot_have_caused_is_lost(run, outcome, fields, lost):
    assert is_lost(run.result((0, 0, 0), None, outcome, **fields)) is lost


@pytest.mark.parametrize(
    ("endings", "counts"),
    [
        ([(None, "Disrupted"), (None, "ModelUnavailable")], 1),
        ([(None, "Disrupted"), (0, "Completed")], 1),
        ([(None, "GraderFailed"), (1, "Completed")], 0),
        ([(None, "Disrupted"), (None, "GraderTimeout"), (None, "Disrupted"), (1, "Completed")], 1),
    ],
)
def test_the_first_round_that_was_not_lost_counts_in_whatever_order_they_are_read(run, endings, counts):
    for rounds in itertools.permutations(enumerate(endings)):
        board = board_of(run, rounds * 2)
        assert (board.counted[0].slot.round, board.outcomes) == (counts, {endings[counts][1]: 1})


@pytest.mark.parametrize(
    ("endings", "retried", "redrawn"),
    [
        ([], True, True),
        ([(0, "Completed")], False, False),
        ([(None, "Disrupted")], True, True),
        ([(None, "GraderFailed")], False, True),
        ([(None, "GraderFailed"), (None, "Disrupted")], False, True),
        ([(None, "GraderFailed"), (0, "Completed")], False, False),
    ],
)
def test_a_retry_runs_lost_slots_and_a_redraw_any_that_never_got_a_score(run, endings, retried, redrawn):
    board = board_of(run, enumerate(endings))
    assert (board.is_due(0, 5), board.is_due(0, 5, redraw=True)) == (retried, redrawn)
    assert board.is_due(0, len(endings) - 1, redraw=True) is (not endings)
