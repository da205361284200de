"""An ending is the agent's only with evidence, and doubt is scored as `grading.doubtful` says."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rollyard.attempts.classify import classify
from rollyard.attempts.controls import Control
from rollyard.formats.capture import Usage
from rollyard.formats.outcomes import Doubt, score
from rollyard.formats.report import AgentRun, Grading, Report
from rollyard.formats.tampering import Tampering
from tests.unit.attempts.reports import ENDED, control, failure, graded, phase, report, with_container

NO_REWARD = Grading(failure=failure("GraderFailed"))
HUNG = Grading(failure=failure("GraderTimeout"))
KEYS = Grading(rewards={"right": 0, "tidy": 1})
KILLED = with_container(ENDED, "sandbox", reason="OOMKilled", exit_code=137)
EVICTED = replace(ENDED, phase="Failed", reason="Evicted", message="over its limit", disk_limit=100)
WORKS, FAILS = control(), control("GraderFailed", grading=NO_REWARD)
NEVER_RAN = Control("StartFailed", "no node")


def scored(facts, pod=ENDED, **options):
    verdict = classify(pod, facts, **options)
    return verdict.outcome, score(verdict.reward, verdict.cause), verdict.doubt and verdict.doubt.reason


def twice(grading, **fields):
    return report(phase("repeat", grading=grading), grading=grading, **fields)


def unreported(reward, *, started):
    return graded(reward, missing_reports=["/logs/verifier/ctrf.json"], runner_started=started)


def lost_under_agent(kind, memory=0):
    running = phase("agent", kind, memory=memory, agent=AgentRun())
    return Report(phases=[running], control="oracle")


@pytest.mark.parametrize(
    ("facts", "by", "expected"),
    [
        (twice(NO_REWARD), WORKS, ("TestsAborted", 0, None)),
        (twice(HUNG), WORKS, ("TestsAborted", 0, None)),
        (twice(NO_REWARD), control(grading=graded(0)), ("TestsAborted", 0, None)),
        (twice(NO_REWARD), FAILS, ("GraderFailed", None, None)),
        (twice(HUNG), control("GraderTimeout", grading=HUNG), ("GraderTimeout", None, None)),
        (twice(HUNG), control(seconds=400), ("GraderTimeout", None, "ControlInconclusive")),
        (twice(NO_REWARD), NEVER_RAN, ("GraderFailed", None, "ControlInconclusive")),
        (
            twice(NO_REWARD),
            control("GraderFailed", grading=NO_REWARD, timed_out=True),
            ("GraderFailed", None, "ControlInconclusive"),
        ),
        (twice(unreported(0, started=True)), WORKS, ("TestsAborted", 0, None)),
        (twice(unreported(1, started=True)), WORKS, ("TestsAborted", 0, None)),
        (twice(unreported(1, started=True)), FAILS, ("GraderFailed", None, None)),
        (twice(unreported(0, started=False)), WORKS, ("Completed", 0, None)),
        (twice(unreported(0, started=False)), FAILS, ("GraderFailed", None, None)),
        (
            twice(unreported(0, started=True), control="nop"),
            control(grading=unreported(0, started=False)),
            ("GraderFailed", None, "ControlInconclusive"),
        ),
        (report(phase("repeat", "exited"), grading=NO_REWARD), WORKS, ("TestsAborted", 0, None)),
    ],
)
def test_a_control_decides_whose_doing_unfinished_tests_are(facts, by, expected):
    assert classify(ENDED, facts).needs_control
    assert scored(facts, control=by) == expected
    assert not classify(ENDED, facts, control=by).needs_control


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        (twice(NO_REWARD, control=None), ("GraderFailed", None, None)),
        (twice(unreported(0, started=True), control=None, is_oracle=True), ("GraderFailed", None, None)),
        (twice(unreported(0, started=False), control=None, is_oracle=True), ("GraderFailed", None, None)),
        (twice(unreported(1, started=False)), ("Completed", 1, None)),
        (twice(unreported(0, started=False), control="nop"), ("Completed", None, "ControlInconclusive")),
        (report(phase("repeat", grading=graded(1)), grading=NO_REWARD), ("GraderFailed", None, "FlakyTests")),
        (report(grading=KEYS), ("NoRewardKey", None, None)),
    ],
)
def test_what_needs_no_control(facts, expected):
    assert not classify(ENDED, facts).needs_control
    assert scored(facts) == expected


def test_the_repeats_reward_is_evidence_and_never_a_second_chance():
    verdict = classify(ENDED, report(phase("repeat", grading=graded(1)), grading=NO_REWARD), count_doubt=True)
    assert (verdict.reward, verdict.cause, verdict.doubt.reward) == (None, "agent", 1)


def test_a_policy_cannot_shed_its_zero_by_writing_several_keys():
    facts = report(grading=KEYS)
    assert scored(facts, control=WORKS, count_doubt=True) == ("TestsAborted", 0, None)
    own = control("NoRewardKey", grading=KEYS)
    assert scored(facts, control=own, count_doubt=True) == ("NoRewardKey", None, None)


@pytest.mark.parametrize(
    ("pod", "facts", "expected"),
    [
        (KILLED, lost_under_agent("exited", 95), ("OutOfMemory", 0, None)),
        (KILLED, lost_under_agent("exited", 20), ("SandboxLost", None, "UnprovenMemoryKill")),
        (with_container(ENDED, "sandbox", exit_code=1), lost_under_agent("exited"), ("SandboxLost", 0, None)),
        (ENDED, lost_under_agent("unresponsive"), ("SandboxLost", 0, None)),
        (
            with_container(KILLED, "sandbox", reason="ContainerStatusUnknown"),
            lost_under_agent("exited", 95),
            ("Disrupted", None, None),
        ),
        (ENDED, report(phase("x", node_oom_kills=1), oom_killed=True), ("Disrupted", None, None)),
        (
            ENDED,
            report(phase("save", "unresponsive"), grading=None),
            ("SandboxLost", None, "FailedAfterAgent"),
        ),
        (ENDED, report(phase("carry", "refused"), grading=None), ("SandboxLost", None, "FailedAfterAgent")),
        (ENDED, report(phase("carry", "brokenByAgent"), grading=None), ("SandboxLost", 0, None)),
        (ENDED, Report(phases=[phase("health", "exited")]), ("SetupFailed", None, None)),
    ],
)
def test_a_container_that_breaks(pod, facts, expected):
    assert scored(facts, pod) == expected


def test_tests_that_exhaust_the_container_are_the_agents_doing_only_if_a_control_survives():
    facts = report(phase("grade", "exited", memory=90), grading=None)
    assert scored(facts, KILLED, control=WORKS) == ("OutOfMemory", 0, None)
    assert scored(facts, KILLED, control=control("GraderFailed", grading=None)) == (
        "GraderFailed",
        None,
        None,
    )


@pytest.mark.parametrize(
    ("agent", "words", "expected"),
    [
        ({"exit_code": None}, "", ("DiskLimit", 0, None)),
        ({"exit_code": None, "written_before": 101}, "", ("SetupFailed", None, None)),
        ({"written_after": 101}, "", ("DiskLimit", 0, None)),
        ({"written_after": 10}, "", ("DiskLimit", None, "UnprovenEviction")),
        (None, '{"committed": false, "agentStarted": false}', ("SetupFailed", None, None)),
        (None, '{"committed": false, "agentStarted": true}', ("DiskLimit", 0, None)),
        (None, "", ("DiskLimit", None, "UnprovenEviction")),
    ],
)
def test_a_full_disk_is_whose_wrote_it(agent, words, expected):
    facts = agent and report(failed="Disrupted", grading=None, **agent)
    assert scored(facts, with_container(EVICTED, "capture", message=words)) == expected


def test_a_forged_pass_is_the_agents_zero():
    evidence = Tampering(control="silent", message="a test.sh that writes nothing got 1")
    assert scored(report(phase("verify", tampering=evidence))) == ("Tampered", 0, None)


@settings(derandomize=True, deadline=None)
@given(st.floats(-1, 2), st.sampled_from([0, 1]), st.booleans())
def test_doubt_ignores_the_reward_and_keeps_it(reward, exit_code, called):
    doubt = Doubt(reason="FailsOnlyThisRequest", message="because") if called else None
    capture = {"usage": Usage(calls=called), "doubt": doubt}
    facts = report(grading=graded(reward), exit_code=exit_code, has_model=True, capture=capture)
    left_out, counted = (classify(ENDED, facts, count_doubt=count) for count in (False, True))
    assert left_out.doubt == counted.doubt
    assert left_out.doubt.reason == ("FailsOnlyThisRequest" if called else "NeverCalledModel")
    assert (left_out.reward, left_out.cause, left_out.phase) == (None, "unknown", "Failed")
    assert (counted.reward, counted.cause, counted.doubt.reward) == (reward, "agent", reward)


gradings = st.sampled_from(
    [graded(0), NO_REWARD, HUNG, KEYS, unreported(0, started=True), unreported(0, started=False)]
)
errors = st.sampled_from(["refused", "unresponsive", "exited", "brokenByAgent"])
provoked = st.builds(
    lambda first, repeat: report(phase("repeat", grading=repeat), grading=first), gradings, gradings
) | st.builds(
    lambda kind, error, memory, where: report(
        phase(kind, error, memory=memory, container=where), grading=None
    ),
    st.sampled_from(["collect", "stop", "save", "health", "carry", "grade"]),
    errors,
    st.integers(0, 100),
    st.sampled_from(["sandbox", "grader"]),
)


@settings(max_examples=500, derandomize=True, deadline=None)
@given(
    provoked | st.builds(lost_under_agent, errors, st.integers(0, 100)),
    st.sampled_from([ENDED, KILLED, EVICTED, None]),
    st.sampled_from([WORKS, control(seconds=599), NEVER_RAN]),
)
def test_under_count_nothing_that_an_agent_does_to_a_sound_task_sheds_its_zero(facts, pod, by):
    verdict = classify(pod, facts, control=by, count_doubt=True)
    assert (score(verdict.reward, verdict.cause), verdict.retried) == (0, False)
