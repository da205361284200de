"""rollyard show --follow: a rollout's turns as they are made, and then its verdict."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable, Iterator

from rich.text import Text

from rollyard.api.rollout import TERMINAL_PHASES
from rollyard.cli import printing, transcript
from rollyard.client import attempts, targets
from rollyard.client.attempts import ChosenRollout, NothingStored, RolloutChoice
from rollyard.client.connection import RETRY_FOR, connect
from rollyard.client.targets import KindName, NotStarted, Target
from rollyard.formats.codec import FormatError
from rollyard.ledger.slots import read_result, stored_attempts
from rollyard.record.stored import JournalTail, read_trajectory
from rollyard.record.trajectory import Trajectory
from rollyard.reports.steps import ReadableStep, Section, readable_steps
from rollyard.reports.terminal import warning_line
from rollyard.storage.store import through_outage
from rollyard.util.text import printable

POLL_SECONDS = 1

Refresh = Callable[[], Awaitable[Target]]


class TurnPrinter:
    """Lays out what a growing trajectory has that it has not laid out before.

    It goes by content, since later calls can renumber steps and move them to another session.
    """

    def __init__(self, *, full: bool) -> None:
        self._full = full
        self._shown: Counter[Hashable] = Counter()
        self._announced: str | None = None

    def news(self, trajectory: Trajectory) -> Iterator[Text]:
        seen: Counter[Hashable] = Counter()
        session = "Turns"
        for step in readable_steps(trajectory):
            if isinstance(step, Section):
                session = step.title
            elif isinstance(step, ReadableStep):
                for key, lines in transcript.step_parts(step, full=self._full):
                    seen[digest := hash(key)] += 1
                    if seen[digest] > self._shown[digest]:
                        if session != self._announced:
                            self._announced = session
                            yield transcript.heading(printable(session))
                        yield from lines
        self._shown |= seen


async def opened(
    text: str, namespace: str | None, context: str | None, default: KindName, stack: contextlib.AsyncExitStack
) -> Refresh:
    """Returns what gives the target as it is now. That waits for one that has not started."""
    if "://" in text:
        target = await stack.enter_async_context(targets.open_target(text, namespace, context))
        return lambda: asyncio.sleep(0, target)
    targets.parse(text, default)
    connection = await stack.enter_async_context(connect(namespace, context))
    waiting = _Notes()

    async def refresh() -> Target:
        while True:
            try:
                return await connection.retried(lambda: targets.resolve(connection, text, default))
            except NotStarted as error:
                waiting.say(f"Waiting: {error}")
                await asyncio.sleep(POLL_SECONDS)

    return refresh


async def follow(refresh: Refresh, choice: RolloutChoice, *, full: bool) -> tuple[Target, ChosenRollout]:
    """Prints turns until the rollout has ended, and returns it as it then is."""
    console, notes = printing.console(), _Notes()
    target, found = await _begun(refresh, choice, notes)
    store, artifacts = target.store, found.artifacts
    number, printer = 0, TurnPrinter(full=full)
    tail: JournalTail | None = None

    async def poll() -> bool:
        nonlocal number, printer, tail, found
        result = await read_result(store, artifacts)  # first, so that no turn before it is missed
        latest = max(await stored_attempts(store, artifacts), default=0)
        if (now := result.attempt or latest if result else latest) != number:
            number, printer = now, TurnPrinter(full=full)
            tail = stack.enter_context(JournalTail(store, artifacts.attempt(number)))
            if number > 1:
                console.print(transcript.heading(f"Attempt {number}"))
        try:
            if tail:
                news = await (read_trajectory(store, artifacts.attempt(number)) if result else tail.grown())
                for line in printer.news(news) if news else ():
                    console.print(line, soft_wrap=True)
        except FormatError as error:
            console.print(warning_line(f"the turns cannot be read: {error}"), soft_wrap=True)
            tail = None
        found = ChosenRollout(artifacts, result, found.slot)
        return result is not None

    with contextlib.ExitStack() as stack:
        # An ending that the store refused is in the status alone.
        while not (await through_outage(poll, RETRY_FOR) or _has_ended(target)):
            notes.say(_status(target).get("message", "") if target.kind == "rollout" else "")
            await asyncio.sleep(POLL_SECONDS)
            target = await refresh()
    return target, found


async def _begun(refresh: Refresh, choice: RolloutChoice, notes: "_Notes") -> tuple[Target, ChosenRollout]:
    while True:
        target = await refresh()
        try:
            return target, await attempts.find_current(target, choice)
        except NothingStored as error:
            if _has_ended(target):
                raise
            notes.say(f"Waiting: {error}")
        await asyncio.sleep(POLL_SECONDS)


def _status(target: Target) -> dict[str, str]:
    return (target.resource or {}).get("status") or {}


def _has_ended(target: Target) -> bool:
    return _status(target).get("phase") in TERMINAL_PHASES


class _Notes:
    """Says each new thing once, on stderr."""

    def __init__(self) -> None:
        self._last = ""

    def say(self, text: str) -> None:
        if text and text != self._last:
            self._last = text
            printing.note(printable(text))
