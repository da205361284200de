import random
import re

import pytest

from rollyard.agents.prepare import AgentError, prepare
from rollyard.api.agent import AgentSpec
from rollyard.api.sampling import COMMON_PARAMETERS, PARAMETERS

MODEL = {"name": "m", "baseURL": "http://engine:8000/v1"}


def prepared(spec=None, **model):
    """Reading the spec never fails: one that is already stored must stay readable."""
    spec = AgentSpec.model_validate({"preset": "opencode", "model": MODEL | model} | (spec or {}))
    return prepare(spec, "agent", toolchain=True)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (
            {"sampling": {"temperature": "0,7"}},
            "temperature is '0,7', and must be a number from 0 to 10: write",
        ),
        ({"sampling": {"temperature": 0, "7": None}}, "a decimal comma"),
        ({"sampling": {"temperature": True}}, "temperature is True"),
        ({"sampling": {"temperature": float("nan")}}, "temperature is nan"),
        ({"sampling": {"temperature": -0.5}}, "from 0 to 10"),
        ({"sampling": {"top_p": 95}}, "top_p is 95, and must be a number from 0 to 1"),
        ({"sampling": {"top_k": 0.9}}, "must be a whole number"),
        ({"sampling": {"max_tokens": "4k"}}, "write digits"),
        ({"sampling": {"max_tokens": 0}}, "every reply would be empty"),
        ({"sampling": {"max_tokens": 9, "max_output_tokens": 8}}, "one limit two values"),
        ({"sampling": {"max_tokens": 8192}, "contextWindow": 8192}, "no room for a prompt"),
        ({"sampling": {"reasoning_effort": False}}, "quote it"),
        ({"sampling": {"ignore_eos": "false"}}, "must be true or false"),
        ({"sampling": {"stop_sequences": "END"}}, "must be a list"),
        ({"sampling": {"temprature": 0}}, "'temprature': write temperature"),
        ({"sampling": {"topP": 1}}, "write top_p"),
        ({"sampling": {"Top-K": 1}}, "write top_k"),
        ({"sampling": {"max_new_tokens": 1}}, "write max_tokens"),
        ({"sampling": {"enable_thinking": False}}, "chat_template_kwargs"),
        ({"sampling": {"smoothing_curve": 1}}, "move it to model.extraBody"),
        ({"sampling": {"extra_body": {"top_k": 1}}}, "move what it holds to model.extraBody"),
        ({"sampling": {"repetition_penalty": 1.1}, "engine": "llamacpp"}, "write repeat_penalty"),
        ({"sampling": {"repeat_penalty": 1.1}, "engine": "vllm"}, "write repetition_penalty"),
        ({"extraBody": {"top_p": "0,9"}}, "model.extraBody.top_p is '0,9'"),
        ({"extraBody": {"top_p": 0, "9": None}}, "a decimal comma"),
        ({"extraBody": {"temprature": 0}}, "write temperature"),
        ({"extraBody": {"model": "other"}}, "set model.name"),
        ({"baseURL": "http://engine/v1/chat/completions"}, "remove /chat/completions from its end"),
        ({"baseURL": "https://engine/v1/messages/?beta=true"}, "remove /messages/ from its end"),
        ({"baseURL": "http://engine:80000/v1"}, "baseURL is not a URL"),
        ({"baseURL": "http://:8000/v1"}, "names no server"),
        ({"name": "m\n"}, "white space"),
        ({"contextWindow": 128}, "give it in tokens"),
    ],
)
def test_a_slip_in_the_model_is_refused_with_its_fix(model, words):
    with pytest.raises(AgentError, match=re.escape(words)):
        prepared(**model)


def test_every_slip_is_named_at_once():
    with pytest.raises(AgentError, match=r"two values.*write temperature.*top_p is 2"):
        prepared({"env": [{"name": "A", "value": v} for v in "12"]}, sampling={"temp": 1, "top_p": 2})


def test_limits_that_nothing_would_count_are_refused():
    with pytest.raises(AgentError, match="set model, or remove limits"):
        prepared({"preset": None, "command": ["agent"], "model": None, "limits": {"maxCalls": 3}})


@pytest.mark.parametrize(
    ("engine", "sampling"),
    [
        (
            "vllm",
            {"top_k": -1, "min_p": 0, "repetition_penalty": 1.05, "stop_token_ids": [2], "seed": 2**63 - 1},
        ),
        ("vllm", {"chat_template_kwargs": {"enable_thinking": False}, "bad_words": ["x"], "top_p": None}),
        ("sglang", {"top_k": 20.0, "no_stop_trim": True, "stop_regex": "a+", "reasoning_effort": 0.5}),
        ("llamacpp", {"temperature": 3, "top_k": 0, "max_tokens": -1, "seed": -1, "top_n_sigma": -1}),
        (
            "llamacpp",
            {"samplers": ["min_p"], "logit_bias": [[15043, False]], "repeat_penalty": 1, "mirostat": 2},
        ),
        (
            "openai",
            {"reasoning": {"effort": "high"}, "verbosity": "low", "stop": "END", "logit_bias": {"7": 1}},
        ),
        (
            "openai",
            {"max_tokens": None, "max_completion_tokens": 9, "presence_penalty": -2, "logprobs": True},
        ),
        ("anthropic", {"thinking": {"type": "adaptive"}, "output_config": {}, "stop_sequences": ["END"]}),
    ],
)
def test_what_servers_take_reaches_the_plan_unchanged(engine, sampling):
    assert prepared(engine=engine, sampling=sampling).model.sampling == sampling


def test_extra_body_takes_any_servers_own_names_and_ranges():
    extra = {"top_a": 0.1, "temperature": 50, "temperature_last": True, "repetition_penalty_range": 9}
    extra |= {"chat_template_args": {}, "extra_body": {"google": {}}, "thinking": True}
    assert prepared(extraBody=extra).model.extra_body == extra


@pytest.mark.parametrize("url", ["http://messages/v1/", "https://[::1]:8443/responses/v1?api-version=1"])
def test_a_root_that_only_resembles_a_route_is_kept(url):
    assert prepared(baseURL=url).model.base_url == url


def test_no_typing_error_in_a_common_name_passes_and_the_hint_names_what_was_meant():
    chance = random.Random(7)
    for _ in range(300):
        name = chance.choice([name for name in COMMON_PARAMETERS if len(name) > 5])
        at = chance.randrange(len(name) - 1)
        dropped, doubled = name[:at] + name[at + 1 :], name[: at + 1] + name[at:]
        swapped = name[:at] + name[at + 1] + name[at] + name[at + 2 :]
        if (slip := chance.choice([dropped, doubled, swapped])) not in PARAMETERS:
            with pytest.raises(AgentError, match=f"write {name},"):
                prepared(sampling={slip: 1})
