"""rollyard status"""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Annotated

import typer

from rollyard.api.names import BENCHMARK_LABEL
from rollyard.cli import options, printing
from rollyard.cli.exits import Exit, run_command
from rollyard.cli.follow import MinGraded, Threshold, as_data, follow, print_benchmark
from rollyard.cli.options import Format
from rollyard.client.client import Client
from rollyard.client.connection import Connection
from rollyard.client.targets import KindName, fetch, parse
from rollyard.client.tracker import has_ended, until
from rollyard.kube.client import BENCHMARKS, ROLLOUTS, Object
from rollyard.reports.terminal import new_table, plain
from rollyard.reports.text import figure, short_figure
from rollyard.util.durations import format_duration

_ROWS = 30


def command(
    target: Annotated[
        str | None, typer.Argument(help="benchmark/NAME or rollout/NAME. Without it, the namespace's runs.")
    ] = None,
    watch: Annotated[
        bool, typer.Option("--watch", "-w", help="Follow it to its end, as `run` does.")
    ] = False,
    min_graded: MinGraded = None,
    output: options.Output = Format.TEXT,
    namespace: options.Namespace = None,
    context: options.Context = None,
) -> None:
    """Show how Benchmarks and Rollouts are doing."""
    named = None if target is None else parse(target, default="benchmark")
    if watch and named is None:
        raise typer.BadParameter("name the benchmark or rollout to follow", param_hint="--watch")
    if min_graded and not (watch and named and named[0] == "benchmark"):
        raise typer.BadParameter(
            "it judges a benchmark that is followed with --watch", param_hint="--min-graded"
        )

    async def status() -> Exit:
        async with Client(namespace, context) as client:
            if named is None:
                await _overview(client.connection, output)
            elif watch:
                return await _watch(client, *named, output, min_graded, context)
            else:
                printer = print_benchmark if named[0] == "benchmark" else _print_rollout
                printer(await fetch(client.connection, *named), output)
            return Exit.OK

    raise typer.Exit(run_command(status()))


async def _watch(
    client: Client,
    kind: KindName,
    name: str,
    output: Format,
    min_graded: Threshold | None,
    context: str | None,
) -> Exit:
    if kind == "benchmark":
        return await follow(await client.attach(name), output, min_graded, context)
    said: set[str] = set()

    def narrate(rollout: Object) -> bool:
        message = rollout.get("status", {}).get("message")
        if message and message not in said and not has_ended(rollout):
            said.add(message)
            printing.note(message)
        return has_ended(rollout)

    rollout = await until(client.connection, kind, await fetch(client.connection, kind, name), narrate)
    _print_rollout(rollout, output)
    return Exit.OK if rollout["status"]["phase"] == "Succeeded" else Exit.RUN_FAILED


def _print_rollout(rollout: Object, output: Format) -> None:
    if output == Format.JSON:
        printing.print_json(as_data("Rollout", rollout))
        return
    console, status = printing.console(), rollout.get("status") or {}
    console.print(plain(f"rollout/{rollout['metadata']['name']}  {status.get('phase', 'Pending')}", "bold"))
    for field in (
        "outcome",
        "reward",
        "score",
        "message",
        "doubt",
        "tampering",
        "agent",
        "attempt",
        "artifacts",
    ):
        if (value := status.get(field)) is not None:
            words = value["message"] if isinstance(value, dict) else value
            words = short_figure(words) if isinstance(words, float) else words
            console.print(plain(f"  {field:<10}{words}"), soft_wrap=True)


async def _overview(connection: Connection, output: Format) -> None:
    """Leaves out the Rollouts that a Benchmark owns, since its row sums them up."""
    kube, namespace = connection.kube, connection.namespace
    benchmarks = _newest_first([item async for item in kube.list(BENCHMARKS, namespace)])
    rollouts = _newest_first([item async for item in kube.list(ROLLOUTS, namespace, f"!{BENCHMARK_LABEL}")])
    if output == Format.JSON:
        printing.print_json(
            {
                "benchmarks": [as_data("Benchmark", item) for item in benchmarks],
                "rollouts": [as_data("Rollout", item) for item in rollouts],
            }
        )
        return
    _print_table(
        ["benchmark", "phase", "mean reward"], ["done", "unscored", "age"], map(_benchmark_row, benchmarks)
    )
    if benchmarks and rollouts:
        printing.console().print()
    _print_table(["rollout", "phase", "outcome", "agent"], ["score", "age"], map(_rollout_row, rollouts))
    if not benchmarks and not rollouts:
        printing.note(f"Namespace {namespace} has no Benchmark and no Rollout.")


def _print_table(labels: Sequence[str], figures: Sequence[str], rows: Iterable[list[str]]) -> None:
    table, listed = new_table(labels, figures), list(rows)
    for row in listed[:_ROWS]:
        table.add_row(*map(plain, row))
    if listed:
        printing.console().print(table)
    if len(listed) > _ROWS:
        printing.console().print(f"and {len(listed) - _ROWS:,} older ones: -o json lists all")


def _benchmark_row(benchmark: Object) -> list[str]:
    status = benchmark.get("status") or {}
    scores = status.get("scores") or []
    return [
        benchmark["metadata"]["name"],
        status.get("phase", "Pending"),
        ", ".join(f"{score['agent']} {figure(score.get('meanReward'))}" for score in scores),
        f"{status.get('done', 0):,}/{status['total']:,}" if "total" in status else "-",
        f"{sum(score.get('unscored', 0) for score in scores):,}",
        _age(benchmark),
    ]


def _rollout_row(rollout: Object) -> list[str]:
    status = rollout.get("status") or {}
    words = [status.get("phase", "Pending"), status.get("outcome", "-"), status.get("agent", "-")]
    return [
        rollout["metadata"]["name"],
        *words,
        figure(status.get("score", status.get("reward"))),
        _age(rollout),
    ]


def _newest_first(resources: list[Object]) -> list[Object]:
    return sorted(resources, key=lambda resource: resource["metadata"]["creationTimestamp"], reverse=True)


def _age(resource: Object) -> str:
    created = datetime.fromisoformat(resource["metadata"]["creationTimestamp"])
    return format_duration(max((datetime.now(UTC) - created).total_seconds(), 0), brief=True)
