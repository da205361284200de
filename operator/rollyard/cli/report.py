"""rollyard report: a Benchmark's scores, from the store alone."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from rollyard.cli import options, printing
from rollyard.cli.exits import run_command
from rollyard.client.targets import Target, open_target
from rollyard.formats import codec
from rollyard.reports.compare import compare
from rollyard.reports.page.render import render
from rollyard.reports.page.transcripts import embed
from rollyard.reports.results import RunResults, read_benchmark, read_rollout
from rollyard.reports.spreadsheet import Rows, to_csv
from rollyard.reports.summarize import summarize
from rollyard.reports.summary import ReportSummary
from rollyard.reports.terminal import report_parts, report_text
from rollyard.util.errors import RollyardError
from rollyard.util.files import replacing


class Form(StrEnum):
    TEXT = "text"
    JSON = "json"
    CSV = "csv"
    HTML = "html"


_SUFFIXES = {".txt": Form.TEXT, ".json": Form.JSON, ".csv": Form.CSV, ".html": Form.HTML, ".htm": Form.HTML}


def command(
    target: Annotated[str, typer.Argument(help="benchmark/NAME, rollout/NAME, or its artifacts' URI.")],
    output: Annotated[
        Form | None, typer.Option("--output", "-o", help="The form. The default follows --out, or is text.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Write to this file, and print the table.")
    ] = None,
    by: Annotated[
        list[str] | None, typer.Option(metavar="metadata.KEY", help="Also score each group. Repeatable.")
    ] = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="TARGET", help="A Benchmark to compare with, task by task.")
    ] = None,
    baseline_agent: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The agent to compare with: the baseline's, or else this run's."),
    ] = None,
    rows: Annotated[Rows, typer.Option(help="What a CSV file has a row for.")] = Rows.ROLLOUTS,
    transcripts: Annotated[int, typer.Option(min=0, help="The most transcripts that a page holds.")] = 1000,
    namespace: options.Namespace = None,
    context: options.Context = None,
) -> None:
    """Score a Benchmark, finished or not, as a table, JSON, CSV or one self-contained HTML page."""
    form = output or (_SUFFIXES.get(out.suffix.lower()) if out else Form.TEXT)
    if form is None:
        raise typer.BadParameter("end it in .html, .csv, .json or .txt, or add -o", param_hint="--out")

    async def gather() -> tuple[RunResults, RunResults, ReportSummary, dict[str, str]]:
        async with open_target(target, namespace, context, default="benchmark") as found:
            run = other = await _read(found)
            summary = summarize(run, by or ())
            if baseline:
                async with open_target(baseline, namespace, context, default="benchmark") as earlier:
                    other = await _read(earlier)
            if baseline or baseline_agent:
                summary.comparisons = compare(run, other, baseline_agent)
            packed = await embed(found.store, run.ended, transcripts if form is Form.HTML else 0)
            return run, other, summary, packed

    run, other, summary, packed = run_command(gather())
    if out:
        with replacing(out) as file:
            file.write(_encode(form, run, summary, rows, packed))
    if out or form is Form.TEXT:
        printing.console().print(*report_parts(summary), sep="\n")
    else:
        sys.stdout.buffer.write(_encode(form, run, summary, rows, packed))
    if out:
        held = f", with transcripts for {len(packed):,} of {summary.done:,}" if form is Form.HTML else ""
        printing.note(f"wrote {out}{held}")
    if damaged := run.damaged or other.damaged:  # CSV has no place for a warning
        raise RollyardError(f"the report is incomplete: {printing.plain(damaged[0])}")


async def _read(target: Target) -> RunResults:
    read = read_benchmark if target.kind == "benchmark" else read_rollout
    return await read(target.store, target.uri)


def _encode(
    form: Form, run: RunResults, summary: ReportSummary, rows: Rows, transcripts: dict[str, str]
) -> bytes:
    match form:
        case Form.JSON:
            return codec.encode(summary, pretty=True)
        case Form.CSV:
            return to_csv(run, summary, rows)
        case Form.HTML:
            return render(run, summary, transcripts)
        case Form.TEXT:
            return report_text(summary).encode()
