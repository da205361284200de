"""rollyard doctor"""

import contextlib
from collections import Counter
from typing import Annotated

import typer
from rich.text import Text

from rollyard.api.agent import AgentSpec
from rollyard.cli import agent_flags, options, printing
from rollyard.cli.exits import Exit, run_command
from rollyard.client.client import Client
from rollyard.client.connection import Connection
from rollyard.client.doctor.agents import specs_of
from rollyard.client.doctor.examine import before_run, examine
from rollyard.client.specs import validated
from rollyard.formats.diagnosis import Diagnosis
from rollyard.kube.client import BENCHMARKS, Object
from rollyard.util.durations import parse_duration
from rollyard.util.errors import RollyardError
from rollyard.util.text import counted, printable

_COLOURS = {"ok": "green", "warning": "yellow", "failed": "red", "skipped": "dim"}


def command(
    agent: Annotated[
        list[str] | None,
        typer.Option(
            "--agent", "-a", help="Also check this agent's model, with four small calls. Repeatable."
        ),
    ] = None,
    model: agent_flags.ModelName = None,
    base_url: agent_flags.BaseUrl = None,
    engine: agent_flags.EngineName = None,
    key_secret: agent_flags.KeySecret = None,
    context_window: agent_flags.ContextWindow = None,
    build_from: Annotated[
        str | None, typer.Option(metavar="IMAGE", help="Also build an image on this base, in the cluster.")
    ] = None,
    timeout: Annotated[
        str, typer.Option(metavar="DURATION", help="How long to wait for a pod that shows no fault.")
    ] = "3m",
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 on a warning too.")] = False,
    output: options.Output = options.Format.TEXT,
    namespace: options.Namespace = None,
    context: options.Context = None,
) -> None:
    """Check a cluster, its store and an agent's model, and name each fix.

    It runs a few small Rollouts, and deletes them. It exits with 1 if a check fails.
    """
    try:
        seconds = parse_duration(timeout)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--timeout") from error
    served = agent_flags.model_fields(model, base_url, engine, key_secret, context_window)
    found: list[Diagnosis] = []

    def note(each: Diagnosis) -> None:
        found.append(each)
        if output == options.Format.TEXT:
            printing.console().print(_lines(each), soft_wrap=True)

    async def run() -> None:
        async with contextlib.AsyncExitStack() as stack:
            try:
                client = await stack.enter_async_context(Client(namespace, context, retry_for=0))
            except RollyardError as error:
                fix = "check that kubectl works, that the chart is installed, and that its users include you"
                note(Diagnosis("cluster", "failed", str(error), fix))
                return
            agents = await _agents(client, agent or [], served)
            checks = examine(client.connection, agents, seconds=seconds, build_from=build_from)
            async for each in checks:
                note(each)

    run_command(run())
    states = Counter(each.state for each in found)
    if output == options.Format.JSON:
        printing.print_json(found)
    else:
        printing.note(f"{counted(states['failed'], 'failure')}, {counted(states['warning'], 'warning')}")
    if states["failed"] or (strict and states["warning"]):
        raise typer.Exit(Exit.ERROR)


async def check_before_run(connection: Connection, benchmark: Object, name: str | None) -> None:
    """Prints the warnings about a Benchmark's spec and its cluster, and raises for any failure.

    A Benchmark that exists is only reattached to, and its results need no key or model any more.
    """

    async def check() -> list[Diagnosis]:
        if name and await connection.kube.get(BENCHMARKS, connection.namespace, name):
            return []
        return await before_run(connection, await specs_of(connection, benchmark))

    found = await connection.retried(check)
    lines = {
        state: [f"{e.check}: {e.message}; to fix it: {e.fix}" for e in found if e.state == state]
        for state in _COLOURS
    }
    for line in lines["warning"]:
        printing.note(f"warning: {line}")
    if lines["failed"]:
        raise RollyardError(
            "\n".join([*lines["failed"], "Nothing was started. --no-checks starts it anyway."])
        )


async def _agents(client: Client, named: list[str], served: Object) -> dict[str, AgentSpec]:
    if served and not named:
        return {"agent": validated(AgentSpec, {"command": ["true"], "model": served}, "the model")}
    fields = await agent_flags.agent_fields(client, named, agent_flags.spec_fields(served), None)
    return await specs_of(client.connection, fields)


def _lines(each: Diagnosis) -> Text:
    text = Text.assemble((f"{each.state:8}", _COLOURS[each.state]), (printable(each.check), "bold"))
    text.append(f": {printable(each.message)}")
    return text.append(f"\n{'':8}fix: {printable(each.fix)}" if each.fix else "")
