import asyncio
import pickle
from dataclasses import dataclass, field
from types import SimpleNamespace

import pytest

import rollyard
from rollyard.agents.checks import mistakes
from rollyard.record.samples import Sample
from rollyard.trainers import pool
from rollyard.trainers.episodes import Episode, TokenRow
from rollyard.trainers.sampler import Policy, RolloutSampler, for_training

MODEL = {"name": "m", "engine": "vllm"}


def sample(first, mask=(0, 1, 0, 1), **fields):
    ids = list(range(first, first + len(mask)))
    return Sample(input_ids=ids, loss_mask=list(mask), logprobs=[-m for m in mask], prompt_length=1, **fields)


def test_an_episode_has_every_sample_but_housekeeping_and_ends_with_the_main_session():
    samples = [
        sample(10, is_last=True, calls=[1, 4], stop_reason="length"),
        sample(20, session="auxiliary"),
        sample(30, session="subagent"),
        sample(40, mask=(0, 0)),
    ]
    helper, main = Episode.of(SimpleNamespace(score=0.0), samples).rows
    assert main == TokenRow([10], [11, 12, 13], [1, 0, 1], [-1, 0, -1], 2, "length")
    assert helper.prompt_ids == [30]
    assert Episode.of(SimpleNamespace(score=None), samples).rows == []


@pytest.mark.parametrize(("top_k", "kept"), [(0, -1), (-1, -1), (None, -1), (5, 5)])
def test_the_trainers_sampling_replaces_the_agents_own(top_k, kept):
    own = {
        "sampling": {"temperature": 0.2, "top_k": 20, "max_tokens": 9},
        "extraBody": {"top_p": 0.5, "a": 1},
    }
    policy = Policy({"temperature": 0.7, "top_p": 1.0, "top_k": top_k, "logprobs": 1}, "http://trainer/v1")
    agent = for_training({"preset": "codex", "model": MODEL | own}, policy)
    assert agent.model.sampling == {"temperature": 0.7, "top_p": 1.0, "max_tokens": 9, "top_k": kept}
    assert (agent.model.extra_body, agent.model.base_url) == ({"a": 1}, "http://trainer/v1")
    assert agent.capture.mode == "Tokens"


@pytest.mark.parametrize("engine", ["vllm", "sglang", "llamacpp"])
def test_each_engine_takes_what_a_trainer_sends_by_default(engine):
    sampling = {"temperature": 1.0, "top_p": 1.0, "top_k": -1, "min_p": 0.0, "repetition_penalty": 1.0}
    agent = {"preset": "codex", "model": MODEL | {"engine": engine}}
    assert list(mistakes(for_training(agent, Policy(sampling, "http://trainer/v1")))) == []


def test_an_agent_keeps_its_own_address_and_needs_a_model():
    agent = {"preset": "codex", "model": MODEL | {"baseURL": "http://own/v1"}}
    assert for_training(agent, Policy(base_url="http://trainer/v1")).model.base_url == "http://own/v1"
    with pytest.raises(rollyard.RollyardError, match="needs a model"):
        for_training({"preset": "oracle"}, Policy())


async def test_a_conversation_in_place_of_a_name_is_refused_before_anything_runs():
    sampler = pickle.loads(pickle.dumps(RolloutSampler("tasks", "agent", kubeconfig="/nowhere")))
    with pytest.raises(rollyard.RollyardError, match="no name"):
        await sampler.sample([[{"role": "user", "content": "Go."}]], Policy())


@dataclass
class ScriptedSampler:
    """A task's name is its score, or says how the batch goes wrong."""

    events: list = field(default_factory=list, compare=False)

    async def stream(self, names, policy):
        self.events.append(list(names))
        try:
            for place, name in reversed(list(enumerate(names))):
                if name == "halts":
                    raise rollyard.BatchFailed("it halted")
                await asyncio.sleep(3600 if name == "hangs" else 0)
                yield place, Episode(float(name))
        finally:
            await asyncio.sleep(0.01)
            self.events.append("removed")


@pytest.fixture
def pooled(monkeypatch):
    monkeypatch.setattr(pool, "_GATHER_SECONDS", 0)
    shared, sampler = pool.SamplerPool(), ScriptedSampler()
    return sampler.events, lambda name, step=1: shared.sample(sampler, name, Policy(step=step))


async def test_calls_of_one_policy_share_a_batch_which_is_gone_when_they_return(pooled):
    events, ask = pooled
    episodes = await asyncio.gather(ask("1"), ask("2"), ask("3", step=2))
    assert [episode.score for episode in episodes] == [1, 2, 3]
    assert events == [["1", "2"], ["3"], "removed", "removed"]


async def test_a_batch_that_halts_fails_only_those_who_still_wait(pooled):
    _, ask = pooled
    failed, done = await asyncio.gather(ask("halts"), ask("1"), return_exceptions=True)
    assert (str(failed), done.score) == ("it halted", 1)


async def test_a_batch_is_removed_once_nobody_waits_for_it(pooled):
    events, ask = pooled
    waiting = asyncio.create_task(ask("hangs"))
    await asyncio.sleep(0)
    assert (await ask("1")).score == 1
    waiting.cancel()
    await asyncio.wait([waiting])
    assert events[-1] == "removed"
