"""Proves on the cluster which tasks work: the oracle must pass, and nop must not.

A pod is spent only where it can change a verdict. A further candidate runs only if the one before it failed,
the oracle is repeated only once it has passed, and nop runs only if it passed every time.
"""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from rollyard.client.result import RolloutResult
from rollyard.curate.check.rollouts import CheckRollouts
from rollyard.curate.check.variants import CheckedTask, Variant
from rollyard.curate.check.verdicts import (
    OracleLogs,
    TaskFinding,
    TaskVerdict,
    depends_on_solution,
    furthest,
    judge_nop,
    judge_oracle,
    passes,
    telling_failure,
)
from rollyard.kube.client import Object
from rollyard.ledger.slots import READS_AT_ONCE
from rollyard.storage import layout
from rollyard.util.concurrency import prefetched

_LOG_BYTES = 1 << 20


@dataclass(frozen=True)
class CheckRules:
    """What a task must do to pass."""

    repeats: int = 5  # of the oracle and of nop; a task that fails every other time gets past five 1 in 32
    nop_limit: float = 0.5  # doing nothing must get less


@dataclass(frozen=True)
class Trial:
    """One task under one isolation."""

    finding: TaskFinding
    variant: Variant | None = None
    oracle: str | None = None  # the artifacts of the rollouts that decided it
    nop: str | None = None


async def check(
    runs: CheckRollouts, tasks: Sequence[CheckedTask], settings: Mapping[str, Object], rules: CheckRules
) -> dict[str, dict[str, Trial]]:
    """`settings` names each way to run the rollouts. Returns, under the same names, every task's trial.

    The solution is chosen under the first, so that a disagreement is never down to a different solution.
    """
    known = {task.name: Trial(task.finding) for task in tasks if task.finding}
    variants = {task.name: task.variants for task in tasks if task.variants}
    trials = {}
    for label, options in settings.items():
        tried = await _try(runs, variants, options, rules, f" under {label}" if len(settings) > 1 else "")
        variants = {name: [trial.variant] for name, trial in tried.items() if trial.variant}
        trials[label] = known | tried
    return trials


async def _try(
    runs: CheckRollouts, variants: Mapping[str, list[Variant]], options: Object, rules: CheckRules, under: str
) -> dict[str, Trial]:
    failures: dict[str, list[Trial]] = {}
    solved: dict[str, tuple[Variant, RolloutResult]] = {}
    open_names = list(variants)
    for number in itertools.count():
        turn = {name: variants[name][number] for name in open_names if number < len(variants[name])}
        if not turn:
            break
        title = (f"Candidate {number + 1}" if number else "Oracle") + under
        results = await runs.run(title, "oracle", options, [variant.task for variant in turn.values()], 1)
        passing = [turn[name].task for name, each in results.items() if _all_pass(each)]
        results |= await runs.run(f"{title}, repeated", "oracle", options, passing, rules.repeats)
        solved |= {name: (turn[name], each[0]) for name, each in results.items() if _all_pass(each)}
        failed = [(turn[name], each) for name, each in results.items() if name not in solved]
        open_names = []
        async for name, trial, try_next in prefetched(_failure, failed, READS_AT_ONCE):
            failures.setdefault(name, []).append(trial)
            open_names += [name] * try_next

    trials = {name: _furthest(tried) for name, tried in failures.items()}
    nops = await runs.run(
        f"Nop{under}", "nop", options, [each.task for each, _ in solved.values()], rules.repeats
    )
    for name, (variant, oracle) in solved.items():
        finding, index = judge_nop([nop.record for nop in nops[name]], rules.nop_limit)
        trials[name] = Trial(finding, variant, oracle.artifacts, nops[name][index].artifacts)
    return trials


def _all_pass(results: list[RolloutResult]) -> bool:
    return all(passes(result.record) for result in results)


async def _failure(failed: tuple[Variant, list[RolloutResult]]) -> tuple[str, Trial, bool]:
    """Also says whether to try the next candidate. Against flaky tests, each would be one more draw."""
    variant, results = failed
    records = [result.record for result in results]
    oracle = results[telling_failure(records) or 0]
    logs = [(await oracle.read(file) or b"")[-_LOG_BYTES:] for file in (layout.AGENT_LOG, layout.GRADER_LOG)]
    texts = OracleLogs(*(log.decode(errors="replace") for log in logs))
    finding = judge_oracle(records, oracle.record, texts, variant.task.instruction)
    try_next = depends_on_solution(oracle.record) and finding.verdict != TaskVerdict.FLAKY
    return variant.task.manifest.name, Trial(finding, variant, oracle.artifacts), try_next


def _furthest(tried: list[Trial]) -> Trial:
    trial = tried[furthest([trial.finding for trial in tried])]
    if len(tried) == 1:
        return trial
    detail = f"{trial.finding.detail} (the best of {len(tried)} candidates)"
    return replace(trial, finding=replace(trial.finding, detail=detail))
