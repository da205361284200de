"""A rollout as a Harbor trial's config.json and result.json. Pure.

Harbor averages the rewards of the trials that it holds valid. So a trial is valid exactly if its rollout is
scored, and its `reward` is the score: a 0 that the agent earned ungraded is written out as a 0.
"""

import re
import uuid
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

import msgspec

from rollyard.formats.benchmark import BenchmarkPlan
from rollyard.formats.outcomes import Outcome
from rollyard.formats.result import Result
from rollyard.ledger.slots import SlotResult
from rollyard.reports.explain import explanation
from rollyard.reports.harbor.steps import Json, step_results
from rollyard.reports.summary import AgentSummary

_IDS = uuid.UUID("8f1c5f0e-6f0b-4a52-9d55-0b8f4f7f3c21")  # so that the same run always gets the same ids
# Where Harbor has a name for the ending. It shows any other as it is.
_EXCEPTIONS = {
    Outcome.AGENT_FAILED: "NonZeroAgentExitCodeError",
    Outcome.AGENT_TIMEOUT: "AgentTimeoutError",
    Outcome.CONTEXT_LIMITED: "ContextWindowExceededError",
    Outcome.GRADER_TIMEOUT: "VerifierTimeoutError",
    Outcome.CANCELLED: "CancelledError",
}
_TIMED = {"setup": "environment_setup", "agent": "agent_execution", "grading": "verifier"}


class HarborTrial(NamedTuple):
    """`name` is its folder's too."""

    name: str
    config: Json
    result: Json


def job_id(plan: BenchmarkPlan) -> str:
    """The id of the job that a run becomes."""
    return str(uuid.uuid5(_IDS, f"{plan.namespace}/{plan.name}/{plan.uid}"))


def dataset_name(plan: BenchmarkPlan) -> str:
    """Harbor joins it to the agent's name with two underscores, and splits there again."""
    source = plan.git.url.removesuffix(".git") if plan.git else plan.dataset
    return re.sub("_{2,}", "_", source.rstrip("/").rpartition("/")[2]) or "adhoc"


def agent_config(agent: AgentSummary) -> Json:
    """An agent, in a job's or a trial's config."""
    return {"name": agent.agent, "model_name": agent.model}


def model_info(agent: AgentSummary) -> Json | None:
    """Harbor takes what comes before a first slash for the provider."""
    provider, slash, name = (agent.model or "").partition("/")
    return (
        {"name": name if slash else provider, "provider": provider if slash else None}
        if agent.model
        else None
    )


def trial_of(plan: BenchmarkPlan, agent: AgentSummary, ended: SlotResult) -> HarborTrial:
    """`agent` is the score of the rollout's agent in the run."""
    result, task = ended.result, plan.tasks[ended.slot.task]
    name = f"{re.sub(r'[^A-Za-z0-9_.-]+', '-', task.name)[:64].strip('.-') or 'task'}__{ended.slot.name}"
    source, usage = dataset_name(plan), result.usage
    rewards = _rewards(result, agent)
    config = {
        "task": {"path": task.name, "source": source},
        "trial_name": name,
        "agent": agent_config(agent),
        "job_id": job_id(plan),
    }
    tokens = {"input": usage.input_tokens, "cache": usage.cached_tokens, "output": usage.output_tokens}
    finished = result.completion_time or plan.created or None
    trial = {
        "id": str(uuid.uuid5(_IDS, f"{job_id(plan)}/{ended.slot.name}")),
        "task_name": task.name,
        "trial_name": name,
        "trial_uri": result.artifacts,
        "task_id": {"path": task.name},
        "source": source,
        "task_checksum": task.digest.removeprefix("sha256:"),
        "config": config,
        "agent_info": {
            "name": agent.agent,
            "version": result.provenance.agent_version or "unknown",
            "model_info": model_info(agent),
        },
        "agent_result": {
            **{f"n_{kind}_tokens": count if usage.calls else None for kind, count in tokens.items()},
            "cost_usd": usage.cost,
            "metadata": {"rollyard": msgspec.to_builtins(result) | {"explanation": explanation(result)}},
        },
        "verifier_result": {"rewards": rewards} if rewards else None,
        "exception_info": exception_info(result.outcome, _why(result), finished, valid=bool(rewards)),
        "started_at": result.start_time,
        "finished_at": finished,
        "step_results": step_results(result.steps),
        **_timings(result),
    }
    return HarborTrial(name, config, trial)


def exception_info(outcome: str, why: str | None, when: str | None, *, valid: bool) -> Json | None:
    """Harbor has a table of the errors that leave a valid reward. An override puts our verdict first."""
    if why is None:
        return None
    return {
        "exception_type": next((name for ours, name in _EXCEPTIONS.items() if ours == outcome), outcome),
        "exception_message": why,
        "exception_traceback": f"{outcome}: {why}",
        "occurred_at": when or "1970-01-01T00:00:00Z",
        "policy_override": {"has_valid_reward": valid},
    }


def _why(result: Result) -> str | None:
    """None for a rollout that simply ran to its end."""
    if (why := explanation(result)) or result.outcome != Outcome.COMPLETED or result.score is None:
        return " ".join(filter(None, [result.message, why])) or result.outcome
    return None


def _rewards(result: Result, agent: AgentSummary) -> dict[str, float]:
    """Empty for a rollout that our means leave out."""
    keys: Sequence[str] = list(agent.mean_rewards) if len(agent.mean_rewards) > 1 else []
    by_key = result.rewards or ({} if result.reward is None else {"reward": result.reward})
    if result.score is None:
        return result.rewards if result.outcome == Outcome.NO_REWARD_KEY and not result.doubt else {}
    if result.reward is None:
        by_key = dict.fromkeys(keys, 0.0)
    if agent.message:  # the agent has no overall score, and none is invented
        return by_key
    return (by_key if keys else {}) | {"reward": result.score}


def _timings(result: Result) -> Json:
    """Our phases follow each other, so their lengths give their times."""
    found: Json = {}
    if result.start_time:
        now = datetime.fromisoformat(result.start_time) + timedelta(seconds=result.timings.get("pending", 0))
        for phase in (phase for phase in _TIMED if phase in result.timings):
            began, now = now, now + timedelta(seconds=result.timings[phase])
            found[_TIMED[phase]] = {"started_at": began, "finished_at": now}
    return found
