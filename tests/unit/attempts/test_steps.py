"""One verdict from several steps."""

import pytest
from msgspec.structs import replace

from rollyard.attempts.classify import classify, is_graded
from rollyard.attempts.controls import Control
from rollyard.attempts.steps import rewards_of
from rollyard.formats.capture import CaptureSummary, Usage
from rollyard.formats.outcomes import Doubt
from rollyard.formats.report import Grading, Report
from rollyard.formats.tampering import Tampering
from tests.unit.attempts.reports import failure, graded, phase, report

DEAD = Grading(failure=failure("GraderFailed"))
KEYS = Grading(rewards={"x": 1, "y": 0})


def step(grading, **agent):
    return report(grading=graded(grading) if isinstance(grading, int | float) else grading, **agent).phases


def run(*steps, **fields):
    phases = [replace(each, step=name) for name, own in zip("abc", steps, strict=False) for each in own]
    return Report(**{"phases": phases, "steps": list("abc"), "control": "oracle"} | fields)


def control(outcome, *steps):
    return Control(outcome, "because", run(*steps, control=None))


@pytest.mark.parametrize(("last", "reward"), [(False, 0.5), (True, 0)])
def test_the_reward_is_the_mean_or_the_last(last, reward):
    ran = run(step(1), step(0.5), step(0), last_step_counts=last)
    assert classify(None, ran)[:3] == ("Completed", "the agent finished 3 steps", reward)
    assert rewards_of(ran) == {"reward": reward}


def test_steps_that_were_skipped_are_left_out_of_the_mean_as_in_harbor():
    verdict = classify(None, run(step(1), step(0.5)))
    assert verdict.reward == 0.75
    assert verdict.message.endswith("step b missed its min_reward, which skipped 1 step")


def test_the_first_odd_ending_is_the_outcome_and_the_later_steps_still_count():
    verdict = classify(None, run(step(1), step(0, exit_code=2), step(0.5, timed_out=True)))
    assert verdict[:3] == ("AgentFailed", "step b: the agent exited with code 2", 0.5)


@pytest.mark.parametrize(
    ("shown", "outcome", "cause"),
    [
        (control("Completed", step(1), step(1), step(1)), "TestsAborted", "agent"),
        (control("GraderFailed", step(1), step(1), step(DEAD)), "TestsAborted", "agent"),
        (control("GraderFailed", step(1), step(DEAD)), "GraderFailed", "task"),
        (control("Completed", step(0)), "GraderFailed", "unknown"),
    ],
)
def test_breaking_a_later_steps_tests_keeps_no_earlier_reward(shown, outcome, cause):
    ran = run(step(1), step(DEAD))
    assert classify(None, ran).needs_control
    verdict = classify(None, ran, control=shown)
    assert (verdict.outcome, verdict.cause, verdict.reward, verdict.step) == (outcome, cause, None, "b")


@pytest.mark.parametrize(
    ("shown", "outcome", "cause"),
    [
        (control("Completed", step(1), step(1), step(1)), "SandboxLost", "agent"),
        (control("SetupFailed", step(1), [phase("prepare", "refused")]), "SetupFailed", "task"),
    ],
)
def test_a_control_shows_whose_doing_a_later_steps_failed_set_up_is(shown, outcome, cause):
    verdict = classify(None, run(step(1), [phase("prepare", "refused")]), control=shown)
    assert (verdict.outcome, verdict.cause, verdict.reward) == (outcome, cause, None)


def test_an_earlier_steps_reward_does_not_stand_for_one_that_never_finished():
    ran = run(step(1), step(None), capture=CaptureSummary(usage=Usage(), failure=failure("ModelUnavailable")))
    assert not is_graded(ran)
    assert classify(None, ran).outcome == "ModelUnavailable"


def test_one_forged_step_or_one_doubtful_step_is_the_whole_attempts():
    forged = phase("verify", tampering=Tampering(control="NoTests", message="forged"))
    assert classify(None, run([*step(1), forged], step(1), step(1)))[:3] == (
        "Tampered",
        "step a: forged",
        None,
    )
    doubted = step(1)
    doubted[0].capture = CaptureSummary(usage=Usage(), doubt=Doubt(reason="EndedOnOpenCall", message="open"))
    verdict = classify(None, run(doubted, step(1), step(1)))
    assert (verdict.reward, verdict.doubt.reward) == (None, 1)


def test_a_step_with_several_keys_gives_no_mean_unless_it_does_not_count():
    ran = run(step(KEYS), step(1))
    assert classify(None, ran).outcome == "NoRewardKey"
    assert rewards_of(ran) == {"x": 0.5, "y": 0, "reward": 0.5}
    assert classify(None, run(step(KEYS), step(1), last_step_counts=True)).reward == 1
