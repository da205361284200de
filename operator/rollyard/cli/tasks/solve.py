"""rollyard tasks solve: reference solutions, written by a model that sees only the instruction."""

import os
import re
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer

from rollyard.cli import options, printing
from rollyard.cli.exits import Exit, run_command
from rollyard.cli.progress import ProgressDisplay
from rollyard.curate.solve.model import SolverSettings
from rollyard.curate.solve.run import SolveOptions, SolveResult, SolveSummary, solve
from rollyard.tasks import folders
from rollyard.util.documents import DocumentError, parse_json
from rollyard.util.durations import parse_duration
from rollyard.util.errors import RollyardError
from rollyard.util.text import counted, decode_text

_MAX_KEY_BYTES = 64 << 10


def command(
    source: Annotated[Path, typer.Argument(metavar="DIR", help="A task, or a folder of tasks.")],
    model: Annotated[str, typer.Option(help="The model's name on the server.")],
    base_url: Annotated[
        str,
        typer.Option(envvar="OPENAI_BASE_URL", help="An OpenAI-compatible server, usually ending in /v1."),
    ],
    out: Annotated[Path | None, typer.Option(help="Copy the tasks here, and write into the copies.")] = None,
    in_place: Annotated[bool, typer.Option("--in-place", help="Write into DIR itself.")] = False,
    candidates: Annotated[
        int, typer.Option(min=1, max=100, help="Scripts for each task, for `tasks check` to choose among.")
    ] = 1,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace solutions, and keep the old ones aside.")
    ] = False,
    api_key_env: Annotated[
        str | None, typer.Option(help="The variable that holds the key.", show_default="OPENAI_API_KEY")
    ] = None,
    api_key_file: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="A file that holds the key.")
    ] = None,
    max_completion_tokens: Annotated[
        int, typer.Option(min=1, help="Reasoning counts against it.")
    ] = SolverSettings.max_completion_tokens,
    temperature: Annotated[float | None, typer.Option(min=0, max=100, help="Not sent unless given.")] = None,
    extra_body: Annotated[str, typer.Option(metavar="JSON", help="Merged into each request.")] = "{}",
    concurrency: Annotated[
        int, typer.Option(min=1, max=1024, help="Requests at once.")
    ] = SolverSettings.concurrency,
    retries: Annotated[
        int, typer.Option(min=0, help="Further tries of one request.")
    ] = SolverSettings.retries,
    timeout: Annotated[str, typer.Option(metavar="DURATION", help="For one try.")] = "30m",
    output: options.Output = options.Format.TEXT,
) -> None:
    """Have a model write solution/solve.sh from instruction.md alone. Run it again to resume."""
    if in_place == (out is not None):
        raise typer.BadParameter("give either --out DIR, to leave the source untouched, or --in-place")
    settings = SolverSettings(
        name=model,
        base_url=base_url,
        api_key=_api_key(api_key_env, api_key_file),
        max_completion_tokens=max_completion_tokens,
        temperature=temperature,
        extra_body=_extra_body(extra_body),
        concurrency=concurrency,
        retries=retries,
        timeout_seconds=_seconds(timeout),
    )
    tasks, progress = list(folders.find(source)), ProgressDisplay()
    states: Counter[str] = Counter()

    def on_done(report: SolveResult) -> None:
        states[report.state] += 1
        for error in dict.fromkeys(report.errors):
            progress.say(
                f"{'failed' if report.state == 'failed' else 'a candidate failed'}: {report.name}: {error}"
            )
        for warning in dict.fromkeys(report.warnings):
            progress.say(f"{report.name}: {warning}")
        progress.show(f"{states.total():,}/{len(tasks):,} tasks, {states['failed']:,} failed")

    printing.note(f"asking {model} to solve {counted(len(tasks), 'task')}")
    with progress:
        summary = run_command(
            solve(SolveOptions(source, out, candidates, overwrite), tasks, settings, on_done)
        )
    if output is options.Format.JSON:
        printing.print_json(summary)
    else:
        _print(summary)
    if summary.stopped:
        raise RollyardError(printing.plain(summary.stopped))
    if summary.failed:
        raise typer.Exit(Exit.ERROR)


def _api_key(variable: str | None, file: Path | None) -> str:
    if variable and file:
        raise typer.BadParameter("give --api-key-env or --api-key-file, and not both")
    if variable and variable not in os.environ:
        raise RollyardError("the variable that --api-key-env names is not set: give its name, not the key")
    if file:
        with file.open("rb") as source:
            return decode_text(source.read(_MAX_KEY_BYTES), "replace").strip()
    # $(cat FILE) drops the NULs of UTF-16 and keeps the byte order mark.
    return re.sub("^[\ufeff\udcff\udcfe]+", "", os.environ.get(variable or "OPENAI_API_KEY", "")).strip()


def _seconds(text: str) -> float:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--timeout") from error


def _extra_body(text: str) -> dict[str, Any]:
    try:
        body = msgspec.convert(parse_json(text, "it"), dict[str, Any])
    except (msgspec.ValidationError, DocumentError) as error:
        raise typer.BadParameter(f"not a JSON object: {error}", param_hint="--extra-body") from error
    if taken := body.keys() & {"messages", "stream"}:
        raise typer.BadParameter(f"it cannot set {' or '.join(sorted(taken))}", param_hint="--extra-body")
    return body


def _print(summary: SolveSummary) -> None:
    untried = summary.total - len(summary.tasks)
    typer.echo(
        f"{summary.written:,} written, {summary.kept:,} had a solution, {summary.failed:,} failed"
        + (f", {untried:,} not finished" if untried else "")
        + f" ({summary.input_tokens:,} tokens in, {summary.output_tokens:,} out)"
    )
    if summary.failed:
        typer.echo("Run the same command again to retry the failed tasks.")
