"""A result in words, such as why it is doubtful or tampered. Every output uses the same ones."""

from collections.abc import Iterable

from rollyard.formats.capture import Usage
from rollyard.formats.outcomes import Doubt
from rollyard.formats.result import Result, StepScore
from rollyard.formats.tampering import Tampering
from rollyard.reports.summary import FlaggedRollout
from rollyard.reports.text import amount, short_figure
from rollyard.util.durations import format_duration
from rollyard.util.text import counted, listed


def score_words(result: Result) -> str:
    """What a rollout was given and, where that differs, what it counts as."""
    if result.reward is not None:
        return f"reward {short_figure(result.reward)}"
    return "no reward" + (" (unscored)" if result.score is None else " (counts as 0)")


def usage_words(usage: Usage) -> str:
    """A rollout's calls and tokens. Tokens that the server did not report are unknown, not 0."""
    calls = counted(usage.calls, "model call")
    if usage.input_tokens is None or usage.output_tokens is None:
        return f"{calls}, tokens unknown: the server reported no usage for {usage.unmetered_calls:,}"
    cached = f" ({usage.cached_tokens:,} cached)" if usage.cached_tokens else ""
    cost = "" if usage.cost is None else f", cost {amount(usage.cost)}"
    return f"{calls}, {usage.input_tokens:,} tokens in{cached}, {usage.output_tokens:,} out{cost}"


def step_words(step: StepScore) -> list[str]:
    """One step of a task: its name, outcome, reward, calls, and the agent's and the grader's time."""
    keys = [f"{key} {short_figure(value)}" for key, value in step.rewards.items() if key != "reward"]
    reward = ", ".join([*([] if step.reward is None else [f"reward {short_figure(step.reward)}"]), *keys])
    times = [
        "-" if spent is None else format_duration(spent)
        for spent in (step.agent_seconds, step.grading_seconds)
    ]
    return [step.name, step.outcome or "not run", reward or "no reward", f"{step.calls:,}", *times]


def explanation(result: Result) -> str | None:
    """None for a rollout that is neither."""
    sentences = [
        *(_tampering(result.tampering) if result.tampering else []),
        *(_doubt(result.doubt, result.score) if result.doubt else []),
    ]
    return " ".join(map(_sentence, sentences)) or None


def flagged_rollouts(results: Iterable[tuple[int, Result]]) -> dict[str, list[FlaggedRollout]]:
    """Lists the `tampered` and the `doubtful` among results, each of which comes with its replicate."""
    flagged: dict[str, list[FlaggedRollout]] = {"tampered": [], "doubtful": []}
    for replicate, result in results:
        for word, evidence in (("tampered", result.tampering), ("doubtful", result.doubt)):
            if evidence:
                flagged[word].append(
                    FlaggedRollout(
                        task=result.task,
                        agent=result.agent,
                        replicate=replicate,
                        outcome=result.outcome,
                        score=result.score,
                        explanation=explanation(result) or "",
                        artifacts=result.artifacts,
                    )
                )
    return flagged


def _doubt(doubt: Doubt, score: float | None) -> list[str]:
    seen = f"Doubtful ({doubt.reason}): {doubt.message}"
    if score is not None:
        return [seen, f"It counts as {short_figure(score)}; grading.doubtful: Unscored would leave it out"]
    graded = "" if doubt.reward is None else f", though the grader gave {short_figure(doubt.reward)}"
    return [seen, f"It is unscored{graded}; grading.doubtful: Count would charge it to the agent"]


def _tampering(tampering: Tampering) -> list[str]:
    claimed = "" if tampering.reward is None else f", not as the tests' {short_figure(tampering.reward)}"
    return [
        f"Tampered ({tampering.control}): {tampering.message}",
        *([f"Signs: {listed(tampering.signs)}"] if tampering.signs else []),
        f"It counts as 0{claimed}: read the trajectory for what the agent did to the tests",
    ]


def _sentence(text: str) -> str:
    return text.rstrip().removesuffix(".") + "."
