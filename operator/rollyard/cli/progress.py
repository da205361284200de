"""Shows a Benchmark as it runs: redrawn in place on a terminal, and as plain lines anywhere else."""

import contextlib
import itertools
import logging
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Self

import msgspec
from rich.console import Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from rollyard.cli import options
from rollyard.client.follower import Follower
from rollyard.client.patience import log
from rollyard.client.result import Result
from rollyard.formats.benchmark import BenchmarkPlan, Slot
from rollyard.kube.client import Object
from rollyard.ledger.scores import Score
from rollyard.reports.terminal import plain, score_table
from rollyard.reports.text import tallied
from rollyard.util.durations import format_duration

_ACTIVE_ROWS = 6
_HEARTBEAT_SECONDS = 60  # some CI systems end a job that prints nothing
_NOTICE_SECONDS = 10  # every pod waits for a moment
_UNGRADED_LINES = 20


class Progress(logging.Handler):
    """Writes to stderr. It is also where the client's warnings go, so that they do not tear the display."""

    def __init__(self, *, brief: bool = False) -> None:
        """`brief` leaves out the scores and the single results, for runs in which failures are expected."""
        super().__init__(logging.WARNING)
        self._brief = brief
        self._console = options.console(stderr=True)
        self._live = Live(console=self._console, auto_refresh=False, transient=True, redirect_stdout=False)
        self._started = self._printed = time.monotonic()
        self._drawn = 0.0
        self._notice: str | None = None
        self._ungraded = 0

    @contextlib.contextmanager
    def shown(self) -> Iterator[Self]:
        log.addHandler(self)
        try:
            with self._live if self._console.is_interactive else contextlib.nullcontext():
                yield self
        finally:
            log.removeHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        self.say(record.getMessage(), "yellow")

    def say(self, text: str, style: str = "") -> None:
        self._printed = time.monotonic()
        self._console.print(plain(text, style), soft_wrap=True)

    def step(self, text: str) -> None:
        if self._console.is_interactive:
            self._live.update(plain(text), refresh=True)
        else:
            self.say(text)

    def counter(self, verb: str, total: int) -> Callable[[], None]:
        """Returns what to call after each task."""
        numbers = itertools.count(1)

        def count() -> None:
            done, now = next(numbers), time.monotonic()
            if (
                now - self._drawn > 0.1
                if self._console.is_interactive
                else now - self._printed > _NOTICE_SECONDS
            ):
                self._drawn = now
                self.step(f"{verb} {done:,}/{total:,} tasks")

        return count

    def update(self, title: str, follower: Follower, changed: Iterable[int]) -> None:
        results = [follower.results[position] for position in sorted(changed) if position in follower.results]
        if self._console.is_interactive:
            self._draw(title, follower, results)
        else:
            self._print(title, follower, results)

    def _draw(self, title: str, follower: Follower, results: list[Result]) -> None:
        for result in results:
            if result.reward is None and not self._brief and self._ungraded < _UNGRADED_LINES:
                self._ungraded += 1
                self.say(result_line(result), "yellow")
        if time.monotonic() - self._drawn > 0.25:
            self._drawn = time.monotonic()
            self._live.update(Group(*self._view(title, follower)), refresh=True)

    def _print(self, title: str, follower: Follower, results: list[Result]) -> None:
        quiet, notice = time.monotonic() - self._printed, follower.waiting_for()
        if not self._brief:
            for done, result in enumerate(results, len(follower.results) - len(results) + 1):
                self.say(f"[{done}/{_total(follower)}] {result_line(result)}")
        if results and (not self._brief or quiet < _NOTICE_SECONDS):
            return
        if (
            results
            or quiet > _HEARTBEAT_SECONDS
            or (notice and notice != self._notice and quiet > _NOTICE_SECONDS)
        ):
            self._notice = notice
            self.say("; ".join(filter(None, [f"{title}: {self._counts(follower)}", notice])))

    def _view(self, title: str, follower: Follower) -> Iterator[RenderableType]:
        bar = Table.grid(padding=(0, 2))
        total = _total(follower) or 1
        bar.add_row(ProgressBar(total, len(follower.results), width=20), plain(self._counts(follower)))
        yield plain(title, "bold")
        yield bar
        status = follower.benchmark.get("status") or {}
        if not self._brief and status.get("done"):
            yield plain(tallied(status.get("outcomes") or {}))
            yield score_table(status_scores(status))
        if follower.ledger and follower.active:
            rows = Table.grid(padding=(0, 2))
            for slot, child in sorted(follower.active.items())[:_ACTIVE_ROWS]:
                name = _slot_label(follower.ledger.plan, slot)
                rows.add_row(plain(name, "dim"), plain(child.get("message", "")[:160], "dim"))
            yield rows
        elif notice := follower.waiting_for():
            yield plain(notice, "dim")

    def _counts(self, follower: Follower) -> str:
        phases = Counter(child.get("phase") == "Running" for child in follower.active.values())
        parts = [f"{len(follower.results):,}/{_total(follower):,} done" if follower.ledger else "planning"]
        parts += [
            f"{phases[key]:,} {word}" for key, word in ((True, "running"), (False, "starting")) if phases[key]
        ]
        return ", ".join([*parts, format_duration(round(time.monotonic() - self._started))])


def status_scores(status: Object) -> list[Score]:
    return [msgspec.convert(entry, Score) for entry in status.get("scores") or []]


def result_line(result: Result) -> str:
    if result.reward is None:
        return f"{result.task} ({result.agent}): no reward, {result.outcome}: {result.message}"
    return f"{result.task} ({result.agent}): reward {result.reward:g}, {result.outcome}"


def _slot_label(plan: BenchmarkPlan, slot: Slot) -> str:
    task = plan.tasks[slot.task].name
    words = [task if len(task) <= 40 else f"...{task[-37:]}"]
    words += [f"({plan.agents[slot.agent].name})"] * (len(plan.agents) > 1)
    return " ".join(words + [f"#{slot.replicate}"] * (plan.rollouts_per_task > 1))


def _total(follower: Follower) -> int:
    return follower.ledger.plan.total if follower.ledger else 0
