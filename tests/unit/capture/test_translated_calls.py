"""Messages and Responses in Tokens mode, through the proxy to the scripted model's stand-in for vLLM."""

import json

import pytest

from tests.unit.capture.rig import body_for, echo_and_result, user, whole

pytestmark = pytest.mark.parametrize("dialect", ["messages", "responses"])
STEPS = [{"text": "Looking.", "shell": "ls"}, {"shell": "pwd"}, {"text": "Done."}]


@pytest.mark.parametrize("stream", [False, True])
async def test_a_session_is_one_exact_sample_and_the_journal_has_both_forms(rig, dialect, stream):
    run = await rig({"engine": "vllm", "steps": STEPS}, mode="Tokens")
    history, sent, replies = [user("Go.")], [], []
    for step in STEPS:
        sent.append(body_for(dialect, list(history), stream=stream))
        status, text = await run.post(sent[-1], dialect)
        assert status == 200, text
        replies.append(whole(dialect, text, stream))
        history += echo_and_result(dialect, replies[-1]) if "shell" in step else []
    assert (await run.finish()).failure is None

    seen, (sample,) = await run.seen(), await run.samples()
    assert sample.input_ids == seen[-1]["reply"]["prompt_ids"] + seen[-1]["reply"]["output_ids"]
    assert sum(sample.loss_mask) == sum(len(each["reply"]["output_ids"]) for each in seen)
    async with run.journal() as journal:
        for number in (1, 2, 3):
            assert (journal.request(number), journal.reply(number)) == (sent[number - 1], replies[number - 1])
            assert journal.upstream_request(number) == seen[number - 1]["body"]
        assert journal.upstream_reply(3)["choices"][0]["message"]["content"] == "Done."
        assert len(journal.call(3).translated.history.append) == 2
    said = [step["message"] for step in (await run.trajectory())["steps"] if step["source"] == "agent"]
    assert said == ["Looking.", "", "Done."]


async def test_what_cannot_be_translated_is_refused_by_name_and_is_no_zero(rig, dialect):
    run = await rig({"engine": "vllm"}, mode="Tokens")
    status, text = await run.post(body_for(dialect, tools=[{"type": "web_search"}]), dialect)
    assert (status, "the tool web_search" in text, await run.seen()) == (400, True, [])
    failure = (await run.finish()).failure
    assert (failure.outcome, "the tool web_search" in failure.message) == ("CaptureFailed", True)


@pytest.mark.parametrize("on_overflow", ["PassThrough", "LengthStop"])
async def test_an_overflow_reaches_the_agent_in_its_own_dialect(rig, dialect, on_overflow):
    run = await rig({"engine": "vllm", "context_window": 2000}, mode="Tokens", on_overflow=on_overflow)
    status, text = await run.post(body_for(dialect, [user("word " * 9000)]), dialect)
    reply = json.loads(text)
    if on_overflow == "LengthStop":
        assert (status, reply.get("stop_reason") or reply["status"]) in (
            (200, "max_tokens"),
            (200, "incomplete"),
        )
    elif dialect == "messages":
        assert (status, reply["type"], "prompt is too long" in reply["error"]["message"]) == (
            400,
            "error",
            True,
        )
    else:
        assert (status, reply["error"]["code"]) == (400, "context_length_exceeded")
    assert (await run.finish()).context_limited
    async with run.journal() as journal:
        assert "maximum context length" in json.dumps(journal.upstream_reply(1))
