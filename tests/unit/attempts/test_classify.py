from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rollyard.attempts.classify import classify
from rollyard.attempts.pod_facts import ContainerFacts, PodCondition, PodFacts
from rollyard.formats.capture import CaptureSummary, Usage
from rollyard.formats.outcomes import RULES, Cause, Failure, Graded, Outcome
from rollyard.formats.report import AgentRun, Grading, Report
from tests.unit.attempts.reports import ENDED, failure, phase, report, with_container

PREEMPTED = replace(ENDED, disruption=PodCondition("PreemptionByScheduler", "to make room", 150))
EVICTED = replace(ENDED, phase="Failed", reason="Evicted", message="Container sandbox exceeded its limit")


@pytest.mark.parametrize(
    ("facts", "outcome"),
    [
        (report(), "Completed"),
        (report(exit_code=124), "AgentFailed"),
        (report(exit_code=137), "AgentFailed"),
        (report(oom_kills=1), "Completed"),
        (report(exit_code=137, oom_killed=True), "OutOfMemory"),
        (report(exit_code=1, capture={"context_limited": True}), "ContextLimited"),
        (report(exit_code=1, capture={"recovered_from_overflow": True}), "AgentFailed"),
        (
            report(exit_code=1, capture={"context_limited": True, "budget_exceeded": "calls"}),
            "BudgetExceeded",
        ),
        (report(exit_code=0, timed_out=True, capture={"context_limited": True}), "AgentTimeout"),
    ],
)
def test_a_graded_report_outranks_cancellation_and_the_cluster(facts, outcome):
    for pod in (ENDED, PREEMPTED, EVICTED, None):
        verdict = classify(pod, facts, "cancelled")
        assert (verdict.outcome, verdict.reward, verdict.phase, verdict.retried) == (
            outcome,
            1,
            "Succeeded",
            False,
        )


def test_each_rank_hides_the_next():
    unavailable = {"failure": failure(Outcome.MODEL_UNAVAILABLE)}
    facts = report(timed_out=True, capture=unavailable)
    assert classify(PREEMPTED, facts, "cancelled").outcome == "Cancelled"
    assert classify(PREEMPTED, facts).outcome == "Disrupted"
    assert classify(ENDED, facts).outcome == "ModelUnavailable"


def test_a_dead_grader_is_not_a_zero():
    verdict = classify(
        ENDED, report(timed_out=True, control=None, grading=Grading(failure=failure(Outcome.GRADER_FAILED)))
    )
    assert (verdict.outcome, verdict.reward, verdict.phase) == ("GraderFailed", None, "Failed")


def test_an_agent_that_starved_the_grader_does_not_escape_its_zero():
    facts = report(oom_killed=True, grading=Grading(failure=failure(Outcome.GRADER_FAILED)))
    assert classify(ENDED, facts).outcome == "OutOfMemory"


def test_deleting_a_pod_that_had_already_ended_earns_no_retry():
    lost = report(phase("grade", "brokenByAgent"), grading=None)
    assert classify(replace(ENDED, deleted_at=201), lost).outcome == "SandboxLost"
    assert classify(replace(ENDED, deleted_at=199), lost).outcome == "Disrupted"


def test_the_pods_own_disk_limit_is_the_agents_doing_and_node_pressure_is_not():
    stopped = report(failed=Outcome.DISRUPTED, grading=None)
    assert classify(EVICTED, stopped).outcome == classify(EVICTED, None).outcome == "DiskLimit"
    pressure = replace(EVICTED, disruption=PodCondition("TerminationByKubelet", "low on disk", 150))
    assert classify(pressure, stopped).outcome == "Disrupted"
    assert classify(EVICTED, Report(failure=failure(Outcome.DISRUPTED))).outcome == "SetupFailed"


def test_an_eviction_that_erased_the_containers_is_not_taken_for_a_refusal():
    erased = ContainerFacts("terminated", "ContainerStatusUnknown", exit_code=137)
    pod = replace(EVICTED, containers={"capture": erased, "sandbox": erased})
    assert classify(pod, None).outcome == "DiskLimit"
    refused = replace(pod, message="Pod was rejected: The node had condition: [DiskPressure].")
    assert classify(refused, None).outcome == "StartFailed"


def test_only_the_sidecars_termination_message_is_trusted():
    words = '{"committed": false, "failure": {"outcome": "StorageFailed", "message": "store down"}}'
    assert classify(with_container(ENDED, "capture", message=words), None).outcome == "StorageFailed"
    forged = with_container(ENDED, "sandbox", message=words)
    assert classify(forged, report(failed=Outcome.SANDBOX_LOST, grading=None)).outcome == "SandboxLost"


def test_the_operators_claim_stands_after_it_deleted_the_pod():
    claim = Report(author="operator", failure=failure(Outcome.SETUP_FAILED))
    assert classify(replace(ENDED, deleted_at=150), claim).outcome == "SetupFailed"


moments = st.none() | st.sampled_from([50.0, 150.0, 250.0])
failures = st.none() | st.builds(
    Failure,
    outcome=st.sampled_from([outcome for outcome, rule in RULES.items() if rule.graded == Graded.NO]),
    message=st.just("because"),
    recoverable=st.booleans(),
)
containers = st.builds(
    ContainerFacts,
    state=st.sampled_from(["waiting", "running", "terminated"]),
    reason=st.sampled_from(
        ["", "Error", "OOMKilled", "StartError", "ImagePullBackOff", "InvalidImageName", "New"]
    ),
    message=st.text(max_size=5) | st.just('{"committed": true}'),
    exit_code=st.sampled_from([None, 0, 1, 137]),
    started_at=moments,
    finished_at=moments,
)
conditions = st.none() | st.builds(PodCondition, since=moments)
pods = st.none() | st.builds(
    PodFacts,
    phase=st.sampled_from(["Pending", "Running", "Succeeded", "Failed", "Unknown"]),
    reason=st.sampled_from(["", "Evicted", "DeadlineExceeded", "OutOfcpu", "Terminated"]),
    containers=st.dictionaries(st.sampled_from(["capture", "sandbox", "grader", "toolchain"]), containers),
    unschedulable=conditions,
    disruption=conditions,
    deleted_at=moments,
    deadline_at=moments,
)
reports = st.none() | st.builds(
    lambda agent, grading, error, **fields: Report(
        phases=[phase("agent", agent=agent), phase("grade", error, grading=grading)], **fields
    ),
    error=st.sampled_from([None, "refused", "unresponsive", "exited", "brokenByAgent"]),
    control=st.sampled_from([None, "oracle", "nop"]),
    author=st.sampled_from(["sidecar", "operator"]),
    failure=failures,
    agent=st.none()
    | st.builds(
        AgentRun,
        exit_code=st.sampled_from([None, 0, 1, 137]),
        timed_out=st.booleans(),
        oom_killed=st.booleans(),
    ),
    capture=st.none()
    | st.builds(
        CaptureSummary,
        usage=st.just(Usage()),
        failure=failures,
        budget_exceeded=st.sampled_from([None, "calls"]),
        context_limited=st.booleans(),
    ),
    grading=st.none() | st.builds(Grading, reward=st.sampled_from([None, 0.0, 1.0]), failure=failures),
)


@settings(max_examples=1000, derandomize=True, deadline=None)
@given(pods, reports, st.sampled_from([None, "cancelled"]))
def test_classification_is_total_and_only_the_agent_earns_a_reward(pod, facts, cancelled):
    verdict = classify(pod, facts, cancelled)
    rule = RULES[verdict.outcome]
    assert verdict.message
    if verdict.reward is None:
        assert rule.graded != Graded.YES
        assert verdict.phase != "Succeeded"
    else:
        assert rule.cause == Cause.AGENT
        assert rule.graded != Graded.NO
        assert verdict.reward == facts.grading.reward
    assert not (verdict.retried and (rule.cause == Cause.AGENT or cancelled))
