"""Tokens mode on a real vLLM and a real llama.cpp, with the four real agents and the tiny model.

vLLM is a third party's build for CPUs: see tiny/environment.py.
"""

import collections
import json
import shutil
import time

import pytest

from hack.dev.shell import run
from tests.cluster.harness import image
from tests.cluster.real_agents import IS_SOLVED
from tests.real.tiny import environment, servers
from tests.support import llama_server

PRESETS = ("mini-swe-agent", "opencode", "claude-code", "codex")
TOLERANCE = 0.001  # between an engine's logprob and Transformers', both in float32
AGENT_TIMEOUT = 20
PATIENCE = 1200  # llama.cpp takes minutes to read the agents' prompts, and serves no other call meanwhile
# It pauses the engine between its two calls, as a trainer would.
TWO_TURNS = """
import json, os, sys, urllib.request

def ask(history):
    tools = [{"type": "function", "function": {"name": "bash", "parameters": {"type": "object"}}}]
    body = json.dumps({"model": "any", "messages": history, "tools": tools, "max_tokens": 60}).encode()
    reply = json.load(urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body))
    return reply["choices"][0]["message"]

history = [{"role": "user", "content": "Write the answer down, and then look at it."}]
history.append(ask(history))
history.append({"role": "tool", "tool_call_id": history[-1]["tool_calls"][0]["id"], "content": "It is done."})
urllib.request.urlopen(sys.argv[1] + "/pause?mode=keep", b"")
ask(history)
"""
SCALE_LAYERS = """
import sys
from safetensors.numpy import load_file, save_file
weights = {name: each * (0.7 if ".layers." in name else 1) for name, each in load_file(sys.argv[1]).items()}
save_file(weights, sys.argv[1], {"format": "pt"})
"""


@pytest.fixture(scope="module")
def vllm(tmp_path_factory, tested):
    with servers.vllm(tmp_path_factory.mktemp("vllm"), "--logprobs-mode", "processed_logprobs") as server:
        tested("vLLM", f"{server.request('GET', '/version')['version']} ({environment.VLLM})")
        yield server


@pytest.fixture(scope="module")
def llamacpp(tmp_path_factory, tested):
    with servers.llamacpp(tmp_path_factory.mktemp("llamacpp")) as server:
        tested("llama.cpp", llama_server.BUILD)
        yield server


def samples_of(rollout):
    return [json.loads(line) for line in rollout.text("samples.jsonl").splitlines()]


def trained(sample, field="logprobs"):
    return [value for value, flag in zip(sample[field], sample["loss_mask"], strict=True) if flag]


@pytest.mark.timeout(PATIENCE + 900)
@pytest.mark.parametrize("engine", ["vllm", "llamacpp"])
def test_each_real_agent_gives_one_sample_with_the_models_own_logprobs(cluster, request, engine):
    server, rollouts = request.getfixturevalue(engine), {}
    for preset in PRESETS:
        image(preset)
        # One of them shows that logprobs follow a temperature.
        model = server.model(preset) | {"sampling": {"temperature": 0.8} if preset == "codex" else {}}
        agent = {"preset": preset, "model": model, "capture": {"mode": "Tokens"}, "limits": {"maxCalls": 30}}
        rollouts[preset] = cluster.run(agent, IS_SOLVED, name=preset)
    endings = {
        preset: (each.wait(timeout=PATIENCE)["outcome"], each.status().get("score"))
        for preset, each in rollouts.items()
    }
    samples = {preset: samples_of(rollout) for preset, rollout in rollouts.items()}
    found = {
        preset: [(s["start_reason"], s["not_spliced"]) for s in each] for preset, each in samples.items()
    }
    assert (endings, found) == (
        dict.fromkeys(PRESETS, ("Completed", 1)),
        {each: [("start", None)] for each in PRESETS},
    )
    only = [sample for (sample,) in samples.values()]
    for preset, sample, scores in zip(PRESETS, only, servers.recomputed(only), strict=True):
        usage, worst = (
            rollouts[preset].status()["usage"],
            max(map(lambda a, b: abs(a - b), trained(sample), scores)),
        )
        print(
            f"{engine} {preset}: {usage['calls']} calls, {len(sample['input_ids'])} ids, within {worst:.5f}"
        )
        # So the sample is the last call's ids and no more, which is the least that a trainer can forward.
        assert len(sample["calls"]) == usage["calls"] > 1
        assert (len(scores), sample["exact_logprobs"]) == (usage["outputTokens"], True)
        assert worst < TOLERANCE


def test_a_pause_longer_than_the_agents_time_costs_nothing_and_each_token_has_its_version(
    cluster, vllm, tmp_path
):
    weights = {
        "old": servers.model_folder(),
        "new": shutil.copytree(servers.model_folder(), tmp_path / "new"),
    }
    run(environment.python(), "-c", SCALE_LAYERS, weights["new"] / "model.safetensors")
    with vllm.paused():
        vllm.load(weights["old"], "old")
    model = vllm.model("mini-swe-agent")
    command = ["python3", "-c", TWO_TURNS, model["baseURL"].removesuffix("/v1")]
    agent = {"command": command, "model": model, "capture": {"mode": "Tokens"}}
    rollout = cluster.run(agent, name="paused", timeouts={"agent": f"{AGENT_TIMEOUT}s"})
    rollout.wait_for(lambda _: vllm.request("GET", "/is_paused")["is_paused"], "the pause")
    try:
        with vllm.paused():
            time.sleep(AGENT_TIMEOUT + 5)
            vllm.load(weights["new"], "new")
        status = rollout.wait()
    finally:
        with vllm.paused():
            vllm.load(weights["old"], "old")
    assert status["outcome"] in ("Completed", "ContextLimited")  # the new weights may ramble
    (sample,) = samples_of(rollout)
    assert (status["score"], status["usage"]["throttledSeconds"] > AGENT_TIMEOUT) == (1, True)
    assert [span["version"] for span in sample["weight_spans"]] == ["old", "new"]
    versions = [span["version"] for span in sample["weight_spans"] for _ in range(span["start"], span["end"])]
    gaps = collections.defaultdict(float)  # by the version that a token is said to have, and that scored it
    for scorer, folder in weights.items():
        (scores,) = servers.recomputed([sample], folder)
        for version, ours, theirs in zip(versions, trained(sample), scores, strict=True):
            gaps[version, scorer] = max(gaps[version, scorer], abs(ours - theirs))
    assert max(gaps["old", "old"], gaps["new", "new"]) < TOLERANCE < gaps["new", "old"], gaps
