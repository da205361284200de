"""rollyard report: a Benchmark's scores, from the store alone."""

import re
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from rollyard.cli import files, options, printing
from rollyard.cli.exits import run_command
from rollyard.client.targets import Target, open_target
from rollyard.formats import codec
from rollyard.reports.compare import compare
from rollyard.reports.page.render import render
from rollyard.reports.page.transcripts import embed
from rollyard.reports.results import RunResults, read_benchmark, read_rollout
from rollyard.reports.spreadsheet import CsvRows, to_csv
from rollyard.reports.summarize import summarize
from rollyard.reports.summary import ReportSummary
from rollyard.reports.terminal import report_parts, report_text
from rollyard.util.errors import RollyardError
from rollyard.util.files import replacing
from rollyard.util.text import printable


class ReportForm(StrEnum):
    """What a report is written as."""

    TEXT = "text"
    JSON = "json"
    CSV = "csv"
    HTML = "html"


_ENDINGS = {
    ".html": ReportForm.HTML,
    ".htm": ReportForm.HTML,
    ".csv": ReportForm.CSV,
    ".json": ReportForm.JSON,
    ".txt": ReportForm.TEXT,
}
# How a report of this or an earlier release begins, in each form.
_SIGNATURE = re.compile(
    rb"[^\n]*: [\d,]+ of [\d,]+ rollouts ended\n"
    rb'|\{\s*"formatVersion": \d+,\s*"namespace": "[^"]*",\s*"name": "[^"]*",\s*"artifacts"'
    rb'|"task","agent","(replicate","round|scored","unscored)"|"by","value","agent","tasks"'
    rb'|\s*<!doctype html>.{0,999}<meta name="generator" content="rollyard ',
    re.DOTALL,
)


def command(
    target: Annotated[str, typer.Argument(help="benchmark/NAME, rollout/NAME, or its artifacts' URI.")],
    output: Annotated[
        ReportForm | None,
        typer.Option("--output", "-o", help="The form. The default follows --out, or is text."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Write to this file, and print the table.")
    ] = None,
    overwrite: files.Overwrite = False,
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
    rows: Annotated[
        CsvRows | None, typer.Option(help="What a CSV file has a row for. The default is rollouts.")
    ] = None,
    transcripts: Annotated[int, typer.Option(min=0, help="The most transcripts that a page holds.")] = 1000,
    namespace: options.Namespace = None,
    context: options.Context = None,
) -> None:
    """Score a Benchmark, finished or not, as a table, JSON, CSV or one self-contained HTML page."""
    form = files.format_of(out, output, _ENDINGS, "-o") if out else output or ReportForm.TEXT
    if rows and form is not ReportForm.CSV:
        raise typer.BadParameter("it shapes a CSV file: add -o csv", param_hint="--rows")
    if out:
        files.check_replaceable(out, _SIGNATURE, "an earlier report", overwrite=overwrite)

    async def gather() -> tuple[RunResults, RunResults, ReportSummary, dict[str, str]]:
        async with open_target(target, namespace, context, default="benchmark") as found:
            run = other = await _read(found)
            summary = summarize(run, by or ())
            if baseline:
                async with open_target(baseline, namespace, context, default="benchmark") as earlier:
                    other = await _read(earlier)
            if baseline or baseline_agent:
                summary.comparisons = compare(run, other, baseline_agent)
            packed = await embed(found.store, run.ended, transcripts if form is ReportForm.HTML else 0)
            return run, other, summary, packed

    run, other, summary, packed = run_command(gather())
    if out:
        with replacing(out) as file:
            file.write(_encode(form, run, summary, rows, packed))
    if out or form is ReportForm.TEXT:
        printing.console().print(*report_parts(summary), sep="\n")
    else:
        sys.stdout.buffer.write(_encode(form, run, summary, rows, packed))
        for warning in summary.warnings if form is ReportForm.CSV else ():  # it has no place for them
            printing.note(f"warning: {printable(warning)}")
    if out:
        held = (
            f", with transcripts for {len(packed):,} of {summary.done:,}" if form is ReportForm.HTML else ""
        )
        printing.note(f"wrote {out}{held}")
    damaged = [*filter(None, [run.plan_damage, other.plan_damage]), *run.damaged, *other.damaged]
    if damaged:
        raise RollyardError(f"the report is incomplete: {damaged[0]}")


async def _read(target: Target) -> RunResults:
    read = read_benchmark if target.kind == "benchmark" else read_rollout
    return await read(target.store, target.uri)


def _encode(
    form: ReportForm,
    run: RunResults,
    summary: ReportSummary,
    rows: CsvRows | None,
    transcripts: dict[str, str],
) -> bytes:
    match form:
        case ReportForm.JSON:
            return codec.encode(summary, pretty=True)
        case ReportForm.CSV:
            return to_csv(run, summary, rows or CsvRows.ROLLOUTS)
        case ReportForm.HTML:
            return render(run, summary, transcripts)
        case ReportForm.TEXT:
            return report_text(summary).encode()
