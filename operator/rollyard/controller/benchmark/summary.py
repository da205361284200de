"""A run's status, as a pure function of its progress. Nothing in it grows with the number of rollouts."""

from typing import NamedTuple

import msgspec

from rollyard.api.benchmark import BenchmarkStatus, BrokenTaskStatus, ScoreStatus
from rollyard.controller.benchmark.breaker import Breaker
from rollyard.controller.benchmark.progress import Progress
from rollyard.formats.benchmark import BenchmarkPlan
from rollyard.formats.outcomes import Outcome

BROKEN_SHOWN = 10
_QUOTED = 300


class State(NamedTuple):
    phase: str
    reason: str  # of the conditions
    message: str
    stalled: bool = False  # it has not ended, but it needs a person


def judge(progress: Progress, *, suspend: bool, cancel: bool, refusal: str | None = None) -> State:
    plan, active = progress.plan, len(progress.active)
    count = f"{progress.done} of {plan.total} rollouts done"
    if cancel and active:
        return State("Running", "Cancelling", f"cancelling: waiting for {active} to end")
    complete = progress.done == plan.total
    if cancel and (not complete or Outcome.CANCELLED in progress.board.outcomes):  # else it came too late
        return State("Cancelled", "Cancelled", f"cancelled with {count}")
    if complete:
        return _finished(progress)
    if refusal and not active:
        return State("Failed", "RolloutRefused", f"the API server refuses the Rollouts: {refusal}")
    if suspend:
        return State("Suspended", "Suspended", f"suspended with {count} and {active} still running")
    if halted := progress.halted:
        why = _halt(halted[0], plan, others=len(halted) - 1)
        return State("Failed" if progress.exhausted else "Running", "Halted", f"{why} ({count})")
    return State("Running", "Running", f"{count}, {active} running{_left_out(plan)}")


def _finished(progress: Progress) -> State:
    plan, graded, last = progress.plan, progress.board.graded, progress.last_failure
    if graded:
        return State("Succeeded", "Succeeded", f"{graded} of {plan.total} rollouts graded{_left_out(plan)}")
    why = f"; the last ended {last.outcome}: {last.message[:_QUOTED]}" if last else ""
    return State("Failed", "NothingGraded", f"none of {plan.total} rollouts was graded{why}{_left_out(plan)}")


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


def figures(progress: Progress) -> BenchmarkStatus:
    """All of the status that comes from the plan and the results."""
    plan = progress.plan
    shown = [
        BrokenTaskStatus(name=t.name[:512], reason=t.reason[:_QUOTED]) for t in plan.broken[:BROKEN_SHOWN]
    ]
    return BenchmarkStatus(
        total=plan.total,
        done=progress.done,
        active=len(progress.active),
        outcomes=progress.board.outcomes,
        scores=[ScoreStatus.model_validate(msgspec.to_builtins(score)) for score in progress.board.scores()],
        tasks=len(plan.tasks),
        broken=len(plan.broken) or None,
        broken_tasks=shown or None,
        commit=plan.git.commit if plan.git else None,
        start_time=plan.created,
    )
