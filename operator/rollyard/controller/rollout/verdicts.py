"""A verdict written out: as result.json, and from that as the status, so that the two always agree."""

import msgspec

from rollyard.api.rollout import AttemptStatus, RolloutStatus, UsageStatus
from rollyard.attempts.classify import Verdict, agent_ending
from rollyard.attempts.pod_facts import PodFacts
from rollyard.controller.runtime.status import MAX_MESSAGE
from rollyard.formats.outcomes import RULES
from rollyard.formats.report import Report
from rollyard.formats.result import Result
from rollyard.util.timestamps import seconds, timestamp


def make_result(
    draft: Result, verdict: Verdict, report: Report | None, pod: PodFacts | None, now: float
) -> Result:
    message = verdict.message[:MAX_MESSAGE]
    result = msgspec.structs.replace(
        draft,
        phase=verdict.phase,
        outcome=verdict.outcome.value,
        cause=RULES[verdict.outcome].cause.value,
        message=message,
        reward=verdict.reward,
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
        if began and report.started_at:
            result.timings = {"pending": max(report.started_at - began, 0)} | result.timings
    if began:
        result.timings["total"] = max(now - began, 0)
    result.timings = {phase: round(spent, 3) for phase, spent in result.timings.items()}
    return result


def _add_report(result: Result, report: Report) -> None:
    result.timings = dict(report.timings)
    result.warnings = result.warnings + report.warnings
    if report.grading and result.reward is not None:
        result.rewards = report.grading.rewards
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


def final_status(status: RolloutStatus, result: Result) -> RolloutStatus:
    opened = {each.number: each.start_time for each in status.attempts or ()}
    attempts = [
        AttemptStatus(**msgspec.structs.asdict(each), start_time=opened.get(each.number))
        for each in result.attempts
    ]
    shared = (
        "phase",
        "outcome",
        "cause",
        "message",
        "reward",
        "score",
        "context_limited",
        "start_time",
        "completion_time",
    )
    return status.model_copy(
        update={name: getattr(result, name) for name in shared}
        | {
            "rewards": result.rewards or None,
            "task_digest": result.provenance.task_digest,
            "attempt": result.attempt or None,
            "attempts": attempts or None,
            "usage": UsageStatus(**msgspec.structs.asdict(result.usage)),
        }
    )
