"""A run's status, as a pure function of its schedule. Nothing in it grows with the number of rollouts."""

from typing import NamedTuple

import msgspec

from rollyard.api.benchmark import BenchmarkStatus, BrokenTaskStatus, ScoreStatus
from rollyard.controller.benchmark.breaker import Breaker
from rollyard.controller.benchmark.schedule import Schedule
from rollyard.formats.benchmark import BenchmarkPlan
from rollyard.formats.outcomes import Outcome

BROKEN_SHOWN = 10
_QUOTED = 300


class RunState(NamedTuple):
    """Where a Benchmark stands, in words."""

    phase: str
    reason: str  # of the conditions
    message: str
    stalled: bool = False  # it has not ended, but it needs a person


def judge(schedule: Schedule, *, suspend: bool, cancel: bool, refusal: str | None = None) -> RunState:
    """The phase, reason and message of a Benchmark that has a plan."""
    plan, active = schedule.plan, len(schedule.active)
    count = f"{schedule.done} of {plan.total} rollouts done"
    if cancel and active:
        return RunState("Running", "Cancelling", f"cancelling: waiting for {active} to end")
    complete = schedule.done == plan.total
    if cancel and (not complete or Outcome.CANCELLED in schedule.board.outcomes):  # else it came too late
        return RunState("Cancelled", "Cancelled", f"cancelled with {count}")
    if complete:
        return _finished(schedule)
    if refusal and not active:
        return RunState("Failed", "RolloutRefused", f"the API server refuses the Rollouts: {refusal}")
    if suspend:
        return RunState("Suspended", "Suspended", f"suspended with {count} and {active} still running")
    if halted := schedule.halted:
        why = _halt(halted[0], plan, others=len(halted) - 1)
        return RunState("Failed" if schedule.exhausted else "Running", "Halted", f"{why} ({count})")
    return RunState("Running", "Running", f"{count}, {active} running{_left_out(plan)}")


def _finished(schedule: Schedule) -> RunState:
    plan, graded, last = schedule.plan, schedule.board.graded, schedule.last_failure
    if graded:
        return RunState(
            "Succeeded", "Succeeded", f"{graded} of {plan.total} rollouts graded{_left_out(plan)}"
        )
    why = f"; the last ended {last.outcome}: {last.message[:_QUOTED]}" if last else ""
    return RunState(
        "Failed", "NothingGraded", f"none of {plan.total} rollouts was graded{why}{_left_out(plan)}"
    )


def _halt(breaker: Breaker, plan: BenchmarkPlan, others: int) -> str:
    assert breaker.last is not None
    agents = breaker.last.agent + (f" (and {others} more)" if others else "")
    return (
        f"halted agent {agents} after {breaker.streak} rollouts in a row ended {breaker.last.outcome}: "
        f"{breaker.last.message[:_QUOTED]}; fix that, then resume with `rollyard retry benchmark/{plan.name}`"
    )


def _left_out(plan: BenchmarkPlan) -> str:
    if not plan.broken:
        return ""
    first, more = plan.broken[0], len(plan.broken) - 1
    others = f" and {more} more" if more else ""
    return f"; left out broken task {first.name}{others}: {first.reason[:_QUOTED]}"


def figures(schedule: Schedule) -> BenchmarkStatus:
    """All of the status that comes from the plan and the results."""
    plan = schedule.plan
    shown = [
        BrokenTaskStatus(name=t.name[:512], reason=t.reason[:_QUOTED]) for t in plan.broken[:BROKEN_SHOWN]
    ]
    return BenchmarkStatus(
        total=plan.total,
        done=schedule.done,
        active=len(schedule.active),
        outcomes=schedule.board.outcomes,
        scores=[ScoreStatus.model_validate(msgspec.to_builtins(score)) for score in schedule.board.scores()],
        tasks=len(plan.tasks),
        broken=len(plan.broken) or None,
        broken_tasks=shown or None,
        commit=plan.git.commit if plan.git else None,
        start_time=plan.created,
    )
