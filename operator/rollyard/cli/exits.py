"""How a command ends: its exit codes, and Ctrl-C."""

import asyncio
from collections.abc import Coroutine
from enum import IntEnum
from typing import Any, TypeVar

import typer

T = TypeVar("T")


class Exit(IntEnum):
    """The exit codes of every command."""

    OK = 0
    ERROR = 1  # any RollyardError
    USAGE = 2
    RUN_FAILED = 3  # the Benchmark failed, stalled or was cancelled
    TOO_FEW = 4  # a threshold such as --min-graded was missed
    INTERRUPTED = 130


def run_command(coroutine: Coroutine[Any, Any, T]) -> T:
    """Runs a command's coroutine. Ctrl-C cancels it and exits with 130."""
    try:
        return asyncio.run(coroutine)
    except KeyboardInterrupt:
        raise typer.Exit(Exit.INTERRUPTED) from None
