"""What a retry changes in a Benchmark's spec. Pure."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from rollyard.api.benchmark import Endpoint
from rollyard.client.specs import validated
from rollyard.client.tracker import has_ended
from rollyard.formats.benchmark import BenchmarkPlan
from rollyard.kube.client import Object
from rollyard.ledger.scoreboard import Scoreboard
from rollyard.util.errors import RollyardError
from rollyard.util.text import listed

ANY_AGENT = "*"


@dataclass
class RetryPlan:
    """What a retry does with the unscored slots, each counted by its outcome."""

    lost: Counter[str] = field(default_factory=Counter)  # they run again, and their new results count
    redrawn: Counter[str] = field(default_factory=Counter)  # they run again, and their first results count
    left_alone: Counter[str] = field(default_factory=Counter)  # their agent may have caused the ending
    changes: Object = field(default_factory=dict)  # to the spec; none if there is nothing to do


def plan_retry(
    benchmark: Object, board: Scoreboard | None, *, redraw: bool, base_urls: Mapping[str, str]
) -> RetryPlan:
    """`board` is None until the Benchmark has a plan. A URL under the key ANY_AGENT is for all others."""
    spec, status = benchmark["spec"], benchmark.get("status") or {}
    if spec.get("cancel"):
        name = benchmark["metadata"]["name"]
        raise RollyardError(f"benchmark/{name} was cancelled, which is final: run it under a new name")
    retry, number = RetryPlan(), spec.get("retryRound", 0) + 1
    for position, entry in board.counted.items() if board else ():
        if board and board.is_due(position, number, redraw=True):
            kind = retry.lost if entry.lost else retry.redrawn if redraw else retry.left_alone
            kind[entry.outcome] += 1
    if base_urls:
        retry.changes["endpoints"] = _endpoints(base_urls, board.plan if board else None)
    ended = has_ended(benchmark)
    halted = any(condition.get("reason") == "Halted" for condition in status.get("conditions", []))
    stopped_short = halted or (ended and status.get("done", 0) < status.get("total", 1))
    # Rollouts that are still calling the old server may yet be lost, and a new round takes them up.
    if retry.lost or retry.redrawn or stopped_short or (base_urls and not ended):
        retry.changes["retryRound"] = number
    if retry.redrawn:
        retry.changes["redrawRound"] = number
    return retry


def _endpoints(base_urls: Mapping[str, str], plan: BenchmarkPlan | None) -> Object:
    models = (
        {agent.name: agent.spec["model"] for agent in plan.agents if "model" in agent.spec} if plan else {}
    )
    named = {name: url for name, url in base_urls.items() if name != ANY_AGENT}
    if plan and not models:
        raise RollyardError(f"no agent of benchmark/{plan.name} has a model, so none takes a base URL")
    if plan and (unknown := sorted(named.keys() - models.keys())):
        raise RollyardError(
            f"benchmark/{plan.name} has no agent {unknown[0]!r} with a model: try {listed(list(models))}"
        )
    if ANY_AGENT in base_urls:
        others = [name for name in models if name not in named]
        if len({models[name].get("baseURL") for name in others}) != 1:
            choices = f", for each of {listed(list(models))} that has moved" if models else ""
            raise RollyardError(
                f"cannot tell whose server {base_urls[ANY_AGENT]} is: write AGENT=URL{choices}"
            )
        named |= dict.fromkeys(others, base_urls[ANY_AGENT])
    return {name: validated(Endpoint, {"baseURL": url}, repr(url)).dump() for name, url in named.items()}
