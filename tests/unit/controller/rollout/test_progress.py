from dataclasses import replace

import pytest

from rollyard.attempts.pod_facts import ContainerFacts, PodCondition, PodFacts
from rollyard.attempts.verdict import Verdict
from rollyard.controller.rollout.progress import SETTLE_SECONDS, Over, Wait, progress

UP = ContainerFacts("running", started_at=1)
RUNNING = PodFacts(phase="Running", containers={"capture": UP, "sandbox": UP}, deadline_at=5000)
NO_RUNNER = ContainerFacts(
    "terminated", "StartError", "/rollyard/runner/lib/ld.so: no such file or directory", 128
)


def at(now, pod):
    return progress(pod, now, opened_at=0, start_limit=600, node_limit=300)


def pending(**containers):
    return PodFacts(containers={"capture": UP} | containers)


def waiting(reason, message):
    return ContainerFacts(reason=reason, message=message, image="example/task")


@pytest.mark.parametrize(
    ("pod", "cause", "outcome", "retried"),
    [
        (
            PodFacts(unschedulable=PodCondition(message="Insufficient cpu")),
            "Insufficient cpu",
            "StartFailed",
            True,
        ),
        (pending(sandbox=waiting("ErrImagePull", "429 Too Many Requests")), "429", "StartFailed", True),
        (
            pending(sandbox=waiting("ImagePullBackOff", "example/task: not found")),
            "not found",
            "StartFailed",
            False,
        ),
        (
            pending(
                capture=waiting("CreateContainerConfigError", 'secret "key" not found'), sandbox=NO_RUNNER
            ),
            'secret "key" not found',
            "SetupFailed",
            False,
        ),
    ],
)
def test_an_obstacle_is_shown_while_waiting_and_named_in_the_end(pod, cause, outcome, retried):
    state = at(599, pod)
    assert cause in state.message
    assert state.until == 600
    verdict = Verdict.from_failure(at(600, pod).failure)
    assert (verdict.outcome, verdict.retried) == (outcome, retried)
    assert cause in verdict.message


def test_an_image_name_that_can_never_work_is_not_waited_for():
    assert at(0, pending(sandbox=waiting("InvalidImageName", "bad"))).failure.outcome == "SetupFailed"


def test_a_secret_that_arrives_late_costs_only_an_attempt():
    assert Verdict.from_failure(at(10, pending(sandbox=NO_RUNNER)).failure).retried


def test_both_halves_of_a_failing_pull_read_the_same():
    first = at(1, pending(sandbox=waiting("ErrImagePull", "no route")))
    backoff = 'Back-off pulling image "example/task": ErrImagePull: no route'
    assert at(1, pending(sandbox=waiting("ImagePullBackOff", backoff))) == first


def test_a_gated_pod_waits_for_ever():
    state = at(10**9, PodFacts(gates=("kueue.x-k8s.io/admission",)))
    assert (state.reason, state.until) == ("SchedulingGated", None)


def test_a_pod_whose_node_never_answers_is_still_given_up():
    assert isinstance(at(5000, RUNNING), Wait)
    assert at(6000, RUNNING).failure.outcome == "DeadlineExceeded"
    deleted = replace(RUNNING, deleted_at=70, grace_ends_at=100)
    assert isinstance(at(100, deleted), Wait)
    assert at(100 + SETTLE_SECONDS, deleted) == Over()


def with_ended(name, exit_code, finished_at):
    ended = ContainerFacts("terminated", "Error", "no \x1b[2Jlibrary\n", exit_code, 100, finished_at)
    return replace(RUNNING, containers=RUNNING.containers | {name: ended})


@pytest.mark.parametrize("name", ["sandbox", "grader"])
def test_a_runner_that_died_as_it_started_ends_the_attempt_if_the_sidecar_does_not(name):
    pod = with_ended(name, 127, 101)
    assert at(130, pod).until == 131
    failure = at(131, pod).failure
    assert failure.outcome == "SetupFailed"
    assert f"the {name} container" in failure.message
    assert "exit code 127: no \\x1b[2Jlibrary)" in failure.message


@pytest.mark.parametrize(("exit_code", "finished_at"), [(0, 100), (137, 110)])
def test_a_sandbox_that_was_dismissed_or_died_later_is_left_to_the_sidecar(exit_code, finished_at):
    assert at(4000, with_ended("sandbox", exit_code, finished_at)).reason == "Running"
