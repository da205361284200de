"""One attempt's turns and logs, cut down to what a person would read."""

import asyncio
import re
from typing import NamedTuple

from rollyard.formats.codec import FormatError
from rollyard.record.stored import read_trajectory
from rollyard.record.trajectory import Trajectory
from rollyard.reports.page.data import Document
from rollyard.reports.steps import ReadableStep, Section, readable_steps
from rollyard.storage import layout
from rollyard.storage.store import NotFound, Store
from rollyard.util.text import printable

_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")


class Allowance(NamedTuple):
    """Beyond these the middle is left out, and the cut is marked."""

    text: int  # characters of one message, tool argument or tool result
    log: int  # bytes of one log
    steps: int


EMBEDDED = Allowance(8_000, 20_000, 300)
SERVED = Allowance(200_000, 2_000_000, 20_000)


async def read_transcript(store: Store, attempt: str, allowance: Allowance) -> Document:
    """A damaged trajectory costs only the turns."""
    grader, agent, turns = await asyncio.gather(
        read_log(store, layout.join(attempt, layout.GRADER_LOG), allowance.log),
        read_log(store, layout.join(attempt, layout.AGENT_LOG), allowance.log),
        _turns(store, attempt, allowance),
    )
    return {"grader": grader, "agent": agent, **turns}


async def read_log(store: Store, uri: str, limit: int) -> str | None:
    """Its start and its end: a test runner says what failed last."""
    head, tail, size = b"", b"", 0
    try:
        async for chunk in store.stream(uri):
            head += chunk[: limit // 4 - len(head)]
            tail, size = (tail + chunk)[-limit:], size + len(chunk)
    except NotFound:
        return None
    if size > limit:
        tail = head + f"\n[... {size - limit:,} bytes left out ...]\n".encode() + tail[len(head) :]
    return without_controls(tail.decode(errors="replace"))


def holds(transcript: Document, text: str) -> bool:
    """Whether what was said, done or printed holds a lowercase text."""
    texts = [transcript["grader"], transcript["agent"]]
    for step in transcript["steps"]:
        texts += [step.get("text"), step.get("reasoning")]
        for call in step.get("calls", ()):
            texts += [call["name"], call["result"], *(value for _, value in call["arguments"])]
    return any(text in each.lower() for each in texts if each)


def without_controls(text: str) -> str:
    """Colours are dropped, and whatever else a terminal would obey is spelled out."""
    return printable(_COLOUR.sub("", text).replace("\r\n", "\n"), keep="\n\t")


async def _turns(store: Store, attempt: str, allowance: Allowance) -> Document:
    try:
        trajectory = await read_trajectory(store, attempt)
    except FormatError as error:
        return {"steps": [], "problem": _text(str(error), allowance.text)}
    return {"steps": _shorten(trajectory, allowance) if trajectory else []}


def _shorten(trajectory: Trajectory, allowance: Allowance) -> list[Document]:
    steps, most = list(readable_steps(trajectory)), allowance.steps
    if len(steps) > most:
        steps[most // 2 : -most // 2] = [f"{len(steps) - most:,} steps left out"]
    return [_step(step, allowance.text) for step in steps]


def _step(step: ReadableStep | Section | str, limit: int) -> Document:
    if isinstance(step, Section):
        return {"heading": _text(step.title, limit)}
    if isinstance(step, str):
        return {"note": _text(step, limit)}
    calls = [
        {
            "name": _text(call.name, limit),
            "arguments": [(_text(key, limit), _text(value, limit)) for key, value in call.arguments],
            "result": call.result and _text(call.result, limit),
        }
        for call in step.calls
    ]
    texts = {name: _text(getattr(step, name), limit) for name in ("source", "text", "reasoning")}
    return {"id": step.number, **texts, "tokens": step.tokens, "calls": calls}


def _text(text: str, limit: int) -> str:
    if len(text) > limit:
        half = limit // 2
        text = f"{text[:half]}\n[... {len(text) - limit:,} characters left out ...]\n{text[-half:]}"
    return without_controls(text)
