"""Whatever weakens a run's scores, a sentence each."""

from collections import Counter
from collections.abc import Iterator, Sequence

from rollyard.reports.results import RunResults
from rollyard.reports.summary import AgentSummary
from rollyard.reports.text import figure, short_figure, tallied
from rollyard.util.text import counted, listed


def run_warnings(run: RunResults, scores: Sequence[AgentSummary]) -> Iterator[str]:
    """Those of the whole run, and then each agent's."""
    agents = run.tally.agents
    if missing := run.plan.total - run.tally.done:
        yield f"{missing:,} of {counted(run.plan.total, 'rollout')} with no result: the scores are partial"
    if run.plan_damage:
        yield run.plan_damage
    if damaged := run.damaged:
        yield f"{counted(len(damaged), 'damaged result')} left out: {listed(damaged, 3)}"
    unscored: Counter[str] = Counter()
    for (scored, outcome, _), count in (item for agent in agents for item in agent.endings.items()):
        unscored[outcome] += 0 if scored else count
    if unscored := +unscored:
        yield f"{counted(unscored.total(), 'unscored rollout')} left out of the means: {tallied(unscored)}"
    if charged := sum(agent.charged for agent in agents):
        yield f"{counted(charged, 'doubtful rollout')} counted in the means: the bounds allow for any score"
    if unmetered := sum(agent.unmetered for agent in agents):
        yield f"{counted(unmetered, 'rollout')} with unknown token usage left out of the mean tokens"
    if unpriced := sum(agent.unpriced for agent in agents if agent.cost is not None):
        yield f"{counted(unpriced, 'rollout')} of unknown cost left out of the costs: the total is too low"
    if broken := [task.name for task in run.plan.broken]:
        yield f"{counted(len(broken), 'selected task')} could not run: {listed(broken)}"
    for score, totals in zip(scores, (agent.totals for agent in agents), strict=True):
        if totals.limits != (0, 1):
            yield (
                f"{score.agent} has rewards outside 0..1: its interval and bounds assume the range that was "
                f"seen, {'..'.join(map(short_figure, totals.limits))}, and are too narrow if it is wider"
            )
        yield from _agent_warnings(score)


def _agent_warnings(score: AgentSummary) -> Iterator[str]:
    if score.message:
        yield f"{score.agent}: {score.message}"
    if score.retried:
        slots = counted(sum(score.retried.values()), "slot")
        yield f"{score.agent} was retried in {slots}, which first ended {tallied(score.retried)}"
    if score.redrawn:
        yield (
            f"{score.agent} may have caused {score.redrawn:,} of those endings, so they still count; "
            f"with the new results in their place its mean would be {figure(score.mean_reward_with_redraws)}"
        )
    k, tasks = [("1", score.tasks), *score.pass_at_k_tasks.items()][-1]
    if tasks < score.tasks:
        yield f"{score.agent}'s pass@{k} rests on the {tasks:,} of {score.tasks:,} tasks scored {k} times"
    for name, values in score.provenance.items():
        if len(values) > 1:
            yield f"{score.agent}'s rollouts do not share one {name}: {listed(values)}"
