"""Chooses the transcripts that a page carries, and cuts each down to what a person would read.

Each is compressed on its own and opened on demand, so a page's size costs nothing until it is used.
"""

import base64
import contextlib
import gzip
import json
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

from rollyard.formats.codec import FormatError
from rollyard.ledger.entries import is_pass
from rollyard.ledger.slots import SlotResult
from rollyard.record.stored import load_trajectory
from rollyard.storage import layout
from rollyard.storage.store import NotFound, Store
from rollyard.util.concurrency import prefetched

MAX_TOTAL_BYTES = 20_000_000  # of the page, for all transcripts
MAX_TEXT = 8_000  # characters of one message, tool argument or tool result
MAX_LOG = 20_000  # bytes of one log
MAX_STEPS = 300
_READS_AT_ONCE = 8

_Object = dict[str, Any]


def by_priority(ended: Sequence[SlotResult]) -> list[SlotResult]:
    """Takes turns among agents, outcomes, passes and fails, and covers every task before it repeats one."""
    seen: Counter[Hashable] = Counter()

    def rank(each: SlotResult) -> tuple[int, int, bool]:
        passed = is_pass(each.result.score)
        kind = (each.slot.agent, each.result.outcome, passed)
        seen[kind, each.slot.task] += 1
        repeat = seen[kind, each.slot.task]
        seen[repeat, kind] += 1
        return repeat, seen[repeat, kind], passed

    return sorted((each for each in ended if each.result.attempt), key=rank)


async def embed(store: Store, ended: Sequence[SlotResult], limit: int) -> dict[str, str]:
    """Packed transcripts by slot name."""

    async def pack(each: SlotResult) -> tuple[str, str]:
        transcript = await _read(store, layout.Artifacts(each.result.artifacts).attempt(each.result.attempt))
        data = gzip.compress(json.dumps(transcript).encode(), compresslevel=6, mtime=0)
        return each.slot.name, base64.b64encode(data).decode()

    packed, size = {}, 0
    async with contextlib.aclosing(prefetched(pack, by_priority(ended)[:limit], _READS_AT_ONCE)) as reads:
        async for name, text in reads:
            size += len(text)
            if size > MAX_TOTAL_BYTES:
                break
            packed[name] = text
    return packed


async def _read(store: Store, attempt: str) -> _Object:
    transcript: _Object = {
        "grader": await _log(store, layout.join(attempt, layout.GRADER_LOG)),
        "agent": await _log(store, layout.join(attempt, layout.AGENT_LOG)),
    }
    try:
        trajectory = await load_trajectory(store, attempt)
    except FormatError as error:
        return {**transcript, "steps": [], "problem": str(error)}
    return {**transcript, "steps": shorten(trajectory or {})}


async def _log(store: Store, uri: str) -> str | None:
    """Its start and its end: a test runner says what failed last."""
    head, tail, size = b"", b"", 0
    try:
        async for chunk in store.stream(uri):
            head += chunk[: MAX_LOG // 4 - len(head)]
            tail, size = (tail + chunk)[-MAX_LOG:], size + len(chunk)
    except NotFound:
        return None
    if size > MAX_LOG:
        tail = head + f"\n[... {size - MAX_LOG:,} bytes left out ...]\n".encode() + tail[len(head) :]
    return tail.decode(errors="replace")


def shorten(trajectory: Mapping[str, Any]) -> list[_Object]:
    """An ATIF trajectory as a flat list, with each sub-agent's steps after a note that names it."""
    steps = list(_steps(trajectory))
    if len(steps) > MAX_STEPS:
        note = {"note": f"{len(steps) - MAX_STEPS:,} steps left out"}
        steps[MAX_STEPS // 2 : -MAX_STEPS // 2] = [note]
    return steps


def _steps(trajectory: Mapping[str, Any]) -> Iterator[_Object]:
    yield from map(_step, trajectory.get("steps") or [])
    for child in trajectory.get("subagent_trajectories") or []:
        yield {"note": f"Side session {child.get('trajectory_id') or ''}"}
        yield from _steps(child)


def _step(step: Mapping[str, Any]) -> _Object:
    calls = step.get("tool_calls") or []
    results: dict[str | None, list[str]] = {}
    known = {call.get("tool_call_id") for call in calls}
    for result in (step.get("observation") or {}).get("results") or []:
        source = result.get("source_call_id")
        results.setdefault(source if source in known else None, []).append(_text(result.get("content")))
    return {
        "id": step.get("step_id"),
        "source": step.get("source"),
        "text": _text(step.get("message")),
        "reasoning": _text(step.get("reasoning_content")),
        "tokens": (step.get("metrics") or {}).get("completion_tokens"),
        "calls": [
            {
                "name": _text(call.get("function_name")),
                "arguments": [(key, _text(value)) for key, value in (call.get("arguments") or {}).items()],
                "results": results.pop(call.get("tool_call_id"), []),
            }
            for call in calls
        ],
        "results": results.get(None, []),
    }


def _text(content: object) -> str:
    if content is None:
        return ""
    if isinstance(content, list) and content and all(map(_is_part, content)):
        content = "\n".join(part.get("text") or f"[{part['type']}]" for part in content)
    text = content if isinstance(content, str) else json.dumps(content, indent=1, ensure_ascii=False)
    if len(text) <= MAX_TEXT:
        return text
    half = MAX_TEXT // 2
    return f"{text[:half]}\n[... {len(text) - MAX_TEXT:,} characters left out ...]\n{text[-half:]}"


def _is_part(value: object) -> bool:
    return (
        isinstance(value, dict)
        and value.get("type") in ("text", "image", "audio")
        and isinstance(value.get("text") or "", str)
    )
