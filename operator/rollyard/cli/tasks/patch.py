"""rollyard tasks patch"""

from pathlib import Path
from typing import Annotated

import typer

from rollyard.cli import options, printing
from rollyard.cli.exits import Exit
from rollyard.cli.options import Format
from rollyard.cli.progress import ProgressDisplay
from rollyard.curate.patch.image_counts import NearMatch
from rollyard.curate.patch.run import Patcher, PatchOptions, PatchResult, PatchStatus
from rollyard.formats.codec import Message
from rollyard.util.text import counted

_ADVICE = 5
_LABELS = {
    PatchStatus.PATCHED: "partly patched",
    PatchStatus.LEFT_ALONE: "left alone",
    PatchStatus.FAILED: "failed",
}


class PatchSummary(Message, kw_only=True):
    """What `-o json` prints."""

    counts: dict[str, int]
    written: int
    workdirs: int
    images_before: int
    images_after: int
    tasks: list[PatchResult]  # only those with a reason or a warning, so that it stays small
    nearest: list[NearMatch]


def command(
    sources: Annotated[list[Path], typer.Argument(metavar="SOURCE...", help="Folders or tarballs of tasks.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the patched tasks go.")],
    preamble: Annotated[
        bool, typer.Option("--preamble", help="Prepend a set-up note, for runners with only /setup_files.")
    ] = False,
    max_images: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Exit with 4 if more distinct images remain.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Report, and write nothing.")] = False,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Update a task in DIR that differs. Its solution is kept.")
    ] = False,
    max_unpacked_mb: Annotated[
        int | None, typer.Option(min=1, help="Per tarball. The default is 200 times its size, at least 256.")
    ] = None,
    output: options.Output = Format.TEXT,
) -> None:
    """Move per-task COPY data to setup_files/, so that tasks share images. The sources stay untouched."""
    limit = max_unpacked_mb and max_unpacked_mb << 20
    noted = []
    with ProgressDisplay() as progress:
        patch = Patcher(PatchOptions(out, preamble, dry_run, overwrite, limit), progress.show)
        for done, outcome in enumerate(patch.run(sources), 1):
            progress.show(f"{counted(done, 'task')} so far, {counted(len(patch.after), 'image')}")
            if output == Format.JSON:
                noted += [outcome] * bool(outcome.reason or outcome.warnings)
                continue
            if outcome.reason:
                progress.say(f"{_LABELS[outcome.status]}: {outcome.name}: {outcome.reason}")
            for warning in outcome.warnings:
                progress.say(f"{outcome.name}: {warning}")
    too_many = max_images is not None and len(patch.after) > max_images
    summary = PatchSummary(
        counts={status.value: patch.counts[status] for status in PatchStatus},
        written=patch.written,
        workdirs=patch.workdirs,
        images_before=len(patch.before),
        images_after=len(patch.after),
        tasks=noted,
        nearest=patch.after.nearest(_ADVICE) if too_many else [],
    )
    if output == Format.JSON:
        printing.print_json(summary)
    else:
        print(printing.plain("\n".join(_lines(summary, out, dry_run))), flush=True)
    if too_many:
        _advise(summary, max_images)
        raise typer.Exit(Exit.TOO_FEW)
    if patch.counts[PatchStatus.FAILED]:
        raise typer.Exit(Exit.ERROR)


def _lines(summary: PatchSummary, out: Path, dry_run: bool) -> list[str]:
    total = sum(summary.counts.values())
    there = total - summary.counts[PatchStatus.FAILED] - summary.written
    parts = ", ".join(f"{number:,} {status}" for status, number in summary.counts.items() if number)
    workdirs = f"; {summary.workdirs:,} given a working directory" if summary.workdirs else ""
    return [
        f"{counted(total, 'task')}: {parts}{workdirs}",
        f"Distinct images: {summary.images_before:,} before, {summary.images_after:,} after",
        "Dry run: nothing was written"
        if dry_run
        else f"Wrote {summary.written:,} to {out}; {there:,} already there",
    ]


def _advise(summary: PatchSummary, limit: int | None) -> None:
    printing.note(f"{summary.images_after:,} images remain and --max-images is {limit}. These differ least:")
    for match in summary.nearest:
        first, second = (counted(tasks, "task") for tasks in (match.first_tasks, match.second_tasks))
        printing.note(f"  - {match.first} ({first}) and + {match.second} ({second})")
        for line in match.difference:
            printing.note(f"      {line[:200]}")
    printing.note("Give such tasks one Dockerfile, or move a COPY below the last RUN, and patch again.")
