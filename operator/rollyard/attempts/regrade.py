"""Keeping an agent's work and grading it again, as changes to a plan. Pure.

Whether a rollout can be regraded never depends on what the new tests would give: that would bias the mean.
"""

from msgspec.structs import replace

from rollyard.formats.outcomes import Cause, Failure, Outcome
from rollyard.formats.plan import GRADER, PhaseKind, Plan
from rollyard.formats.report import Report
from rollyard.formats.result import Result
from rollyard.formats.workspace import RegradeSource

_WALK_SECONDS = 600
_TRANSFER_SECONDS = 1800
_LOST_SANDBOX = (Outcome.SANDBOX_LOST, Outcome.OUT_OF_MEMORY, Outcome.DISK_LIMIT)


def keeping_work(plan: Plan) -> Plan:
    """The plan, with the agent's changes stored before any hook or test can add to them."""
    if beyond_the_sandbox(plan):
        return plan
    kinds = [phase.kind for phase in plan.phases]
    start, end = kinds.index(PhaseKind.AGENT), kinds.index(PhaseKind.RECORD) + 1
    agent = plan.phases[start]
    phases = [
        *plan.phases[:start],
        replace(agent, kind=PhaseKind.BASELINE, seconds=_WALK_SECONDS, env={}),
        *plan.phases[start:end],
        replace(agent, kind=PhaseKind.KEEP, seconds=_TRANSFER_SECONDS, env={}),
        *plan.phases[end:],
    ]
    return replace(plan, phases=phases)


def regrading(plan: Plan, source: Result) -> Plan:
    """The plan, with the source's kept work in the agent's place."""
    phases = [
        replace(phase, kind=PhaseKind.RESTORE, seconds=_TRANSFER_SECONDS, env={})
        if phase.kind == PhaseKind.AGENT
        else phase
        for phase in plan.phases
        if phase.kind != PhaseKind.INSTALL
    ]
    where = RegradeSource(artifacts=source.artifacts, attempt=source.attempt)
    control = plan.control or "nop"  # there is none for nop, which stands in for the agent here
    return replace(plan, phases=phases, regrade=where, control=control)


def beyond_the_sandbox(plan: Plan) -> str | None:
    """What the task's tests see that one copy of the sandbox's files does not hold."""
    if plan.task.steps:
        return "the task has steps, and the work is not kept between them"
    if plan.task.services:
        return "the task has compose services, whose files and processes are not kept"
    return None


def without_tests(plan: Plan, source: Result | None, report: Report | None) -> Failure | None:
    """How a regrade ends if running the tests would mislead, or None if they can run."""
    kept = report and report.workspace
    if not source:
        return _refused("the earlier run has no result for it")
    if not kept and source.outcome in _LOST_SANDBOX and source.cause == Cause.AGENT and source.reward is None:
        return Failure(
            outcome=Outcome(source.outcome), message=f"as before, since no tests ran: {source.message}"
        )
    if reason := beyond_the_sandbox(plan):
        return _refused(reason)
    if not kept:
        if report and report.grading:
            return _refused("its work was not kept: run it with --keep-workspace, or grading.keepWorkspace")
        return _refused(f"it ended as {source.outcome} before there was work to keep")
    if kept.problem:
        return _refused(f"its work could not be kept: {kept.problem}")
    # A separate grader starts afresh, so only the hooks ever meet the sandbox's processes.
    separate = any(each.name == GRADER for each in plan.containers)
    if kept.processes and (plan.task.collect or not separate):
        return _refused(
            f"its tests ran beside {', '.join(kept.processes)}, and a process cannot be kept: run the agent "
            "again, or pass --isolation Separate if the tests need only files"
        )
    return None


def _refused(reason: str) -> Failure:
    return Failure(
        outcome=Outcome.NOT_REGRADABLE, message=f"it cannot be regraded faithfully, since {reason}"
    )
