"""A run's status, as a pure function of its schedule. Nothing in it grows with the number of rollouts."""

from typing import NamedTuple

import msgspec

from rollyard.api.benchmark import BenchmarkSpec, BenchmarkStatus, BrokenTaskStatus, ScoreStatus
from rollyard.controller.benchmark.breaker import Breaker
from rollyard.controller.benchmark.schedule import Schedule
from rollyard.formats.benchmark import BenchmarkPlan
from rollyard.formats.outcomes import Outcome
from rollyard.ledger.entries import LedgerEntry
from rollyard.ledger.scores import Score
from rollyard.util.text import counted

BROKEN_SHOWN = 10
_KEYS_SHOWN = 32
_LONGEST_KEY = 128
_QUOTED = 300


class RunState(NamedTuple):
    """Where a Benchmark stands, in words."""

    phase: str
    reason: str  # of the conditions
    message: str
    stalled: bool = False  # it has not ended, but it needs a person


def judge(schedule: Schedule, spec: BenchmarkSpec, *, cancel: bool, refusal: str | None = None) -> RunState:
    """The phase, reason and message of a Benchmark that has a plan."""
    plan, active = schedule.plan, len(schedule.active)
    count = f"{schedule.done} of {plan.total} rollouts done"
    if cancel and active:
        return RunState("Running", "Cancelling", f"cancelling: waiting for {active} to end")
    complete = schedule.done == plan.total
    if cancel and (not complete or Outcome.CANCELLED in schedule.board.outcomes):  # else it came too late
        return RunState("Cancelled", "Cancelled", f"cancelled with {count}")
    if complete:
        return _finished(schedule, spec.min_scored or 0)
    if refusal and not active:
        return RunState("Failed", "RolloutRefused", f"the API server refuses the Rollouts: {refusal}")
    if spec.suspend:
        return RunState("Suspended", "Suspended", f"suspended with {count} and {active} still running")
    if halted := schedule.halted:
        why = _halt(halted[0], plan, others=len(halted) - 1)
        return RunState("Failed" if schedule.exhausted else "Running", "Halted", f"{why} ({count})")
    keyless = f"; {why}" if (why := _keyless(schedule)) else ""
    return RunState("Running", "Running", f"{count}, {active} running{keyless}{_left_out(plan)}")


def _finished(schedule: Schedule, min_scored: float) -> RunState:
    """Succeeded, which GitOps shows as green, only if every agent has a score that rests on enough slots."""
    plan, graded, scores = schedule.plan, schedule.board.graded, schedule.board.scores()
    slots, left_out = plan.total // len(plan.agents), _not_retried(schedule) + _left_out(plan)
    if keyless := _keyless(schedule):
        return RunState("Failed", "NoRewardKey", keyless + left_out)
    if not graded:
        why = _last_failure(schedule, scores[0].agent)
        return RunState("Failed", "NothingGraded", f"none of {plan.total} rollouts was graded{why}{left_out}")
    if short := [score for score in scores if not score.scored or score.scored / slots < min_scored]:
        first = short[0]
        gate = f", and minScored is {min_scored:g}" if min_scored else ""
        count = f"has {first.scored} of {slots} rollouts scored{gate}{_last_failure(schedule, first.agent)}"
        return RunState("Failed", "TooFewScored", f"{_agents(first.agent, len(short) - 1)} {count}{left_out}")
    doubtful = sum(score.doubtful for score in scores)
    doubts = f", {doubtful} in doubt" if doubtful else ""
    return RunState("Succeeded", "Succeeded", f"{graded} of {plan.total} rollouts graded{doubts}{left_out}")


def _keyless(schedule: Schedule) -> str:
    count = schedule.board.outcomes.get(Outcome.NO_REWARD_KEY)
    if not count:
        return ""
    return (
        f"there is no overall score, only a mean for each key, since in {counted(count, 'rollout')} "
        "reward.json has several keys and none is the reward: name one in template.spec.grading.rewardKey"
    )


def _not_retried(schedule: Schedule) -> str:
    if not schedule.round:
        return ""
    kept = sum(not (entry.scored or entry.lost) for entry in schedule.board.counted.values())
    return (
        f"; {kept} stay unscored in any retry, since the agent may have caused their ending" if kept else ""
    )


def _last_failure(schedule: Schedule, agent: str) -> str:
    last = schedule.last_failures.get(agent)
    return f"; the last ended {_ending(last)}" if last else ""


def _ending(entry: LedgerEntry) -> str:
    return f"{entry.outcome}{', in doubt' if entry.doubtful else ''}: {entry.message[:_QUOTED]}"


def _agents(first: str, others: int) -> str:
    return f"agent {first}" + (f" (and {others} more)" if others else "")


def _halt(breaker: Breaker, plan: BenchmarkPlan, others: int) -> str:
    assert breaker.last is not None
    return (
        f"halted {_agents(breaker.last.agent, others)} after {breaker.streak} rollouts in a row ended "
        f"{_ending(breaker.last)}; fix that, then resume with `rollyard retry benchmark/{plan.name}`"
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
        scores=[_score_status(score) for score in schedule.board.scores()],
        tasks=len(plan.tasks),
        broken=len(plan.broken) or None,
        broken_tasks=shown or None,
        commit=plan.git.commit if plan.git else None,
        start_time=plan.created,
    )


def _score_status(score: Score) -> ScoreStatus:
    """A score that fits in a status, though the keys of reward.json are the task's to choose."""
    keys = sorted(key for key in score.mean_rewards if len(key) <= _LONGEST_KEY)[:_KEYS_SHOWN]
    means = {key: score.mean_rewards[key] for key in keys}
    return ScoreStatus.model_validate(msgspec.to_builtins(score) | {"meanRewards": means or None})
