"""Every command's progress, on stderr: redrawn in place on a terminal, and as plain lines anywhere else."""

import itertools
import logging
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Self

from rich.console import Console, RenderableType
from rich.progress import BarColumn, Progress, TextColumn
from rich.text import Text

from rollyard.cli import printing
from rollyard.util.text import printable

LINE_SECONDS = 10  # between lines off a terminal

_log = logging.getLogger("rollyard")


class _Bar(Progress):
    """One bar, with whatever is to be drawn below it."""

    below: Sequence[RenderableType] = ()

    def __init__(self, console: Console) -> None:
        columns = BarColumn(20), TextColumn("{task.description}", markup=False)
        super().__init__(
            *columns, console=console, transient=True, redirect_stdout=False, refresh_per_second=5
        )

    def get_renderables(self) -> Iterable[RenderableType]:
        yield from super().get_renderables()
        yield from self.below


class ProgressDisplay(logging.Handler):
    """Use it in a `with`. Logged warnings go through it meanwhile, so that they do not tear the display."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._console = printing.console(stderr=True)
        self._bar = _Bar(self._console)
        self._task = self._bar.add_task("", total=None)
        self._printed = time.monotonic()
        self.interactive = self._console.is_interactive

    def __enter__(self) -> Self:
        _log.addHandler(self)
        if self.interactive:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self.interactive:
            self._bar.stop()
        _log.removeHandler(self)

    @property
    def quiet_seconds(self) -> float:
        """The time since the last line that stays."""
        return time.monotonic() - self._printed

    def emit(self, record: logging.LogRecord) -> None:
        self.say(record.getMessage(), "yellow")

    def say(self, text: str, style: str = "") -> None:
        """Prints a line that stays."""
        self._printed = time.monotonic()
        self._console.print(Text(printable(text), style), soft_wrap=True)

    def show(
        self, doing: str, done: int = 0, total: int | None = None, below: Sequence[RenderableType] = ()
    ) -> None:
        """Says what is being done. Call it as often as you like: off a terminal it prints now and then."""
        if self.interactive:
            self._bar.below = below
            self._bar.tasks[0].total = total  # `update` cannot take a total away
            self._bar.update(self._task, description=printable(doing), completed=done)
        elif self.quiet_seconds > LINE_SECONDS:
            self.say(doing)

    def counter(self, verb: str, total: int) -> Callable[[], None]:
        """Returns what to call after each task."""
        numbers = itertools.count(1)

        def count() -> None:
            done = next(numbers)
            self.show(f"{verb} {done:,}/{total:,} tasks", done, total)

        return count
