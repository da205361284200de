"""rollyard export: rows to train on."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from rollyard.cli import files, options, printing
from rollyard.cli.exits import Exit, run_command
from rollyard.cli.export_job import export_job
from rollyard.client.targets import open_targets
from rollyard.reports.export import REASONS, Export, ExportOptions, ExportSummary, open_source
from rollyard.reports.rows import RowKind, parse_conditions
from rollyard.reports.writers import ENDINGS, SIGNATURE, FileFormat, check_installed, open_writer
from rollyard.util.errors import RollyardError
from rollyard.util.files import replacing
from rollyard.util.text import counted, printable

_CONDITIONS = "An outcome, contextLimited, unscored or doubtful. Repeatable, or comma-separated."


def command(
    names: Annotated[
        list[str],
        typer.Argument(metavar="TARGET...", help="benchmark/NAME, rollout/NAME, or its artifacts' URI."),
    ],
    out: Annotated[
        Path | None, typer.Option(dir_okay=False, help="A .jsonl or .parquet file. The default is stdout.")
    ] = None,
    overwrite: files.Overwrite = False,
    form: Annotated[
        FileFormat | None, typer.Option("--format", help="The default follows the ending of --out.")
    ] = None,
    rows: Annotated[
        RowKind | None,
        typer.Option(help="The default is samples if tokens were captured, else conversations."),
    ] = None,
    mask: Annotated[
        list[str] | None,
        typer.Option(metavar="CONDITION", help=f"Keep these rows with no loss. {_CONDITIONS}"),
    ] = None,
    drop: Annotated[
        list[str] | None, typer.Option(metavar="CONDITION", help=f"Leave these rows out. {_CONDITIONS}")
    ] = None,
    all_attempts: Annotated[
        bool, typer.Option("--all-attempts", help="Also write attempts that were retried, with no reward.")
    ] = False,
    harbor_job: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="In place of rows, write one run as a Harbor job into this new folder."
        ),
    ] = None,
    output: Annotated[
        options.Format, typer.Option("--output", "-o", help="How to print the summary.")
    ] = options.Format.TEXT,
    namespace: options.Namespace = None,
    context: options.Context = None,
) -> None:
    """Write training rows as JSONL or Parquet, each joined with its reward, outcome, group and tags."""
    if harbor_job:
        if len(names) > 1 or any([out, overwrite, form, rows, mask, drop, all_attempts]):
            raise typer.BadParameter(
                "it takes one TARGET, and no option about rows", param_hint="--harbor-job"
            )
        export_job(names[0], harbor_job, output, namespace, context)
        return
    selection = ExportOptions(rows, parse_conditions(mask or ()), parse_conditions(drop or ()), all_attempts)
    chosen = files.format_of(out, form, ENDINGS, "--format") if out else form or FileFormat.JSONL
    if out is None and chosen is FileFormat.PARQUET:
        raise typer.BadParameter("Parquet needs a file", param_hint="--out")
    check_installed(chosen)
    if out:
        files.check_replaceable(out, SIGNATURE, "an earlier export", overwrite=overwrite)

    async def export() -> ExportSummary:
        async with contextlib.AsyncExitStack() as stack:
            targets = await stack.enter_async_context(open_targets(names, namespace, context))
            sources = [await open_source(t.store, t.uri, benchmark=t.kind == "benchmark") for t in targets]
            job = Export(sources, selection)
            file = stack.enter_context(replacing(out)) if out else sys.stdout.buffer
            with open_writer(file, chosen, job.summary.kind) as write:
                await job.write_to(write)
            if not job.summary.rows:
                raise RollyardError("\n  ".join(["there is no row to export", *_remarks(job.summary)]))
            return job.summary

    summary = run_command(export())
    if out and output is options.Format.JSON:  # without --out, stdout holds the rows
        printing.print_json(summary)
    else:
        printing.note("\n  ".join([_headline(summary, out), *_remarks(summary)]))
    if summary.errors:
        raise typer.Exit(Exit.ERROR)


def _headline(summary: ExportSummary, out: Path | None) -> str:
    rows = counted(summary.rows, summary.kind.removesuffix("s"))
    tokens = f": {summary.tokens:,} tokens, {summary.trainable_tokens:,} trainable" if summary.tokens else ""
    return f"wrote {rows} from {counted(summary.attempts, 'attempt')} to {out or 'stdout'}{tokens}"


def _remarks(summary: ExportSummary) -> Iterator[str]:
    for condition, count in summary.masked.items():
        yield f"masked {count:,}: {condition}"
    for reason, count in summary.left_out.items():
        yield f"left out {count:,}: {REASONS.get(reason) or f'--drop {reason}'}"
    if summary.rebuilt:
        yield f"rebuilt {summary.rebuilt:,} from the journal: the last calls may be missing"
    if summary.tokens_without_logprob:
        yield f"masked {counted(summary.tokens_without_logprob, 'sampled token')}: the engine gave no logprob"
    if summary.unscored:
        yield f"wrote {summary.unscored:,} with no score: skip those rows, or add --mask or --drop unscored"
    for count, word, condition in (
        (summary.tampered, "tampered", "Tampered"),
        (summary.doubtful, "doubtful", "doubtful"),
    ):
        if count:
            yield f"wrote {count:,} {word}: each row has its `explanation`; --drop {condition} omits them"
    yield from map(printable, [*summary.explanations, *summary.errors])
