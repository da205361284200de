"""verl's own configuration, worker, load balancer and advantages, on scripted episodes.

Ray is not started: the worker and the balancer run in this process, and a list stands in for the queue.
"""

import asyncio
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import verl
import yaml
from hydra import compose, initialize_config_dir
from torch.nn.utils.rnn import pad_sequence
from verl.protocol import DataProto
from verl.trainer.ppo.v1 import agent_loop_tq
from verl.trainer.ppo.v1.utils import compute_advantage_for_multi_trajectories
from verl.workers.rollout.llm_server import LLMServerClient
from verl.workers.rollout.router import GlobalRequestLoadBalancer

from tests.real.trainers.scripted import MODEL, TRAINED, script

LOOP = {
    "name": "rollyard",
    "_target_": "rollyard.trainers.verl.RollyardAgentLoop",
    "sampler": {"tasks": "tasks", "agent": {"preset": "codex", "model": {"name": "m", "engine": "vllm"}}},
}


class InProcess:
    """Calls an object as Ray calls an actor."""

    def __init__(self, target):
        self._target = target

    def __getattr__(self, name):
        async def call(**arguments):
            return getattr(self._target, name)(**arguments)

        return SimpleNamespace(remote=lambda **arguments: asyncio.ensure_future(call(**arguments)))


async def roll_out(monkeypatch, folder, *overrides):
    """Runs one prompt's group through the worker. Returns its last status, and what it queued."""
    statuses, queued = [], []

    async def put(tag, **_):
        statuses.append(tag["status"])

    async def put_rows(keys, fields, tags, **_):
        queued.extend(zip(keys, [fields[place] for place in range(len(keys))], tags, strict=True))

    queue = SimpleNamespace(init=lambda: None, async_kv_put=put, async_kv_batch_put=put_rows)
    (loops := folder / "loops.yaml").write_text(yaml.safe_dump([LOOP]))
    rollout = ("name=vllm", "n=4", f"agent.agent_loop_config_path={loops}")
    settings = [f"actor_rollout_ref.model.path={MODEL}", *(f"actor_rollout_ref.rollout.{s}" for s in rollout)]
    with initialize_config_dir(str(Path(verl.__file__).parent / "trainer/config"), version_base=None):
        config = compose("ppo_trainer", [*settings, *overrides])
    monkeypatch.setattr(agent_loop_tq, "tq", queue)
    client = LLMServerClient(config, InProcess(GlobalRequestLoadBalancer({"10.0.0.7:8000": None})))
    worker = agent_loop_tq.AgentLoopWorkerTQ.__ray_actor_class__(config, client)
    prompt = {"uid": "u", "global_steps": 3, "agent_name": "rollyard", "extra_info": {"task": "mixed"}}
    trajectory = {"step": 3, "sample_index": 0, "rollout_n": 0, "validate": False}
    await worker._run_prompt(prompt, {"temperature": 0.7}, trajectory)
    return statuses[-1], queued


async def test_every_row_of_a_scored_rollout_gets_its_advantage(monkeypatch, tmp_path):
    asked = script(monkeypatch)
    status, queued = await roll_out(monkeypatch, tmp_path)

    ((names, policy),) = asked
    assert (status, names, policy.base_url) == ("finished", ["mixed"] * 4, "http://10.0.0.7:8000/v1")
    keys, rows, tags = zip(*sorted(queued, key=lambda each: each[0]), strict=True)
    assert keys == ("u_0_0", "u_0_1", "u_0_2", "u_1_0", "u_3_0")
    assert {(tag["min_global_steps"], tag["max_global_steps"]) for tag in tags} == {(2, 2)}
    columns = {"token_level_rewards": "rm_scores", "response_mask": "response_mask"}
    tensors = {name: pad_sequence([row[key] for row in rows], True) for name, key in columns.items()}
    data = DataProto.from_dict(tensors, {"uid": np.array(["u"] * len(rows), dtype=object)})
    advantages = compute_advantage_for_multi_trajectories(data, list(keys), "grpo").batch["advantages"]
    for place, (row, advantage) in enumerate(TRAINED):
        assert rows[place]["input_ids"].tolist() == row.prompt_ids + row.response_ids
        assert rows[place]["rollout_log_probs"].tolist() == row.logprobs
        expected = [advantage * each for each in row.mask]
        assert advantages[place, : len(row.mask)].tolist() == pytest.approx(expected, abs=1e-4)
    assert not torch.any(advantages[-1])


async def test_the_older_trainer_is_refused(monkeypatch, tmp_path, caplog):
    assert await roll_out(monkeypatch, tmp_path, "trainer.use_v1=false") == ("failure", [])
    assert "set trainer.use_v1 to true" in caplog.text
