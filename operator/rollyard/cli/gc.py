"""rollyard gc: deletes old runs from the store."""

import functools
import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Annotated

import typer
from rich.filesize import decimal

from rollyard.cli import options, printing
from rollyard.cli.exits import run_command
from rollyard.cli.progress import ProgressDisplay
from rollyard.client import garbage
from rollyard.client.connection import connect
from rollyard.client.garbage import RunFolder
from rollyard.reports.terminal import new_table, plain
from rollyard.util.durations import format_duration, parse_duration
from rollyard.util.text import counted


def _age(text: str) -> timedelta:
    days = re.match(r"([0-9]{1,5})d", text)
    rest = text[days.end() :] if days else text
    try:
        return timedelta(int(days[1]) if days else 0, 0 if days and not rest else parse_duration(rest))
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not an age: write it like 30d, 12h or 1d12h") from None


def command(
    older_than: Annotated[
        timedelta,
        typer.Option(parser=_age, metavar="AGE", help="How long a run has not been written to: 30d, 12h."),
    ],
    yes: Annotated[
        bool, typer.Option("--yes", help="Delete what is listed. Without it, nothing is.")
    ] = False,
    output: options.Output = options.Format.TEXT,
    namespace: options.Namespace = None,
    context: options.Context = None,
) -> None:
    """List the namespace's old runs in the store and, with --yes, delete them for good.

    A run stays while its Benchmark or Rollout exists, or a regrade of it stays. Datasets are never deleted.
    """

    async def collect() -> None:
        before, deleted = datetime.now(UTC) - older_than, []
        async with connect(namespace, context) as connection:
            store, root = connection.store, connection.tenant.store.url
            live = functools.partial(garbage.live_references, connection)
            with ProgressDisplay() as display:
                folders = await garbage.survey(
                    store, root, connection.namespace, lambda *count: display.show("listing runs", *count)
                )
            old = garbage.old_folders(folders, await live(), before)
            listed = [folder for folder in old if not folder.kept_for]
            if old and (yes or output is options.Format.TEXT):
                _print_list(old, stderr=output is options.Format.JSON)
            if yes:
                with ProgressDisplay() as display:
                    async for folder in garbage.delete_old(store, folders, before, live):
                        deleted.append(folder)
                        display.show(
                            f"deleted {len(deleted):,}/{len(listed):,} runs", len(deleted), len(listed)
                        )
        if output is options.Format.JSON:
            printing.print_json({"runs": [_as_data(folder, yes and not folder.kept_for) for folder in old]})
        for folder in (folder for folder in listed if folder.kept_for):
            printing.note(f"Kept {folder.uri} after all: {folder.kept_for}")
        printing.note(_closing(deleted if yes else listed, len(folders), yes=yes))

    run_command(collect())


def _print_list(old: Sequence[RunFolder], *, stderr: bool) -> None:
    table, now = new_table(["run", "action"], ["age", "files", "size"]), datetime.now(UTC)
    for folder in old:
        age = format_duration((now - (folder.modified or now)).total_seconds(), brief=True)
        action = plain(f"keep: {folder.kept_for}", "dim") if folder.kept_for else plain("delete", "red")
        table.add_row(plain(folder.uri), action, age, f"{folder.files:,}", decimal(folder.bytes))
    printing.console(stderr=stderr).print(table)


def _as_data(folder: RunFolder, deleted: bool) -> dict[str, object]:
    sizes = {"files": folder.files, "bytes": folder.bytes, "modified": folder.modified}
    return {"artifacts": folder.uri, **sizes, "keptFor": folder.kept_for, "deleted": deleted}


def _closing(folders: Sequence[RunFolder], stored: int, *, yes: bool) -> str:
    if not folders:
        return f"Nothing to delete, of {counted(stored, 'stored run')}."
    what = (
        f"{len(folders):,} of {counted(stored, 'stored run')}, {decimal(sum(each.bytes for each in folders))}"
    )
    return f"Deleted {what}." if yes else f"Nothing was deleted. Add --yes to delete {what}."
