"""The real OpenCode at the end of its context, where its exit code misleads. The model is scripted."""

import pytest

from tests.cluster.real_agents import DONE, SOLVE, Session, delegate

CUT_SHORT = {"text": "I was about to", "length": True}
FLOOD = {"shell": "echo solved > answer; seq 100000 101500"}  # about 3,500 tokens
WINDOW = 7000  # OpenCode's first prompt is about 5,000


def recovering(delay):
    return {
        "steps": [SOLVE, {"fault": {"kind": "overflow"}, "delay": delay}, DONE],
        "auxiliary": [{"text": "A summary: the answer is written."}],
        "advance": "calls",
    }


@pytest.fixture(scope="module")
def sessions(cluster):
    overflowing = {"steps": [FLOOD, DONE], "context_window": WINDOW}
    earlier = {
        "steps": [SOLVE | {"length": True}, delegate("HELP-WITH-THIS"), DONE],
        "subagents": {"HELP-WITH-THIS": [CUT_SHORT]},
    }
    return {
        "length": Session(cluster, "length", {"steps": [SOLVE, CUT_SHORT]}),
        "LengthStop": Session(cluster, "no-fit", overflowing, capture={"mode": "Tokens"}),
        "PassThrough": Session(
            cluster, "never-fits", {"steps": [SOLVE], "faults": [{"kind": "overflow", "after": 1}]}
        ),
        "earlier": Session(cluster, "earlier", earlier),
        "at once": Session(cluster, "recovering", recovering(0)),
        # By then the proxy has begun its reply with keep-alives, so the error arrives inside the stream.
        "late": Session(cluster, "recovering-late", recovering(17)),
    }


def test_a_last_reply_that_stops_on_length_is_context_limited_although_it_exits_0(sessions):
    rollout = sessions["length"].rollout
    status = rollout.wait("ContextLimited")
    assert (status["contextLimited"], status["reward"], rollout.result()["agentExitCode"]) == (True, 1, 0)


@pytest.mark.parametrize("on_overflow", ["LengthStop", "PassThrough"])
def test_a_request_that_does_not_fit_is_context_limited_and_graded(sessions, on_overflow):
    session = sessions[on_overflow]
    status = session.rollout.wait("ContextLimited")
    assert (status["contextLimited"], status["reward"]) == (True, 1)
    assert [request["status"] for request in session.requests()[:2]] == [200, 400]


def test_under_length_stop_it_does_not_compact_and_its_sample_is_kept(sessions):
    session = sessions["LengthStop"]
    session.rollout.wait("ContextLimited")
    assert len(session.requests()) == 2
    assert [sample["is_last"] for sample in session.samples()] == [True]


def test_an_earlier_or_a_sub_agents_length_stop_does_not_taint_a_finished_session(sessions):
    session = sessions["earlier"]
    status = session.rollout.wait("Completed")
    assert (status["contextLimited"], status["reward"]) == (False, 1)
    assert [(request["lane"], request["reply"]["finish"]) for request in session.requests()] == [
        ("main", "length"),
        ("main", "tool_calls"),
        ("HELP-WITH-THIS", "length"),
        ("main", "stop"),
    ]


@pytest.mark.parametrize("when", ["at once", "late"])
def test_recovering_from_an_overflow_by_compaction_is_completed(sessions, when):
    session = sessions[when]
    status = session.rollout.wait("Completed")
    assert (status["contextLimited"], status["reward"]) == (False, 1)
    assert [request["lane"] for request in session.requests()] == ["main", "main", "auxiliary", "main"]
