"""What list, push, patch and build share: some options, and how to name many tasks."""

import os
import shlex
from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated

import typer

from rollyard.tasks.harbor import templates
from rollyard.util.errors import RollyardError
from rollyard.util.text import counted, listed

NAMED = 10

Env = Annotated[
    list[str] | None,
    typer.Option(
        "--env",
        metavar="NAME[=VALUE]",
        help="Give the tasks' ${NAME} this value, or the shell's. A push stores it. Repeatable.",
    ),
]
NoHostEnv = Annotated[
    bool, typer.Option("--no-host-env", help="Take nothing from the shell: --env then needs NAME=VALUE.")
]
OverwriteDataset = Annotated[
    bool, typer.Option("--overwrite", help="Also drop or replace tasks that were pushed from another folder.")
]
Strict = Annotated[bool, typer.Option("--strict", help="Exit with 1 unless every task is ready to run.")]


def variables(named: list[str] | None, no_host_env: bool = False) -> dict[str, str]:
    """The values that --env names."""
    if no_host_env and (bare := next((each for each in named or () if "=" not in each), None)):
        raise RollyardError(
            f"--env {bare} takes the shell's value, which --no-host-env forbids: write {bare}=VALUE"
        )
    return templates.named_variables(named or [], os.environ)


def grouped(label: str, pairs: Iterable[tuple[str, str]]) -> Iterator[str]:
    """Each message once, with the tasks that it is about, since generated tasks fail alike."""
    groups: dict[str, list[str]] = {}
    for name, message in pairs:
        groups.setdefault(message, []).append(name)
    for message, names in groups.items():
        yield f"{label}: {listed(names)}: {message}"


def lacking_images(names: Sequence[str], folder: object) -> str:
    """Names the tasks that have no image, and the command that builds one."""
    fix = f"run `rollyard tasks build {shlex.quote(str(folder))}`, unless the chart has builds.repository"
    return f"no image yet for {counted(len(names), 'task')} ({fix}): {listed(names, NAMED)}"
