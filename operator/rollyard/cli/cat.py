"""rollyard cat"""

import codecs
import sys
from collections.abc import AsyncIterator
from typing import Annotated

import typer

from rollyard.cli import options, printing
from rollyard.cli.exits import run_command
from rollyard.client.attempts import RolloutChoice, attempt_number, find
from rollyard.client.targets import Target, open_target
from rollyard.formats import codec
from rollyard.formats.benchmark import PLAN
from rollyard.record.stored import load_trajectory
from rollyard.storage import layout
from rollyard.storage.store import NotFound, Store
from rollyard.util.errors import RollyardError


def command(
    target: options.TargetArgument,
    file: Annotated[
        str | None, typer.Argument(help="Such as trajectory.json, samples.jsonl, agent.log or grader.log.")
    ] = None,
    task: options.TaskChoice = None,
    agent: options.AgentChoice = None,
    replicate: options.ReplicateChoice = None,
    attempt: options.AttemptChoice = None,
    namespace: options.Namespace = None,
    context: options.Context = None,
) -> None:
    """Print result.json, or a file of the attempt that counted. Of a whole Benchmark, print plan.json.

    A pipe or a file gets the exact bytes. On a terminal, control characters are spelled out.
    """
    if file is not None and not layout.is_under(layout.join("s3://attempt", file), "s3://attempt"):
        raise RollyardError(f"{file!r} is not a file of an attempt: write a name such as grader.log")

    async def cat() -> None:
        async with open_target(target, namespace, context, default="rollout") as opened:
            await _write(_read(opened, RolloutChoice(task, agent, replicate), attempt, file))

    run_command(cat())


async def _read(
    target: Target, choice: RolloutChoice, attempt: int | None, file: str | None
) -> AsyncIterator[bytes]:
    if target.kind == "benchmark" and choice == RolloutChoice() and file in (None, PLAN):
        yield await target.store.get(layout.join(target.uri, PLAN))
        return
    found, *others = await find(target, choice)
    if others:
        raise RollyardError(f"{len(others) + 1} rollouts match: choose one with --agent and --replicate")
    if file is None or file == layout.RESULT:
        if found.result is None:
            raise RollyardError(
                "the rollout has not ended, so it has no result.json yet: see `rollyard status`"
            )
        yield await target.store.get(found.artifacts.result)
        return
    number = await attempt_number(target.store, found, attempt)
    if number is None:
        raise RollyardError(
            "no attempt has stored anything" + (f": {found.result.message}" if found.result else " yet")
        )
    async for chunk in _attempt_file(target.store, found.artifacts.attempt(number), file):
        yield chunk


async def _attempt_file(store: Store, folder: str, file: str) -> AsyncIterator[bytes]:
    if await store.exists(uri := layout.join(folder, file)):
        async for chunk in store.stream(uri):
            yield chunk
    elif file == layout.TRAJECTORY and (rebuilt := await load_trajectory(store, folder)):
        yield codec.encode(rebuilt, pretty=True)
    else:
        names = sorted([stored.removeprefix(f"{folder}/") async for stored in store.list(folder)])
        names.sort(key=lambda name: name.startswith(layout.CALLS))
        raise NotFound(f"{folder} has no {file}; it has {', '.join(names[:12]) or 'nothing'}")


async def _write(chunks: AsyncIterator[bytes]) -> None:
    decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace") if sys.stdout.isatty() else None
    async for chunk in chunks:
        if decoder and chunk.startswith(b"\x1f\x8b"):
            raise RollyardError("that file is compressed: redirect it, or pipe it to gunzip or tar tz")
        sys.stdout.buffer.write(printing.plain(decoder.decode(chunk)).encode() if decoder else chunk)
    sys.stdout.buffer.flush()
