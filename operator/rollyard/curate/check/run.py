"""Proves on the cluster which tasks work: the oracle must pass, and nop must not.

A pod is spent only where it can change a verdict. A further candidate runs only if the one before it failed,
and nop runs only if the oracle passed.
"""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from rollyard.client.result import RolloutResult
from rollyard.curate.check.rollouts import CheckRollouts
from rollyard.curate.check.variants import CheckedTask, Variant
from rollyard.curate.check.verdicts import (
    Finding,
    OracleLogs,
    depends_on_solution,
    furthest,
    judge_failure,
    judge_nop,
    passes,
)
from rollyard.kube.client import Object
from rollyard.ledger.slots import READS_AT_ONCE
from rollyard.storage import layout
from rollyard.util.concurrency import prefetched

_LOG_BYTES = 1 << 20


@dataclass(frozen=True)
class Trial:
    """One task under one isolation."""

    finding: Finding
    variant: Variant | None = None
    oracle: str | None = None  # the artifacts of the rollouts that decided it
    nop: str | None = None


async def check(
    runs: CheckRollouts, tasks: Sequence[CheckedTask], settings: Mapping[str, Object]
) -> dict[str, dict[str, Trial]]:
    """`settings` names each way to run the rollouts. Returns, under the same names, every task's trial.

    The solution is chosen under the first, so that a disagreement is never down to a different solution.
    """
    known = {task.name: Trial(task.finding) for task in tasks if task.finding}
    variants = {task.name: task.variants for task in tasks if task.variants}
    trials = {}
    for label, options in settings.items():
        tried = await _try(runs, variants, options, f" under {label}" if len(settings) > 1 else "")
        variants = {name: [trial.variant] for name, trial in tried.items() if trial.variant}
        trials[label] = known | tried
    return trials


async def _try(
    runs: CheckRollouts, variants: Mapping[str, list[Variant]], options: Object, under: str
) -> dict[str, Trial]:
    failures: dict[str, list[Trial]] = {}
    solved: dict[str, tuple[Variant, RolloutResult]] = {}
    open_names = list(variants)
    for number in itertools.count():
        turn = {name: variants[name][number] for name in open_names if number < len(variants[name])}
        if not turn:
            break
        title = (f"Candidate {number + 1}" if number else "Oracle") + under
        results = await runs.run(title, "oracle", options, [variant.task for variant in turn.values()])
        solved |= {name: (turn[name], result) for name, result in results.items() if passes(result.record)}
        failed = [(turn[name], result) for name, result in results.items() if name not in solved]
        async for name, trial in prefetched(_failure, failed, READS_AT_ONCE):
            failures.setdefault(name, []).append(trial)
        open_names = [
            name for name in turn if name not in solved and depends_on_solution(results[name].record)
        ]

    nops = await runs.run(f"Nop{under}", "nop", options, [variant.task for variant, _ in solved.values()])
    return {name: _furthest(tried) for name, tried in failures.items()} | {
        name: Trial(judge_nop(nops[name].record), variant, oracle.artifacts, nops[name].artifacts)
        for name, (variant, oracle) in solved.items()
    }


async def _failure(failed: tuple[Variant, RolloutResult]) -> tuple[str, Trial]:
    variant, oracle = failed
    logs = [(await oracle.read(file) or b"")[-_LOG_BYTES:] for file in (layout.AGENT_LOG, layout.GRADER_LOG)]
    finding = judge_failure(
        oracle.record, OracleLogs(*(log.decode(errors="replace") for log in logs)), variant.task.instruction
    )
    return variant.task.manifest.name, Trial(finding, variant, oracle.artifacts)


def _furthest(tried: list[Trial]) -> Trial:
    trial = tried[furthest([trial.finding for trial in tried])]
    if len(tried) == 1:
        return trial
    detail = f"{trial.finding.detail} (the best of {len(tried)} candidates)"
    return replace(trial, finding=replace(trial.finding, detail=detail))
