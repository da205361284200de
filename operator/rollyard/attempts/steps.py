"""One verdict and one reward from a task's several steps, by Harbor's rules."""

from collections.abc import Sequence
from statistics import fmean

from rollyard.attempts.verdict import Verdict
from rollyard.formats.outcomes import Outcome
from rollyard.formats.report import Report
from rollyard.util.text import counted


def in_step(name: str | None, verdict: Verdict) -> Verdict:
    """Says which step the verdict is about."""
    return verdict._replace(step=name, message=f"step {name}: {verdict.message}") if name else verdict


def combine(report: Report, verdicts: Sequence[Verdict]) -> Verdict:
    """`verdicts` are those of the steps that ran. One that has no reward is the whole attempt's.

    Harbor leaves such a step out of its mean, so that breaking a hard step's tests would pay.
    """
    counted_verdicts = verdicts[-1:] if report.last_step_counts else verdicts
    ungraded = [
        each
        for each in verdicts
        if each.reward is None and (each.outcome != Outcome.NO_REWARD_KEY or each in counted_verdicts)
    ]
    if ungraded:
        return min(ungraded, key=lambda each: each.outcome != Outcome.TAMPERED)
    odd = (each for each in verdicts if each.outcome != Outcome.COMPLETED and each.reward is not None)
    ending = next(odd, Verdict(Outcome.COMPLETED, f"the agent finished {counted(len(verdicts), 'step')}"))
    message = ending.message
    if skipped := len(report.steps) - len(verdicts):
        message += (
            f"; step {report.last_step} missed its min_reward, which skipped {counted(skipped, 'step')}"
        )
    return Verdict(
        ending.outcome,
        message,
        reward=fmean(each.reward or 0 for each in counted_verdicts),
        doubt=next((each.doubt for each in verdicts if each.doubt), None),
    )


def rewards_of(report: Report) -> dict[str, float]:
    """Each key's mean over the steps that count, where a step that lacks the key gives 0."""
    gradings = [step.grading for step in report.by_step() if step.grading]
    gradings = gradings[-1:] if report.last_step_counts else gradings
    keys = dict.fromkeys(key for each in gradings for key in each.rewards)
    return {key: fmean(each.rewards.get(key, 0) for each in gradings) for key in keys}
