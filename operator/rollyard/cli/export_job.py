"""rollyard export --harbor-job"""

import shlex
from collections.abc import Iterator
from pathlib import Path

import typer

from rollyard.cli import options, printing
from rollyard.cli.exits import Exit, run_command
from rollyard.cli.progress import ProgressDisplay
from rollyard.cli.reading import read_run
from rollyard.client.targets import open_target
from rollyard.reports.harbor.job import JobSummary, check_free, write_job
from rollyard.util.text import counted, listed, printable


def export_job(
    name: str, folder: Path, output: options.Format, namespace: str | None, context: str | None
) -> None:
    """Writes one run as a Harbor job. A damaged file is named, and makes the command fail at its end."""
    check_free(folder)

    async def export() -> JobSummary:
        async with open_target(name, namespace, context, default="benchmark") as target:
            with ProgressDisplay() as display:
                run = await read_run(target, display)
                total = run.tally.done
                return await write_job(
                    target.store,
                    run,
                    folder,
                    lambda done: display.show(f"writing {done:,}/{total:,} trials", done, total),
                )

    summary = run_command(export())
    if output is options.Format.JSON:
        printing.print_json(summary)
    else:
        printing.note("\n  ".join(_lines(summary, folder)))
    if summary.errors:
        raise typer.Exit(Exit.ERROR)


def _lines(summary: JobSummary, folder: Path) -> Iterator[str]:
    yield f"wrote {counted(summary.trials, 'trial')} to {folder}"
    if summary.unscored:
        yield f"{summary.unscored:,} unscored: errors with no valid reward, which Harbor's means leave out"
    if summary.doubtful or summary.tampered:
        yield f"{summary.doubtful:,} doubtful and {summary.tampered:,} tampered: each one's error says why"
    if summary.not_ended:
        yield f"left out {summary.not_ended:,}: no result yet"
    if summary.errors:
        yield printable(f"{counted(len(summary.errors), 'damaged file')}: {listed(summary.errors, 10)}")
    yield f"to see it: harbor view {shlex.quote(str(folder.resolve().parent))}"
