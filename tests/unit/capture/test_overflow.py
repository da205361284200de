"""A full context is told from other errors, and ends only the main session. The model is scripted."""

import asyncio
import json

import aiohttp
import pytest

from rollyard.capture.faults import FaultKind, kind_of
from rollyard.dialects import DIALECTS
from rollyard.dialects.errors import read_error
from tests.unit.capture.rig import PATHS, body_for, events, system, user, whole

OVERFLOW = {"fault": {"kind": "overflow"}}
LONG = [user("word " * 200)]
SUMMARY = "So far the agent has listed the files."


@pytest.mark.parametrize("shape", ["vllm", "sglang", "llamacpp", "openai", "anthropic"])
async def test_each_engines_overflow_is_passed_through_and_noted(rig, shape):
    run = await rig({"faults": [{"kind": "overflow", "shape": shape, "over_tokens": 200}]})
    assert (await run.post(body_for("chat", LONG)))[0] == 400
    summary = await run.finish()
    assert (summary.context_limited, summary.failure) == (True, None)


@pytest.mark.parametrize(
    ("status", "message", "kind"),
    [
        (500, "Context size has been exceeded.", FaultKind.FULL),
        (
            400,
            "The input token count (9) exceeds the maximum number of tokens allowed (8).",
            FaultKind.OVERFLOW,
        ),
        (
            400,
            "This model's maximum prompt length is 8 but the request contains 9 tokens.",
            FaultKind.OVERFLOW,
        ),
        (400, "ValidationException: Input is too long for requested model.", FaultKind.OVERFLOW),
        (400, "litellm.ContextWindowExceededError: it was too much", FaultKind.OVERFLOW),
        (
            400,
            "The input (9 tokens) is longer than the model's context length (8 tokens).",
            FaultKind.OVERFLOW,
        ),
        (400, "input length and `max_tokens` exceed context limit: 9 + 9 > 10", FaultKind.OVERFLOW),
        (400, "max_tokens must be at least 1, got 0.", FaultKind.REFUSED),
        (
            400,
            "Invalid 'tools[0].function.name': string too long. Expected maximum length 64",
            FaultKind.REFUSED,
        ),
        (
            400,
            "max_tokens: 99999 > 8192, which is the maximum allowed number of output tokens",
            FaultKind.REFUSED,
        ),
        (400, "1 validation error: {'loc': ('body',), 'input': 'prompt is too long'}", FaultKind.REFUSED),
        (429, "Too many tokens; the prompt is too long for this minute", FaultKind.BUSY),
    ],
)
def test_only_an_overflow_is_taken_for_one(status, message, kind):
    assert kind_of(read_error(json.dumps({"message": message}).encode(), status)) is kind


@pytest.mark.parametrize("kind", ["overflow", "stream_overflow"])
@pytest.mark.parametrize("dialect", DIALECTS.values(), ids=lambda dialect: dialect.name)
async def test_length_stop_answers_with_an_empty_reply(rig, dialect, kind):
    run = await rig({"faults": [{"kind": kind, "over_tokens": 200}]}, on_overflow="LengthStop")
    status, text = await run.post(body_for(dialect.name, LONG, stream=True), dialect.name)
    assert (status, dialect.ending(whole(dialect.name, text, True)).stop_reason) == (
        200,
        "length",
    )
    assert (await run.finish()).context_limited


async def test_an_overflow_is_put_in_the_words_that_each_agent_knows(rig):
    run = await rig({"faults": [{"kind": "overflow", "shape": "vllm", "over_tokens": 200}]})
    _, text = await run.post(body_for("messages", LONG), "messages")
    assert json.loads(text)["error"]["message"].startswith("prompt is too long")
    _, text = await run.post(body_for("responses", LONG, stream=True), "responses")
    assert events(text)[-1]["response"]["error"]["code"] == "context_length_exceeded"


async def test_an_overflow_in_unknown_words_is_put_in_known_ones(rig):
    run = await rig({"faults": [{"status": 413, "message": "Trop long", "over_tokens": 200}]})
    status, text = await run.post(body_for("chat", LONG))
    error = json.loads(text)["error"]
    assert (status, error["code"], "Trop long" in error["message"]) == (400, "context_length_exceeded", True)


LATE = {"faults": [{"status": 429, "count": 1}], "context_window": 200}


@pytest.mark.parametrize("dialect", PATHS)
async def test_an_overflow_after_keep_alives_comes_as_an_event(rig, dialect):
    run = await rig(LATE, keep_alive=0.001)
    status, text = await run.post(body_for(dialect, LONG, stream=True), dialect)
    assert status == 200
    assert "context_length_exceeded" in text or "prompt is too long" in text


async def test_a_late_overflow_has_its_code_where_opencode_looks_for_it(rig):
    run = await rig(LATE, keep_alive=0.001)
    _, text = await run.post(body_for("chat", LONG, stream=True))
    inner = json.loads(events(text)[-1]["error"]["message"])
    assert (inner["type"], inner["error"]["code"]) == ("error", "context_length_exceeded")


async def test_an_unstreamed_overflow_after_keep_alives_comes_with_the_retry(rig):
    run = await rig(LATE, keep_alive=0.001)
    with pytest.raises(aiohttp.ClientPayloadError):
        await run.post(body_for("chat", LONG))
    asked = len(await run.seen())
    assert (await run.post(body_for("chat", LONG)))[0] == 400
    assert len(await run.seen()) == asked


@pytest.mark.parametrize("last", [False, True])
async def test_only_the_last_length_stop_counts(rig, last):
    steps = [{"text": "Cut of", "length": True}, {"text": "Done."}]
    run = await rig({"steps": steps[::-1] if last else steps})
    history = [user("Go.")]
    await run.turn(history)
    await run.turn([*history, user("Go on.")])
    assert (await run.finish()).context_limited == last


async def test_a_sub_agents_or_a_titles_length_stop_does_not_count(rig):
    cut = [{"text": "Cut of", "length": True}]
    run = await rig({"steps": [{"shell": "ls"}], "subagents": {"EXPLORE": cut}, "auxiliary": cut})
    await run.turn([system("Work."), user("Go.")])
    await run.turn([system("Work."), user("EXPLORE")])
    await run.turn([system("Name it."), user("Go.")], tools=None)
    assert not (await run.finish()).context_limited


async def compact(run):
    await run.turn([system("Summarise."), user("Everything.")], tools=None)
    return [system("Work."), user("What so far?"), {"role": "assistant", "content": SUMMARY}, user("Go on.")]


async def test_an_agent_that_compacts_and_answers_has_finished(rig):
    steps = [{"shell": "ls"}, OVERFLOW, {"text": "Done."}]
    run = await rig({"steps": steps, "advance": "calls", "auxiliary": [{"text": SUMMARY}]})
    history = [system("Work."), user("Go.")]
    await run.turn(history)
    assert (await run.post(body_for("chat", history)))[0] == 400
    await run.turn(await compact(run))
    summary = await run.finish()
    assert (summary.recovered_from_overflow, summary.context_limited) == (True, False)


async def test_a_loop_of_overflows_and_summaries_is_cut_short(rig):
    run = await rig({"steps": [{"shell": "ls"}, OVERFLOW], "auxiliary": [{"text": SUMMARY}]})
    await run.turn([system("Work."), user("Go.")])
    rounds = 0
    while not run.recording.halted.is_set() and rounds < 20:
        await run.post(body_for("chat", await compact(run)))
        await asyncio.sleep(0)
        rounds += 1
    summary = await run.finish()
    assert (rounds, summary.context_limited, summary.failure) == (5, True, None)


async def test_an_agent_may_drop_one_message_after_another(rig):
    run = await rig({"context_window": 200})
    for size in range(12, 0, -1):
        await run.post(body_for("chat", LONG * size))
    assert not run.recording.halted.is_set()
