"""Reports and pods, as plain data."""

from dataclasses import replace

from rollyard.attempts.controls import Control
from rollyard.attempts.pod_facts import ContainerFacts, PodFacts
from rollyard.formats.capture import CaptureSummary, Usage
from rollyard.formats.outcomes import Failure
from rollyard.formats.report import AgentRun, Grading, PhaseError, PhaseResult, Report

DONE = ContainerFacts("terminated", "Completed", exit_code=0, started_at=100, finished_at=200)
ENDED = PodFacts(phase="Succeeded", containers={"capture": DONE, "sandbox": DONE})


def failure(outcome):
    return Failure(outcome=outcome, message="because")


def graded(reward, **fields):
    return Grading(reward=reward, rewards={"reward": reward}, **fields)


def phase(kind, error=None, *, container="sandbox", memory=0, **fields):
    error = error and PhaseError(kind=error, message="because", memory_percent=memory)
    return PhaseResult(kind=kind, container=container, error=error, **fields)


def report(*later, capture=None, grading=graded(1), failed=None, control="oracle", seconds=600, **agent):  # noqa: B008
    """An agent that ran, its grading if there is one, and then the `later` phases."""
    phases = [phase("agent", agent=AgentRun(**{"exit_code": 0} | agent))]
    phases += [phase("grade", grading=grading, seconds=seconds)] if grading else []
    return Report(
        phases=[*phases, *later],
        capture=CaptureSummary(**{"usage": Usage()} | (capture or {})),
        failure=failed and failure(failed),
        control=control,
    )


def control(outcome="Completed", **fields):
    return Control(outcome, "because", report(**{"control": None, "seconds": 1} | fields))


def with_container(pod, name, **changes):
    return replace(pod, containers=pod.containers | {name: replace(pod.container(name), **changes)})
