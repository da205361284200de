"""Chooses the transcripts that a page carries, and cuts each down to what a person would read.

Each is compressed on its own and opened on demand, so a page's size costs nothing until it is used.
"""

import base64
import contextlib
import gzip
import json
import re
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

from rollyard.formats.codec import FormatError
from rollyard.ledger.entries import is_pass
from rollyard.ledger.slots import SlotResult
from rollyard.record.stored import read_trajectory
from rollyard.record.trajectory import Trajectory
from rollyard.reports.steps import ReadableStep, readable_steps
from rollyard.storage import layout
from rollyard.storage.store import NotFound, Store
from rollyard.util.concurrency import prefetched
from rollyard.util.text import printable

MAX_TOTAL_BYTES = 20_000_000  # of the page, for all transcripts
MAX_TEXT = 8_000  # characters of one message, tool argument or tool result
MAX_LOG = 20_000  # bytes of one log
MAX_STEPS = 300
_READS_AT_ONCE = 8
_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")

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
        trajectory = await read_trajectory(store, attempt)
    except FormatError as error:
        return {**transcript, "steps": [], "problem": _text(str(error))}
    return {**transcript, "steps": _shorten(trajectory) if trajectory else []}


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
    return _without_controls(tail.decode(errors="replace"))


def _shorten(trajectory: Trajectory) -> list[_Object]:
    steps = [
        {"note": _text(step)} if isinstance(step, str) else _step(step) for step in readable_steps(trajectory)
    ]
    if len(steps) > MAX_STEPS:
        note = {"note": f"{len(steps) - MAX_STEPS:,} steps left out"}
        steps[MAX_STEPS // 2 : -MAX_STEPS // 2] = [note]
    return steps


def _step(step: ReadableStep) -> _Object:
    calls = [
        {
            "name": _text(call.name),
            "arguments": [(_text(key), _text(value)) for key, value in call.arguments],
            "result": call.result and _text(call.result),
        }
        for call in step.calls
    ]
    texts = {"source": _text(step.source), "text": _text(step.text), "reasoning": _text(step.reasoning)}
    return {"id": step.number, **texts, "tokens": step.tokens, "calls": calls}


def _text(text: str) -> str:
    if len(text) > MAX_TEXT:
        half = MAX_TEXT // 2
        text = f"{text[:half]}\n[... {len(text) - MAX_TEXT:,} characters left out ...]\n{text[-half:]}"
    return _without_controls(text)


def _without_controls(text: str) -> str:
    """Colours are dropped, and whatever else a terminal would obey is spelled out."""
    return printable(_COLOUR.sub("", text).replace("\r\n", "\n"), keep="\n\t")
