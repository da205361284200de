"""What list, push, patch and build share: some options, a progress line, and how to name many tasks."""

import contextlib
import os
import shlex
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated

import typer
from rich.live import Live
from rich.text import Text

from rollyard.cli import options
from rollyard.tasks.harbor import templates
from rollyard.util.text import counted, listed

NAMED = 10
_LINE_SECONDS = 10

Env = Annotated[
    list[str] | None,
    typer.Option(
        "--env",
        metavar="NAME[=VALUE]",
        help="Give the tasks' ${NAME} this value, or the shell's. A push stores it. Repeatable.",
    ),
]
OverwriteDataset = Annotated[
    bool, typer.Option("--overwrite", help="Also drop or replace tasks that were pushed from another folder.")
]
Strict = Annotated[bool, typer.Option("--strict", help="Exit with 1 unless every task is ready to run.")]


def variables(named: list[str] | None) -> dict[str, str]:
    """The values that --env names."""
    return templates.named_variables(named or [], os.environ)


def grouped(label: str, pairs: Iterable[tuple[str, str]]) -> Iterator[str]:
    """Generated tasks fail alike, so each message is said once, with the tasks that it is about."""
    groups: dict[str, list[str]] = {}
    for name, message in pairs:
        groups.setdefault(message, []).append(name)
    for message, names in groups.items():
        yield f"{label}: {listed(names)}: {message}"


def lacking_images(names: Sequence[str], folder: object) -> str:
    fix = f"run `rollyard tasks build {shlex.quote(str(folder))}`"
    return f"no image yet for {counted(len(names), 'task')} ({fix}): {listed(names, NAMED)}"


class Meter:
    """Progress on stderr: one line redrawn on a terminal, and a new line now and then anywhere else."""

    def __init__(self) -> None:
        self._console = options.console(stderr=True)
        self._live = Live(console=self._console, auto_refresh=False, transient=True, redirect_stdout=False)
        self._shown = time.monotonic()

    @contextlib.contextmanager
    def shown(self) -> Iterator["Meter"]:
        with self._live if self._console.is_interactive else contextlib.nullcontext():
            yield self

    def show(self, doing: str) -> None:
        interactive = self._console.is_interactive
        if time.monotonic() - self._shown > (0.1 if interactive else _LINE_SECONDS):
            self._shown = time.monotonic()
            if interactive:
                self._live.update(Text(options.plain(doing), no_wrap=True), refresh=True)
            else:
                self.say(doing)

    def say(self, line: str) -> None:
        self._console.print(options.plain(line), soft_wrap=True)
