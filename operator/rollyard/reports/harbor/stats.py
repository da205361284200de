"""A Harbor job's result.json, added up from its trials as Harbor does it."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from rollyard.formats.benchmark import BenchmarkPlan
from rollyard.reports.harbor.steps import Json
from rollyard.reports.harbor.trials import HarborTrial, dataset_name, job_id, model_info
from rollyard.reports.summary import AgentSummary

_TOTALS = ("n_input_tokens", "n_cache_tokens", "n_output_tokens", "cost_usd")


class _Evals:
    """One agent's trials, by what they got."""

    def __init__(self) -> None:
        self.valid = 0
        self.rewards: dict[str, dict[float, list[str]]] = defaultdict(lambda: defaultdict(list))
        self.exceptions: dict[str, list[str]] = defaultdict(list)

    def stats(self, agent: AgentSummary) -> Json:
        means = {key: mean for key, mean in agent.mean_rewards.items() if key in self.rewards}
        means |= {} if agent.mean_reward is None else {"reward": agent.mean_reward}
        metric = {"mean": means["reward"]} if list(means) == ["reward"] else means
        return {
            "n_trials": self.valid,
            "n_errors": sum(map(len, self.exceptions.values())),
            "metrics": [metric] if metric else [],
            "pass_at_k": {k: chance for k, chance in agent.pass_at_k.items() if k != "1"},
            "reward_stats": self.rewards,
            "exception_stats": self.exceptions,
        }


class JobStats:
    """Takes the trials one by one, and keeps only their names."""

    def __init__(self, plan: BenchmarkPlan, scores: Sequence[AgentSummary]) -> None:
        self._plan, self._scores = plan, scores
        self._evals = {score.agent: _Evals() for score in scores}
        self._totals: dict[str, float] = defaultdict(int)
        self._counts: Counter[str] = Counter()
        self._last = plan.created

    def add(self, trial: HarborTrial) -> None:
        result, evals = trial.result, self._evals[trial.result["agent_info"]["name"]]
        self._counts["completed"] += 1
        self._last = max(self._last, result["finished_at"] or "")
        if graded := result["verifier_result"]:
            evals.valid += 1
            for key, value in graded["rewards"].items():
                evals.rewards[key][value].append(trial.name)
        if error := result["exception_info"]:
            evals.exceptions[error["exception_type"]].append(trial.name)
            self._counts["errored"] += 1
            self._counts["cancelled"] += error["exception_type"] == "CancelledError"
        for key in _TOTALS:
            if (value := result["agent_result"][key]) is not None:
                self._totals[key] += value

    def result(self, retries: int) -> Json:
        plan, counts = self._plan, self._counts
        pending = plan.total - counts["completed"]
        return {
            "id": job_id(plan),
            "started_at": plan.created or self._last,
            "updated_at": self._last,
            "finished_at": None if pending else self._last,
            "n_total_trials": plan.total,
            "stats": {
                **{f"n_{name}_trials": counts[name] for name in ("completed", "errored", "cancelled")},
                "n_pending_trials": pending,
                "n_retries": retries,
                "evals": {self._key(each): self._evals[each.agent].stats(each) for each in self._scores},
                **self._totals,
            },
        }

    def _key(self, agent: AgentSummary) -> str:
        model = model_info(agent)
        return "__".join([agent.agent, *([model["name"]] if model else []), dataset_name(self._plan)])
