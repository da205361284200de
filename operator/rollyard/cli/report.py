"""rollyard report: the scores of one Benchmark or of several, from the store alone."""

import itertools
import re
import sys
from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path
from typing import Annotated, NamedTuple

import typer
from rich.console import RenderableType

from rollyard.cli import files, options, printing
from rollyard.cli.exits import run_command
from rollyard.cli.progress import ProgressDisplay
from rollyard.cli.reading import read_run
from rollyard.client.targets import open_targets
from rollyard.formats import codec
from rollyard.reports.compare import compare
from rollyard.reports.page import embed
from rollyard.reports.page.data import Side
from rollyard.reports.page.render import report_page, runs_page
from rollyard.reports.results import RunResults
from rollyard.reports.several import RunsSummary, summarize_runs
from rollyard.reports.spreadsheet import CsvRows, csv_lines
from rollyard.reports.summarize import summarize
from rollyard.reports.summary import ReportSummary
from rollyard.reports.terminal import as_text, report_parts
from rollyard.reports.terminal_runs import runs_parts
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
    rb'|\{\s*"formatVersion": \d+,\s*"checkpointTag"'
    rb'|("run",)?("task","agent","(replicate","round|scored","unscored)"|"by","value","agent","tasks")'
    rb'|\s*<!doctype html>.{0,999}<meta name="generator" content="rollyard ',
    re.DOTALL,
)


class _Report(NamedTuple):
    """`summary` is of the only run, or else of them all."""

    runs: list[tuple[RunResults, ReportSummary]]
    summary: ReportSummary | RunsSummary
    sides: list[tuple[RunResults, dict[int, str]]]  # of a page, each with its packed transcripts
    damaged: list[str]


def command(
    names: Annotated[
        list[str],
        typer.Argument(metavar="TARGET...", help="benchmark/NAME, rollout/NAME, or its artifacts' URI."),
    ],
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
    checkpoint_tag: Annotated[
        str | None,
        typer.Option(metavar="TAG", help="Of several runs: the tag whose number is the curve's axis."),
    ] = None,
    rows: Annotated[
        CsvRows | None, typer.Option(help="What a CSV file has a row for. The default is rollouts.")
    ] = None,
    transcripts: Annotated[int, typer.Option(min=0, help="The most transcripts that a page holds.")] = 1000,
    namespace: options.Namespace = None,
    context: options.Context = None,
) -> None:
    """Score a Benchmark, finished or not, as a table, JSON, CSV or one self-contained HTML page.

    Several give a table of their models, and a curve over checkpoints.
    """
    form = files.format_of(out, output, _ENDINGS, "-o") if out else output or ReportForm.TEXT
    if rows and form is not ReportForm.CSV:
        raise typer.BadParameter("it shapes a CSV file: add -o csv", param_hint="--rows")
    if checkpoint_tag and len(names) == 1:
        raise typer.BadParameter("it orders several runs: name them all", param_hint="--checkpoint-tag")
    if out:
        files.check_replaceable(out, _SIGNATURE, "an earlier report", overwrite=overwrite)

    async def gather() -> _Report:
        async with open_targets([*names, *filter(None, [baseline])], namespace, context) as found:
            targets = {target.uri: target for target in found}
            with ProgressDisplay() as display:
                read = {uri: await read_run(target, display) for uri, target in targets.items()}
            other = read[found[-1].uri] if baseline else None
            chosen = dict.fromkeys(target.uri for target in found[: len(names)])
            runs = [(read[uri], summarize(read[uri], by or ())) for uri in chosen]
            for run, summary in runs:
                if baseline_agent or (other and (run is not other or len(runs) == 1)):
                    alone = len(runs) > 1 and run is other and len(run.plan.agents) == 1
                    summary.comparisons = [] if alone else compare(run, other or run, baseline_agent)
            damaged = [line for run in read.values() for line in (run.plan_damage, *run.damaged) if line]
            if len(runs) > 1:
                together = summarize_runs([(run.plan, summary) for run, summary in runs], checkpoint_tag)
                return _Report(runs, together, [], damaged)
            flipped = {flip.task for each in summary.comparisons for flip in each.gained + each.lost}
            sides = [
                (
                    run,
                    await embed.pack_transcripts(
                        targets[uri].store, run, transcripts, 1 / len(read), flipped
                    ),
                )
                for uri, run in read.items()
                if form is ReportForm.HTML
            ]
            return _Report(runs, summary, sides, damaged)

    report = run_command(gather())
    pieces = (piece.encode() for piece in _encode(form, report, rows or CsvRows.ROLLOUTS))
    if out:
        with replacing(out) as file:
            file.writelines(pieces)
    if out or form is ReportForm.TEXT:
        printing.console().print(*_parts(report.summary), sep="\n")
    else:
        sys.stdout.buffer.writelines(pieces)
        for warning in report.summary.warnings if form is ReportForm.CSV else ():  # it has no place for them
            printing.note(f"warning: {printable(warning)}")
    if out:
        printing.note(f"wrote {out}{_held(report)}")
    if report.damaged:
        raise RollyardError(f"the report is incomplete: {report.damaged[0]}")


def _parts(summary: ReportSummary | RunsSummary) -> Iterable[RenderableType]:
    return runs_parts(summary) if isinstance(summary, RunsSummary) else report_parts(summary)


def _held(report: _Report) -> str:
    held = sum(len(transcripts) for _, transcripts in report.sides)
    stored = sum(run.tally.done for run, _ in report.sides)
    rest = "; `rollyard view` shows all" if held < stored else ""
    return f", with transcripts for {held:,} of {stored:,}{rest}" if report.sides else ""


def _encode(form: ReportForm, report: _Report, rows: CsvRows) -> Iterable[str]:
    """A generator, so that a large report is never in memory whole."""
    summary = report.summary
    if form is ReportForm.JSON:
        yield codec.encode(summary, pretty=True).decode()
    elif form is ReportForm.CSV:
        yield from csv_lines(report.runs, rows)
    elif form is ReportForm.TEXT:
        yield as_text(_parts(summary))
    elif isinstance(summary, RunsSummary):
        yield from runs_page(summary)
    else:
        packed = (embed.pieces(number, *side) for number, side in enumerate(report.sides))
        yield from report_page(
            [Side(run) for run, _ in report.sides],
            summary,
            packed=itertools.chain.from_iterable(packed),
            transcripts=sum(len(transcripts) for _, transcripts in report.sides),
        )
