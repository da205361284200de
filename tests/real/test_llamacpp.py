"""Tokens mode against a real llama.cpp and a real model, checked against what the server itself kept."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import llama_server

# After each turn it has the server save its slot, which holds the ids that the model really processed.
AGENT = """
import json, os, sys, urllib.request

def post(url, body):
    request = urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    return json.load(urllib.request.urlopen(request))

server, name, turns = sys.argv[1], sys.argv[2], json.loads(sys.argv[3])
history = []
for number, turn in enumerate(turns, 1):
    calls = history[-1].get("tool_calls") if history else None
    said = turn.pop("say")
    history += [{"role": "tool", "tool_call_id": call["id"], "content": said} for call in calls or []]
    history += [] if calls else [{"role": "user", "content": said}]
    body = {"model": "any", "messages": history, "seed": number, "max_tokens": 16} | turn
    history.append(post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)["choices"][0]["message"])
    post(server + "/slots/0?action=save", {"filename": f"{name}-{number}"})
"""
# The model spells a forced word in whatever pieces it samples, which are hardly ever the tokenizer's own.
DRIFT = {"say": "Say it.", "grammar": 'root ::= "xylophonequartzjigsawvortexplanktonfjord"', "max_tokens": 48}
FOX = {"say": "An animal?", "grammar": 'root ::= "a\U0001f98a"'}
YES = {"say": "Ready?", "grammar": 'root ::= "A" | "B"'}
TALK = [YES, {"say": "Name a colour."}, DRIFT, {"say": "Tell a story."}, FOX, YES, {"say": "Again. " * 400}]
COLOUR = {"type": "object", "properties": {"colour": {"enum": ["red", "blue"]}}, "required": ["colour"]}
TOOLS = [{"type": "function", "function": {"name": "paint", "parameters": COLOUR}}]
EAGER = [[llama_server.CALL_TOKEN, 100], [llama_server.END_TOKEN, 200]]
CALL = {"say": "Paint.", "tools": TOOLS, "tool_choice": "required", "max_tokens": 64}


def submit(cluster, server, name, turns, **sampling):
    model = {"name": "smollm2", "baseURL": f"{server.url}/v1", "engine": "llamacpp", "sampling": sampling}
    command = ["python3", "-c", AGENT, server.url, name, json.dumps(turns)]
    capture = {"mode": "Tokens", "continuation": "Rerender"}  # tests/real/test_engines.py splices
    return cluster.run({"command": command, "model": model, "capture": capture}, name=name)


def samples_of(rollout):
    return [json.loads(line) for line in rollout.text("samples.jsonl").splitlines()]


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda install: install(), [llama_server.program, llama_server.model_file]))
    with (
        llama_server.serve(tmp_path_factory.mktemp("verbose"), "--verbose") as verbose,
        llama_server.serve(
            tmp_path_factory.mktemp("plain"), "--chat-template", llama_server.TOOL_TEMPLATE
        ) as plain,
    ):
        yield verbose, plain


@pytest.fixture(scope="module")
def runs(cluster, servers):
    verbose, plain = servers
    return submit(cluster, verbose, "talk", TALK), submit(
        cluster, plain, "work", [FOX, YES, CALL, YES], logit_bias=EAGER
    )


@pytest.fixture(scope="module")
def talk(runs, servers):
    """The samples, and each call's prompt and output as the server kept them."""
    runs[0].wait("ContextLimited")
    calls = {}
    for number, output in enumerate(servers[0].sampled(), 1):
        whole = servers[0].saved(f"talk-{number}") + output[-1:]
        assert whole[-len(output) :] == output
        calls[number] = whole[: -len(output)], output
    assert len(calls) == len(TALK) - 1
    return samples_of(runs[0]), calls


def test_every_sampled_token_and_its_whole_prefix_are_the_servers(talk):
    samples, calls = talk
    assert sorted(number for sample in samples for number in sample["calls"]) == sorted(calls)
    for sample in samples:
        sampled = set()
        for prompt, output in map(calls.get, sample["calls"]):
            assert sample["input_ids"][: len(prompt) + len(output)] == prompt + output
            sampled |= set(range(len(prompt), len(prompt) + len(output)))
        trained = {place for place, flag in enumerate(sample["loss_mask"]) if flag}
        assert trained <= sampled
        assert len(sampled - trained) == sample["masked_tokens"]
        assert (
            len(sample["input_ids"])
            == len(sample["loss_mask"])
            == len(sample["logprobs"])
            == max(sampled) + 1
        )
        assert all(sample["logprobs"][place] <= 0 for place in trained)


def test_a_sample_ends_exactly_where_the_server_saw_other_ids(talk):
    samples, calls = talk
    whole = {number: prompt + output for number, (prompt, output) in calls.items()}
    breaks = [n for n in calls if n > 1 and calls[n][0][: len(whole[n - 1])] != whole[n - 1]]
    assert [(s["calls"][0], s["start_reason"]) for s in samples[1:]] == [(n, "retokenized") for n in breaks]
    assert TALK.index(DRIFT) + 2 in breaks
    assert len(samples) < len(calls)


def test_a_real_overflow_is_context_limited_and_graded(runs):
    status = runs[0].wait("ContextLimited")
    assert (status["contextLimited"], status["reward"]) == (True, 1)


def test_part_of_a_character_is_kept_and_masked_without_a_verbose_server(runs, servers):
    runs[1].wait("Completed")
    first, saved = samples_of(runs[1])[0], servers[1].saved("work-1")
    assert first["input_ids"][: len(saved)] == saved
    assert runs[1].result()["maskedTokens"] == first["masked_tokens"] > 0


def test_a_tool_call_is_parsed_by_the_server_and_captured_exactly(runs, servers):
    runs[1].wait("Completed")
    (step,) = [step for step in runs[1].json("trajectory.json")["steps"] if "tool_calls" in step]
    assert step["tool_calls"][0]["function_name"] == "paint"
    assert step["observation"]["results"][0]["content"] == "Ready?"
    (sample,) = [sample for sample in samples_of(runs[1]) if 3 in sample["calls"]]
    saved = servers[1].saved("work-3")
    assert sample["input_ids"][: len(saved)] == saved
