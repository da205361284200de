"""A rollout's verdict and its ATIF turns, laid out for a terminal. Everything in them is untrusted text."""

import json
from collections.abc import Iterator
from typing import Any

from rich.text import Text

from rollyard.cli.printing import plain
from rollyard.formats.outcomes import RULES, Outcome
from rollyard.formats.result import Result
from rollyard.util.durations import format_duration
from rollyard.util.text import counted, printable

CLIP_LINES = 12
CLIP_COLUMNS = 400

_SPEAKERS = {"system": "dim", "user": "bold blue", "agent": "bold magenta"}


def headline(result: Result) -> Text:
    reward = "no reward" if result.reward is None else f"reward {result.reward:g}"
    colour = "red" if result.reward is None else "green" if result.reward > 0 else "yellow"
    return Text.assemble((reward, f"bold {colour}"), printable(f"  {result.phase}, {result.outcome}"))


def verdict(result: Result) -> Iterator[Text]:
    yield Text.assemble((printable(f"rollout/{result.name}"), "bold"), "  ", headline(result))
    for label, value in _facts(result):
        if value:
            yield Text.assemble((f"  {label:<10}", "dim"), printable(value))


def turns(trajectory: dict[str, Any], *, full: bool) -> Iterator[Text]:
    for step in trajectory.get("steps") or []:
        source = step.get("source", "")
        yield Text(printable(f"[{step.get('step_id')}] {source}"), _SPEAKERS.get(source, ""))
        yield from block(step.get("reasoning_content"), "dim italic", full=full)
        yield from block(step.get("message"), "dim" if source == "system" else "", full=full)
        results = list((step.get("observation") or {}).get("results") or [])
        for call in step.get("tool_calls") or []:
            yield from _call(call, full=full)
            for result in [
                entry for entry in results if entry.get("source_call_id") == call.get("tool_call_id")
            ]:
                results.remove(result)
                yield from block(result.get("content"), "dim", full=full, margin="    | ")
        for result in results:
            yield from block(result.get("content"), "dim", full=full, margin="    | ")
    for number, subagent in enumerate(trajectory.get("subagent_trajectories") or [], 1):
        yield heading(f"Other session {number}")
        yield from turns(subagent, full=full)


def heading(title: str) -> Text:
    return Text.assemble("\n", (title, "bold underline"))


def block(
    content: object, style: str = "", *, full: bool, margin: str = "  ", keep: int = CLIP_LINES
) -> Iterator[Text]:
    """Every line gets a margin, so none can pass for one of ours. Clipping keeps the start and the end."""
    if not (text := plain(_text(content)).strip("\n")):
        return
    lines = text.split("\n")
    if not full:
        lines = [line if len(line) <= CLIP_COLUMNS else f"{line[:CLIP_COLUMNS]} [...]" for line in lines]
        if len(lines) > keep + 1:
            gap = f"[... {len(lines) - keep:,} more lines: use --full]"
            lines = [*lines[: keep // 2], gap, *lines[-keep // 2 :]]
    yield Text("\n".join(margin + line for line in lines), style)


def _call(call: dict[str, Any], *, full: bool) -> Iterator[Text]:
    yield Text(printable(f"  > {call.get('function_name')}"), "bold cyan")
    arguments = call.get("arguments")
    for name, value in arguments.items() if isinstance(arguments, dict) else [("arguments", arguments)]:
        yield from block(f"{name}: {_text(value)}", "cyan", full=full, margin="    ")


def _text(content: object) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list) and all(isinstance(part, dict) and "type" in part for part in content):
        return "\n".join(str(part.get("text") or f"[{part['type']}]") for part in content)
    return json.dumps(content, ensure_ascii=False)


def _facts(result: Result) -> Iterator[tuple[str, str | None]]:
    usage = result.usage
    yield "task", result.task
    yield "agent", " ".join(filter(None, [result.agent, result.provenance.agent_version]))
    yield "model", result.provenance.served_model
    yield "message", result.message
    if result.outcome != Outcome.COMPLETED and result.outcome in RULES:
        yield "advice", RULES[Outcome(result.outcome)].advice
    if set(result.rewards) - {"reward"}:
        yield "rewards", ", ".join(f"{key} {value:g}" for key, value in result.rewards.items())
    if len(result.attempts) > 1:
        yield "attempts", ", ".join(f"{attempt.number} {attempt.outcome}" for attempt in result.attempts)
    if usage.calls:
        tokens = f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out"
        yield "usage", f"{counted(usage.calls, 'model call')}, {tokens}"
    yield (
        "time",
        ", ".join(f"{phase} {format_duration(seconds)}" for phase, seconds in result.timings.items()),
    )
    for warning in result.warnings:
        yield "warning", warning
    yield "artifacts", result.artifacts
