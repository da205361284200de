"""Splicing against the scripted stand-ins for vLLM and SGLang. tests/real has the real ones."""

import json

import pytest

from hack.scripted_model import tokens
from tests.unit.capture.rig import body_for, echo_and_result, system, user

DRIFTING = [
    {"text": "One thing.", "shell": "ls", "drift": True},
    {"text": "Another.", "shell": "pwd", "drift": True},
    {"text": "Done.", "drift": True},
]
THINKING = [step | {"reasoning": "Let me see."} for step in DRIFTING]


@pytest.fixture
def drifting(rig):
    return lambda script=None, **capture: rig(
        {"engine": "vllm", "steps": DRIFTING} | (script or {}), mode="Tokens", **capture
    )


async def breaks(run):
    """Each sample's calls, and what kept it from being spliced. Its ids are checked against the server's."""
    await run.finish()
    samples, replies = await run.samples(), [entry["reply"] for entry in await run.seen() if entry["reply"]]
    assert all(sample.input_ids in [r["prompt_ids"] + r["output_ids"] for r in replies] for sample in samples)
    return [(sample.calls, sample.not_spliced) for sample in samples]


async def work(run, edit=lambda message: None, turns=3, **fields):
    history = [system("Work."), user("Go.")]
    for _ in range(turns):
        edit(await run.turn(history, **fields))
    return history


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
@pytest.mark.parametrize("steps", [DRIFTING, THINKING])
async def test_replies_in_other_tokens_stay_in_one_sample(drifting, engine, steps):
    run = await drifting({"engine": engine, "steps": steps})
    history = await work(run)
    assert await breaks(run) == [([1, 2, 3], None)]
    (sample,), replies = await run.samples(), [entry["reply"] for entry in await run.seen()]
    trained = [token for token, flag in zip(sample.input_ids, sample.loss_mask, strict=True) if flag]
    assert trained == [token for reply in replies for token in reply["output_ids"]]
    assert all(message["content"] in tokens.decode(sample.input_ids) for message in history)
    async with run.journal() as journal:
        assert [journal.call(number).tokens.spliced for number in (1, 2, 3)] == [False, True, True]


@pytest.mark.parametrize("dialect", ["messages", "responses"])
async def test_a_translated_session_is_spliced_too(drifting, dialect):
    run, history = await drifting({"steps": THINKING}), [user("Go.")]
    for _ in range(2):
        history += echo_and_result(
            dialect, json.loads((await run.post(body_for(dialect, history), dialect))[1])
        )
    await run.post(body_for(dialect, history), dialect)
    assert await breaks(run) == [([1, 2, 3], None)]


async def test_rerender_sends_no_ids(drifting):
    run = await drifting(continuation="Rerender")
    await work(run)
    assert await breaks(run) == [([1], None), ([2], None), ([3], None)]
    assert not any("kv_transfer_params" in entry["body"] for entry in await run.seen())


@pytest.mark.parametrize(
    ("continuation", "expected"),
    [("Splice", [([1], None), ([2], "reasoning_dropped")]), ("SpliceAll", [([1, 2], None)])],
)
async def test_only_splice_all_puts_back_reasoning_that_was_dropped(drifting, continuation, expected):
    run = await drifting({"steps": THINKING}, continuation=continuation)
    await work(run, lambda message: message.pop("reasoning"), turns=2)
    assert await breaks(run) == expected


def with_arguments(**added):
    def edit(message):
        function = message["tool_calls"][0]["function"]
        function["arguments"] = json.dumps(added | json.loads(function["arguments"]), indent=1)

    return edit


@pytest.mark.parametrize(
    ("edit", "samples"),
    [
        (with_arguments(), 1),
        (with_arguments(timeout=60), 1),
        (with_arguments(timeout=5), 2),
        (lambda message: message.update(content=[{"type": "text", "text": "One thing.\n"}]), 1),
        (lambda message: message.update(content="One thing!"), 2),
        (lambda message: message.update(reasoning="I never thought this."), 2),
    ],
)
async def test_an_echo_may_differ_in_form_and_not_in_meaning(drifting, edit, samples):
    fields = {"command": {"type": "string"}, "timeout": {"type": "integer", "default": 60}}
    tools = [{"type": "function", "function": {"name": "bash", "parameters": {"properties": fields}}}]
    run = await drifting()
    await work(run, edit, turns=2, tools=tools)
    assert len(await breaks(run)) == samples


@pytest.mark.parametrize("continuation", ["Splice", "SpliceAll"])
async def test_an_edited_history_reaches_the_model_as_edited(drifting, continuation):
    run = await drifting(continuation=continuation)
    history = await work(run, turns=2)
    history[3] = history[3] | {"content": "Cleared."}
    await run.turn(history)
    assert [calls for calls, _ in await breaks(run)] == [[1, 2], [3]]
    assert "Cleared." in tokens.decode((await run.samples())[1].input_ids)


async def test_an_end_token_in_a_tools_result_is_no_seam(drifting):
    run = await drifting()
    history = await work(run, turns=1)
    history[-1]["content"] = "<|end|>a<|end|>"
    await run.turn(history)
    assert await breaks(run) == [([1, 2], None)]
    assert "<|body|><|end|>a<|end|><|end|>" in tokens.decode((await run.samples())[0].input_ids)


async def test_a_reply_that_was_cut_short_is_not_spliced(drifting):
    run = await drifting({"steps": [{"text": "One long thi", "length": True, "drift": True}]})
    history = await work(run, turns=1)
    await run.turn([*history, user("Go on.")])
    assert await breaks(run) == [([1], None), ([2], "cut_reply")]


async def test_an_image_is_left_to_the_engine(drifting):
    run = await drifting()
    history = await work(run, turns=1)
    await run.turn(
        [*history, user([{"type": "image_url", "image_url": {"url": "data:image/png;base64,AA"}}])]
    )
    assert await breaks(run) == [([1], None), ([2], "media")]


@pytest.mark.parametrize(("lacks", "cause"), [("input_ids", "ids_ignored"), ("tokenize", "render_failed")])
async def test_a_server_that_cannot_splice_is_found_out_and_named(drifting, lacks, cause):
    run = await drifting({"lacks": [lacks]})
    await work(run)
    assert await breaks(run) == [([1], None), ([2], cause), ([3], cause)]
    (warning,) = run.recording.summary().warnings
    assert cause in warning


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ({"status": 400}, [([1], None), ([2, 3], "ids_refused")]),
        ({"status": 500}, [([1, 2, 3], None)]),
        ({"status": 503}, [([1, 2, 3], None)]),
        ({"kind": "abort"}, [([1, 2, 3], None)]),
    ],
)
async def test_refused_ids_cost_a_sample_and_a_passing_fault_does_not(drifting, fault, expected):
    run = await drifting({"faults": [fault | {"after": 1, "count": 1}]})
    await work(run)
    assert await breaks(run) == expected


async def test_a_session_outlasts_a_retry_and_a_long_sub_agent(drifting):
    run = await drifting()
    history, own = await work(run, turns=1), [system("Explore."), user("Look.")]
    await run.turn(list(history))
    await run.turn(history)
    for _ in range(130):
        await run.turn(own, tools=None)
        own.append(user([{"type": "image_url", "image_url": {"url": "data:,"}}]))  # so it is never spliced
    await run.turn(history)
    assert (await breaks(run))[0] == ([1, 3, 134], None)


@pytest.mark.parametrize("mode", ["Text", "Tokens"])
async def test_tokens_are_counted_by_the_server_and_that_is_no_call(rig, mode):
    run = await rig({"engine": "vllm"}, mode=mode)
    body = body_for("messages")
    async with run.client.post(f"{run.url}/v1/messages/count_tokens?beta=true", json=body) as response:
        counted = (await response.json())["input_tokens"]
    await run.post(body, "messages")
    usage = (await run.finish()).usage
    assert (usage.calls, usage.input_tokens) == (1, counted)
