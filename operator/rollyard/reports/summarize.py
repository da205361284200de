"""Works out a run's figures. Pure: `reports.results` does the reading."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence

import msgspec

from rollyard.ledger.scores import AgentTotals
from rollyard.ledger.slots import SlotHistory, SlotResult
from rollyard.reports.metadata import group_tasks
from rollyard.reports.results import RunResults
from rollyard.reports.summary import AgentSummary, MetadataGroup, ReportSummary
from rollyard.reports.tally import commonest
from rollyard.reports.warnings import run_warnings

PHASES = ("pending", "setup", "agent", "grading", "upload")


def summarize(run: RunResults, by: Sequence[str] = ()) -> ReportSummary:
    """All of a report but its comparisons. `by` names the metadata keys to group tasks by."""
    plan, tally = run.plan, run.tally
    scores = [_agent(run, index) for index in range(len(plan.agents))]
    return ReportSummary(
        namespace=plan.namespace,
        name=plan.name,
        artifacts=run.uri,
        created=plan.created,
        dataset=plan.dataset,
        git=plan.git,
        regrade_of=plan.regrade_of,
        tags=plan.tags,
        rollouts_per_task=plan.rollouts_per_task,
        total=plan.total,
        done=tally.done,
        replaced=tally.replaced,
        outcomes=commonest(tally.outcomes),
        scores=scores,
        groups=[group for key in dict.fromkeys(by) for group in _groups(run, key)],
        warnings=list(run_warnings(run, scores)),
        broken=plan.broken,
        doubtful=tally.flagged["doubtful"],
        tampered=tally.flagged["tampered"],
        tasks=tally.tasks,
    )


def _agent(run: RunResults, index: int) -> AgentSummary:
    tally, spec = run.tally.agents[index], run.plan.agents[index].spec
    summary = AgentSummary(
        **msgspec.structs.asdict(tally.totals.score()),
        model=(spec.get("model") or {}).get("name")
        or next(iter(tally.provenance.get("servedModel", ())), None),
        outcomes=commonest(tally.outcomes),
        retried=commonest(tally.retried),
        redrawn=tally.redrawn,
        mean_usage={key: total / tally.usage_known[key] for key, total in tally.usage.items()},
        cost=tally.cost,
        cost_per_rollout=tally.money.per_rollout,
        cost_per_solved=tally.money.per_pass,
        tokens_per_solved=tally.tokens.per_pass,
        provenance=tally.provenance,
    )
    if summary.redrawn:
        redraws = (_first_scored(each).entry for each in run.histories if each.counted.slot.agent == index)
        summary.mean_reward_with_redraws = AgentTotals(summary.agent, redraws).score().mean_reward
    if seconds := sorted(tally.durations):
        summary.mean_seconds = {phase: tally.seconds[phase] / len(seconds) for phase in (*PHASES, "total")}
        summary.median_total_seconds = statistics.median(seconds)
        summary.p95_total_seconds = seconds[math.ceil(0.95 * len(seconds)) - 1]
    return summary


def _first_scored(history: SlotHistory) -> SlotResult:
    return next((each for each in history.rounds if each.entry.scored), history.counted)


def _groups(run: RunResults, by: str) -> Iterator[MetadataGroup]:
    groups = group_tasks(run.plan.tasks, by)
    totals = {label: [AgentTotals(agent.name) for agent in run.plan.agents] for label in groups}
    labels_of = defaultdict(list)
    for label, tasks in groups.items():
        for task in tasks:
            labels_of[task].append(label)
    for entry, *_ in run.ended:
        for label in labels_of[entry.slot.task]:
            totals[label][entry.slot.agent].add(entry)
    for label, tasks in groups.items():
        scores = [agent.score() for agent in totals[label]]
        yield MetadataGroup(by=by, value=label, tasks=len(tasks), scores=scores)
