"""Shows a Benchmark as it runs."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import msgspec
from rich.console import RenderableType
from rich.table import Table

from rollyard.cli.progress import LINE_SECONDS, ProgressDisplay
from rollyard.client.follower import Follower
from rollyard.formats.benchmark import BenchmarkPlan, Slot
from rollyard.formats.result import Result
from rollyard.kube.client import Object
from rollyard.ledger.scores import Score
from rollyard.reports.explain import explanation, score_words
from rollyard.reports.terminal import plain, score_table
from rollyard.reports.text import tallied
from rollyard.util.durations import format_duration

_ACTIVE_ROWS = 6
_HEARTBEAT_SECONDS = 60  # some CI systems end a job that prints nothing
_DRAW_SECONDS = 0.25
_UNGRADED_LINES = 20


class BenchmarkView:
    """`brief` leaves out the scores and the single results, for runs in which failures are expected."""

    def __init__(self, display: ProgressDisplay, *, brief: bool = False) -> None:
        self._display, self._brief = display, brief
        self._started = time.monotonic()
        self._drawn = 0.0
        self._notice: str | None = None
        self._ungraded = 0

    def update(self, title: str, follower: Follower, changed: Iterable[int]) -> None:
        results = [follower.results[position] for position in sorted(changed) if position in follower.results]
        if self._display.interactive:
            self._draw(title, follower, results)
        else:
            self._print(title, follower, results)

    def _draw(self, title: str, follower: Follower, results: Iterable[Result]) -> None:
        for result in results:
            if result.reward is None and not self._brief and self._ungraded < _UNGRADED_LINES:
                self._ungraded += 1
                self._display.say(_result_line(result), "yellow")
        if time.monotonic() - self._drawn > _DRAW_SECONDS:
            self._drawn = time.monotonic()
            counts, below = self._counts(title, follower), list(self._details(follower))
            self._display.show(counts, len(follower.results), _total(follower) or None, below)

    def _print(self, title: str, follower: Follower, results: Sequence[Result]) -> None:
        if not self._brief:
            for done, result in enumerate(results, len(follower.results) - len(results) + 1):
                self._display.say(f"[{done}/{_total(follower)}] {_result_line(result)}")
        notice = follower.waiting_for()
        has_news = results or (notice and notice != self._notice)
        if self._display.quiet_seconds > (LINE_SECONDS if has_news else _HEARTBEAT_SECONDS):
            self._notice = notice
            self._display.say("; ".join(filter(None, [self._counts(title, follower), notice])))

    def _details(self, follower: Follower) -> Iterator[RenderableType]:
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

    def _counts(self, title: str, follower: Follower) -> str:
        phases = Counter(child.get("phase") == "Running" for child in follower.active.values())
        parts = [f"{len(follower.results):,}/{_total(follower):,} done" if follower.ledger else "planning"]
        parts += [
            f"{phases[key]:,} {word}" for key, word in ((True, "running"), (False, "starting")) if phases[key]
        ]
        return f"{title}: {', '.join(parts)}, {format_duration(round(time.monotonic() - self._started))}"


def status_scores(status: Object) -> list[Score]:
    """The scores in a Benchmark's status."""
    return [msgspec.convert(entry, Score) for entry in status.get("scores") or []]


def _result_line(result: Result) -> str:
    why = explanation(result) or (result.message if result.reward is None else "")
    return f"{result.task} ({result.agent}): {score_words(result)}, {result.outcome}{why and ': '}{why}"


def _slot_label(plan: BenchmarkPlan, slot: Slot) -> str:
    task = plan.tasks[slot.task].name
    words = [task if len(task) <= 40 else f"...{task[-37:]}"]
    words += [f"({plan.agents[slot.agent].name})"] * (len(plan.agents) > 1)
    return " ".join(words + [f"#{slot.replicate}"] * (plan.rollouts_per_task > 1))


def _total(follower: Follower) -> int:
    return follower.ledger.plan.total if follower.ledger else 0
