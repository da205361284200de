"""Follows a Benchmark to its end and judges it, for `run`, `retry` and `status --watch`."""

import asyncio
import math
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated, Self

import typer
from rich.console import RenderableType
from rich.text import Text

from rollyard.cli import options, printing
from rollyard.cli.benchmark_view import BenchmarkView, status_scores
from rollyard.cli.exits import Exit
from rollyard.cli.progress import ProgressDisplay
from rollyard.client.batch import Batch
from rollyard.client.follower import Follower
from rollyard.formats.outcomes import Outcome
from rollyard.kube.client import Object
from rollyard.ledger.entries import is_lost
from rollyard.ledger.slots import UNREADABLE
from rollyard.reports.explain import flagged_rollouts
from rollyard.reports.regraded import Regraded, changed_scores, regrade_lines
from rollyard.reports.summary import FlaggedRollout
from rollyard.reports.terminal import flagged_lines, key_lines, plain, score_table, warning_line
from rollyard.reports.text import tallied
from rollyard.util.text import counted, listed

_COLOURS = {"Succeeded": "green", "Failed": "red", "Cancelled": "yellow"}
_CANCEL = '{"spec":{"cancel":true}}'


@dataclass(frozen=True)
class Threshold:
    """A share of the rollouts if it is at most 1, and otherwise a count."""

    value: Fraction

    @classmethod
    def parse(cls, text: str) -> Self:
        if match := re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]{1,9})?|\.[0-9]{1,9})(%?)", text):
            value = Fraction(match[1]) / (100 if match[2] else 1)
            if value <= 1 or (value.denominator == 1 and not match[2]):
                return cls(value)
        raise typer.BadParameter("write a share such as 0.95 or 95%, or a count above 1")

    def of(self, total: int) -> int:
        return math.ceil(self.value * total if self.value <= 1 else self.value)


MinGraded = Annotated[
    Threshold | None,
    typer.Option(
        "--min-graded",
        parser=Threshold.parse,
        metavar="SHARE",
        help="Exit with 4 if fewer rollouts were graded: a share (0.95, 95%; 1 is all) or a count above 1.",
    ),
]
Detach = Annotated[bool, typer.Option("--detach", help="Start it and return.")]


def check_can_judge(min_graded: Threshold | None, *, detach: bool) -> None:
    """Refuses a gate that would never be applied."""
    if detach and min_graded:
        raise typer.BadParameter(
            "it needs the run's end, so it cannot go with --detach", param_hint="--min-graded"
        )


async def follow(
    batch: Batch, output: options.Format, min_graded: Threshold | None, context: str | None
) -> Exit:
    """Shows progress until the Benchmark ends, and then prints its scores and what to do next."""
    follower = batch.follower()
    target = f"benchmark/{batch.name}"
    where = ["-n", follower.benchmark["metadata"]["namespace"], *(["--context", context] if context else [])]
    try:
        with ProgressDisplay() as progress:
            view = BenchmarkView(progress)
            async with follower.running():
                async for changed in follower.changes():
                    view.update(target, follower, changed)
    except asyncio.CancelledError:
        cancel = ["kubectl", "patch", "ryb", batch.name, *where, "--type=merge", "-p", _CANCEL]
        printing.note(f"\nDetached: {target} keeps running.")
        printing.note(f"  to reattach:  {shlex.join(['rollyard', 'status', target, *where, '--watch'])}")
        printing.note(f"  to cancel:    {shlex.join(cancel)}")
        raise
    regraded = await changed_scores(follower.ledger) if follower.ledger else None
    print_benchmark(follower.benchmark, output, _flagged(follower), regraded)
    for line in _advice(follower, shlex.join(["rollyard", "retry", target, *where])):
        printing.note(line)
    return _judge(follower, min_graded)


def print_benchmark(
    benchmark: Object,
    output: options.Format,
    flagged: Mapping[str, list[FlaggedRollout]] | None = None,
    regraded: Regraded | None = None,
) -> None:
    """Its status, and for one that was followed its tampered, doubtful and regraded rollouts."""
    if output == options.Format.JSON:
        changes = {"regrade": regraded} if regraded else {}
        printing.print_json({**as_data("Benchmark", benchmark), **(flagged or {}), **changes})
        return
    console = printing.console()
    for part in _describe(benchmark["metadata"]["name"], benchmark.get("status") or {}, flagged or {}):
        console.print(part, soft_wrap=isinstance(part, Text))
    for line in regrade_lines(regraded) if regraded else ():
        console.print(plain(line), soft_wrap=True)


def as_data(kind: str, resource: Object) -> Object:
    """The resource's status, with what names it."""
    metadata = resource["metadata"]
    return {
        "kind": kind,
        "namespace": metadata["namespace"],
        "name": metadata["name"],
        **resource.get("status", {}),
    }


def _describe(
    name: str, status: Object, flagged: Mapping[str, list[FlaggedRollout]]
) -> Iterator[RenderableType]:
    phase = status.get("phase", "Pending")
    headline = plain(f"benchmark/{name}  ", "bold").append(plain(phase, _COLOURS.get(phase, "")))
    yield headline.append(
        f"  {status.get('done', 0):,}/{status['total']:,} done" if "total" in status else ""
    )
    if status.get("message"):
        yield plain(status["message"])
    if status.get("outcomes"):
        yield plain(tallied(status["outcomes"]))
        yield ""
        yield score_table(scores := status_scores(status))
        yield from key_lines(scores)
        for word, rollouts in flagged.items():
            yield from flagged_lines(word, rollouts)
        yield ""
        yield from (warning_line(f"{score.agent}: {score.message}") for score in scores if score.message)
    if status.get("broken"):
        yield plain(f"{counted(status['broken'], 'task')} could not run (plan.json lists all):", "yellow")
        for task in status.get("brokenTasks", []):
            yield plain(f"  {task['name']}: {task['reason']}")
    if "artifacts" in status:
        yield plain(f"artifacts: {status['artifacts']}")


def _flagged(follower: Follower) -> dict[str, list[FlaggedRollout]]:
    size = follower.benchmark["spec"].get("rolloutsPerTask", 1)
    return flagged_rollouts((position % size, each) for position, each in sorted(follower.results.items()))


def _advice(follower: Follower, retry: str) -> Iterator[str]:
    unscored = [result for result in follower.results.values() if result.score is None]
    if damaged := [result.message for result in unscored if result.outcome == UNREADABLE]:
        yield f"{counted(len(damaged), 'damaged result')}: {listed(damaged, 3)}"
    lost = sum(map(is_lost, unscored))
    if lost and not follower.benchmark["spec"].get("cancel"):
        yield f"To run the {counted(lost, 'lost rollout')} again: {retry}"
    if others := sum(result.outcome != Outcome.NOT_REGRADABLE for result in unscored) - lost:
        yield f"A retry leaves {counted(others, 'unscored rollout')} alone: the agent may be the cause"


def _judge(follower: Follower, min_graded: Threshold | None) -> Exit:
    if follower.benchmark["status"]["phase"] != "Succeeded" or follower.ledger is None:
        return Exit.RUN_FAILED
    plan = follower.ledger.plan
    # A task that could not run counts against the threshold, or a broken dataset would pass the gate.
    total = plan.total + len(plan.broken) * len(plan.agents) * plan.rollouts_per_task
    graded = sum(result.reward is not None for result in follower.results.values())
    if min_graded and graded < min_graded.of(total):
        printing.note(
            f"Only {graded:,} of {total:,} were graded; --min-graded asks for {min_graded.of(total):,}."
        )
        return Exit.TOO_FEW
    return Exit.OK
