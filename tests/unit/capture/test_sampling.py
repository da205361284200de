"""In Tokens mode the distribution is the user's choice alone, and the sample says what it was."""

import pytest

from rollyard.capture.engines import ENGINES
from rollyard.capture.outgoing import prepare
from rollyard.dialects import CHAT
from rollyard.dialects.request import Part, Request
from rollyard.formats.capture import ModelConfig
from tests.unit.capture.rig import body_for

AGENTS_OWN = {"temperature": 0, "top_p": 0.9, "top_k": 5, "presence_penalty": 1, "logit_bias": {"7": 100}}


def sent(engine, asked, **model):
    request = Request({name: Part.of(value) for name, value in asked.items()}, [])
    return prepare(CHAT, request, {}, ModelConfig(name="m", base_url="", **model), ENGINES.get(engine)).field


@pytest.mark.parametrize(("engine", "no_top_k"), [("vllm", -1), ("sglang", -1), ("llamacpp", 0)])
@pytest.mark.parametrize("asked", [{}, AGENTS_OWN])
def test_neither_the_agent_nor_the_engine_fills_a_parameter_in(engine, no_top_k, asked):
    assert list(map(sent(engine, asked), [*AGENTS_OWN, "min_p"])) == [1, 1, no_top_k, 0, None, 0]


def test_the_users_values_win_whole_and_a_null_is_neutral():
    chosen = {"sampling": {"temperature": 0.7, "top_p": None}, "extra_body": {"logit_bias": {"9": -1}}}
    assert list(map(sent("vllm", AGENTS_OWN, **chosen), AGENTS_OWN)) == [0.7, 1, -1, 0, {"9": -1}]


def test_text_mode_leaves_the_agents_parameters_alone():
    assert list(map(sent(None, AGENTS_OWN), AGENTS_OWN)) == list(AGENTS_OWN.values())


@pytest.mark.parametrize(
    ("engine", "sampling", "fix"),
    [
        ("vllm", {}, None),
        ("vllm", {"temperature": 0.7}, "processed_logprobs"),
        ("sglang", {"temperature": 0.7}, None),
        ("sglang", {"top_p": 0.9}, "leave top_p"),
    ],
)
async def test_a_sample_has_what_was_sent_and_whether_its_logprobs_allow_for_it(rig, engine, sampling, fix):
    run = await rig({"engine": engine}, model={"sampling": sampling}, mode="Tokens")
    await run.post(body_for("chat", **AGENTS_OWN))
    summary, (sample,), (seen,) = await run.finish(), await run.samples(), await run.seen()
    assert sampling.items() <= sample.sampling.items() <= seen["body"].items()
    assert {"temperature", "top_p", "top_k", "min_p", "repetition_penalty"} <= set(sample.sampling)
    assert sample.exact_logprobs is (fix is None)
    assert [fix in warning for warning in summary.warnings] == [True] * bool(fix)


async def test_raw_logprobs_of_a_reply_that_was_forced_into_a_form_are_not_exact(rig):
    run = await rig({"engine": "vllm"}, mode="Tokens")
    await run.post(body_for("chat", tool_choice="required"))
    await run.finish()
    assert [sample.exact_logprobs for sample in await run.samples()] == [False]
