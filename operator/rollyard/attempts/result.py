"""A verdict written out: as result.json, and from that as the status, so that the two always agree."""

import msgspec

from rollyard.api.rollout import RolloutStatus
from rollyard.attempts.classify import agent_ending
from rollyard.attempts.pod_facts import PodFacts
from rollyard.attempts.steps import rewards_of
from rollyard.attempts.verdict import Verdict
from rollyard.formats.capture import Usage
from rollyard.formats.outcomes import Outcome
from rollyard.formats.plan import PhaseKind
from rollyard.formats.report import Report
from rollyard.formats.result import Result, StepScore
from rollyard.util.text import listed
from rollyard.util.timestamps import seconds, timestamp

MAX_MESSAGE = 1000


def make_result(
    draft: Result, verdict: Verdict, report: Report | None, pod: PodFacts | None, now: float
) -> Result:
    """Completes the draft, which holds what was known before the pod ran."""
    message = verdict.message[:MAX_MESSAGE]
    result = msgspec.structs.replace(
        draft,
        phase=verdict.phase,
        outcome=verdict.outcome.value,
        cause=verdict.cause.value,
        message=message,
        reward=verdict.reward,
        doubt=verdict.doubt,
        completion_time=timestamp(now),
        attempts=[
            msgspec.structs.replace(each, outcome=verdict.outcome.value, message=message)
            if each.number == draft.attempt
            else each
            for each in draft.attempts
        ],
        provenance=msgspec.structs.replace(
            draft.provenance, image_id=(pod.sandbox.image_id or None) if pod else None
        ),
        timings={},
    )
    began = seconds(draft.start_time)
    if report:
        _add_report(result, report)
        result.steps = _steps(report, verdict)
        if began and report.started_at:
            result.timings = {"pending": max(report.started_at - began, 0)} | result.timings
    if began:
        result.timings["total"] = max(now - began, 0)
    result.timings = {phase: round(spent, 3) for phase, spent in result.timings.items()}
    return result


def _add_report(result: Result, report: Report) -> None:
    result.timings = dict(report.timings)
    result.warnings = result.warnings + report.warnings + (report.capture.warnings if report.capture else [])
    if report.refused_hosts:
        result.refused_hosts = report.refused_hosts
        result.warnings.append(f"the task's network settings refused {listed(report.refused_hosts)}")
    if report.grading and (result.reward is not None or result.outcome == Outcome.NO_REWARD_KEY):
        result.rewards = rewards_of(report)
    if result.outcome == Outcome.TAMPERED:
        result.tampering = report.tampering
    if ending := agent_ending(report):
        result.agent_outcome = ending.outcome.value
    if agent := report.agent:
        result.agent_exit_code, result.agent_error = agent.exit_code, agent.error
        result.oom_kills = agent.oom_kills
        result.provenance.agent_version = agent.version
    if capture := report.capture:
        result.usage, result.context_limited = capture.usage, capture.context_limited
        result.samples, result.masked_tokens = capture.samples, capture.masked_tokens
        result.provenance.served_model = capture.served_model
        result.provenance.weight_versions = capture.weight_versions


def _steps(report: Report, verdict: Verdict) -> list[StepScore]:
    """Every step of the task. The one that ended the attempt without a reward has the attempt's outcome."""
    scores, before = [], Usage()
    for name in report.steps:
        step = report.of_step(name)
        scores.append(score := StepScore(name=name))
        ending, grading = agent_ending(step), step.grading
        if ending and grading and not grading.failure and verdict.step != name:
            score.outcome, score.reward, score.rewards = ending.outcome.value, grading.reward, grading.rewards
        elif step.phases:
            score.outcome = verdict.outcome.value
            score.rewards = grading.rewards if grading and verdict.outcome == Outcome.NO_REWARD_KEY else {}
        if step.agent:
            usage = step.capture.usage if step.capture else before
            score.calls, score.agent_seconds = usage.calls - before.calls, step.phase(PhaseKind.AGENT).seconds
            score.input_tokens = _since(before.input_tokens, usage.input_tokens)
            score.output_tokens = _since(before.output_tokens, usage.output_tokens)
            before = usage
        score.grading_seconds = step.phase(PhaseKind.GRADE).seconds if grading else None
    return scores


def _since(before: int | None, now: int | None) -> int | None:
    return None if before is None or now is None else now - before


def final_status(status: RolloutStatus, result: Result) -> RolloutStatus:
    """The status takes each field of the result that it has a field of the same name for."""
    opened = {each.number: each.start_time for each in status.attempts or ()}
    fields = msgspec.to_builtins(result)
    for attempt in fields["attempts"]:
        attempt["startTime"] = opened.get(attempt["number"])
    absent = dict.fromkeys(name for name in ("rewards", "steps", "attempt", "attempts") if not fields[name])
    return RolloutStatus.model_validate(
        status.dump() | fields | absent | {"taskDigest": result.provenance.task_digest}
    )
