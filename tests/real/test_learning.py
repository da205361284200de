"""A policy learns through our pods: real TRL, real vLLM, and examples/train_trl.py as a user runs it."""

import itertools
import json
import statistics

import pytest

from tests.cluster.harness import shell_agent
from tests.real.tiny import servers
from tests.real.trainers.environment import VERSIONS, run_there
from tests.support.scripts import ASK

STEPS, GROUP = 16, 8


@pytest.mark.timeout(3600)
def test_the_reward_rises_from_chance(cluster, tmp_path, tested, capsys):
    run = tmp_path / "learning"
    with servers.vllm(tmp_path, "--reasoning-parser=") as vllm:
        flags = {
            "vllm": vllm.url,
            "base-url": vllm.model()["baseURL"],
            "served-name": servers.NAME,
            "image": cluster.task_image,
            "out": run,
            "steps": STEPS,
            "group-size": GROUP,
            "learning-rate": 2e-3,
        }
        arguments = [f"--{name}={value}" for name, value in flags.items()]
        said = run_there(
            "examples/train_trl.py", servers.model_folder(), "--cpu", *arguments, env=cluster.env
        )
        assert vllm.request("GET", "/weight_info") == {"weight_version": str(STEPS - 1)}
        agent = shell_agent(ASK + "ask Go.", model=vllm.model(), capture={"mode": "Tokens"})
        (after := cluster.run(agent, name="after")).wait("Completed")
        tested("vLLM", vllm.request("GET", "/version")["version"])
    tested("trl", VERSIONS["trl"])
    with capsys.disabled():
        print("", *said.splitlines()[-STEPS:], sep="\n")

    rewards = [
        entry["reward"] for entry in json.loads((run / "trainer_state.json").read_text())["log_history"][:-1]
    ]
    assert rewards[0] < 0.7  # chance is a quarter, and six of eight come once in 240 runs
    assert statistics.fmean(rewards[-4:]) > 0.8
    # The engine really samples from the weights that the trainer last gave it.
    sample = after.json("samples.jsonl")
    sampled = list(itertools.compress(sample["logprobs"], sample["loss_mask"]))
    assert servers.recomputed([sample], run / "weights") == [pytest.approx(sampled, abs=1e-3)]
