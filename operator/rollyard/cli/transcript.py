"""A rollout's verdict and its ATIF turns, laid out for a terminal. Everything in them is untrusted text."""

import itertools
from collections.abc import Hashable, Iterable, Iterator

from rich.text import Text

from rollyard.cli.printing import plain
from rollyard.formats.outcomes import RULES, Outcome
from rollyard.formats.result import Result
from rollyard.ledger.entries import is_pass
from rollyard.record.trajectory import Trajectory
from rollyard.reports.columns import other_facts
from rollyard.reports.explain import explanation, score_words, step_words, usage_words
from rollyard.reports.steps import ReadableCall, ReadableStep, readable_steps
from rollyard.reports.text import short_figure
from rollyard.util.durations import format_duration
from rollyard.util.text import printable

CLIP_LINES = 12
CLIP_COLUMNS = 400

_SPEAKERS = {"system": "dim", "user": "bold blue", "agent": "bold magenta"}


def headline(result: Result) -> Text:
    """The reward and the outcome, in one line."""
    colour = "red" if result.reward is None else "green" if is_pass(result.reward) else "yellow"
    return Text.assemble(
        (score_words(result), f"bold {colour}"), printable(f"  {result.phase}, {result.outcome}")
    )


def verdict(result: Result) -> Iterator[Text]:
    """The headline, and a line for each fact."""
    yield Text.assemble((printable(f"rollout/{result.name}"), "bold"), "  ", headline(result))
    facts = [(label, value) for label, value in _facts(result) if value]
    width = max(len(label) for label, _ in facts)
    for label, value in facts:
        yield Text.assemble((f"  {label:<{width}} ", "dim"), printable(value))


def turns(trajectory: Trajectory, *, full: bool) -> Iterator[Text]:
    """Every session's steps."""
    for step in readable_steps(trajectory):
        if not isinstance(step, ReadableStep):
            yield heading(printable(step if isinstance(step, str) else step.title))
            continue
        for _, lines in step_parts(step, full=full):
            yield from lines


def step_parts(step: ReadableStep, *, full: bool) -> Iterator[tuple[Hashable, Iterable[Text]]]:
    """A step's message, calls and results, each with what tells it from others. A result may come later."""
    yield (
        (step.source, step.text, step.reasoning, repr([call[:2] for call in step.calls])),
        itertools.chain(
            [Text(printable(f"[{step.number}] {step.source}"), _SPEAKERS.get(step.source, ""))],
            block(step.reasoning, "dim italic", full=full),
            block(step.text, "dim" if step.source == "system" else "", full=full),
        ),
    )
    for call in step.calls:
        yield repr(call[:2]), _call(call, full=full)
        if call.result is not None:
            yield repr(call), block(call.result, "dim", full=full, margin="    | ")


def _call(call: ReadableCall, *, full: bool) -> Iterator[Text]:
    yield Text(printable(f"  > {call.name}"), "bold cyan")
    for name, value in call.arguments:
        yield from block(f"{name}: {value}", "cyan", full=full, margin="    ")


def heading(title: str) -> Text:
    """A section's title, after an empty line."""
    return Text.assemble("\n", (title, "bold underline"))


def block(
    content: str, style: str = "", *, full: bool, margin: str = "  ", keep: int = CLIP_LINES
) -> Iterator[Text]:
    """Every line gets a margin, so none can pass for one of ours. Clipping keeps the start and the end."""
    if not (text := plain(content).strip("\n")):
        return
    lines = text.split("\n")
    if not full:
        lines = [line if len(line) <= CLIP_COLUMNS else f"{line[:CLIP_COLUMNS]} [...]" for line in lines]
        if len(lines) > keep + 1:
            gap = f"[... {len(lines) - keep:,} more lines: use --full]"
            lines = [*lines[: keep // 2], gap, *lines[-keep // 2 :]]
    yield Text("\n".join(margin + line for line in lines), style)


def _facts(result: Result) -> Iterator[tuple[str, str | None]]:
    yield "task", result.task
    yield "agent", " ".join(filter(None, [result.agent, result.provenance.agent_version]))
    yield "model", result.provenance.served_model
    yield "message", result.message
    yield "why", (why := explanation(result))
    if not why and result.outcome != Outcome.COMPLETED and result.outcome in RULES:
        yield "advice", RULES[Outcome(result.outcome)].advice
    if set(result.rewards) - {"reward"}:
        yield "rewards", ", ".join(f"{key} {short_figure(value)}" for key, value in result.rewards.items())
    for name, outcome, reward, *_ in map(step_words, result.steps):
        yield "step", f"{name}: {outcome}, {reward}"
    if len(result.attempts) > 1:
        yield "attempts", ", ".join(f"{attempt.number} {attempt.outcome}" for attempt in result.attempts)
    yield "usage", usage_words(result.usage) if result.usage.calls else None
    yield from other_facts(result)
    yield (
        "time",
        ", ".join(f"{phase} {format_duration(seconds)}" for phase, seconds in result.timings.items()),
    )
    for warning in result.warnings:
        yield "warning", warning
    yield "artifacts", result.artifacts
