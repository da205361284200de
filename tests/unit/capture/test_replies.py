"""Replies that are long, unmetered, or full of the key's word. Each server here is scripted."""

import json
import tracemalloc

import pytest
from aiohttp import web

from rollyard.capture import limits
from tests.unit.capture.rig import PATHS, body_for, serving, user, whole

USAGE = {"prompt_tokens": 5, "completion_tokens": 2}


def chunk(delta, finish=None, **fields):
    head = {"id": "chatcmpl-" + "0" * 100, "object": "chat.completion.chunk", "model": "a-long-name/" * 10}
    choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish}
    return b"data: %b\n\n" % json.dumps(head | {"choices": [choice]} | fields).encode()


def streaming(tokens):
    async def handler(request):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        for _ in range(tokens // 1000):
            await response.write(chunk({"content": "word "}) * 1000)
        await response.write(chunk({}, "stop", usage=USAGE) + b"data: [DONE]\n\n")
        return response

    return handler


def replying(message=None, **fields):
    async def handler(_):
        choice = {
            "message": {"role": "assistant", "content": "Done."} | (message or {}),
            "finish_reason": "stop",
        }
        return web.json_response({"choices": [choice]} | fields)

    return handler


async def test_a_long_stream_is_not_limited_or_held_by_its_framing(rig, monkeypatch):
    monkeypatch.setattr(limits, "REPLY_BYTES", limits.MIB)
    async with serving(streaming(120_000)) as url:
        run = await rig(model={"base_url": url})
        tracemalloc.start()
        try:
            status, text = await run.post(body_for("chat", stream=True))
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert (status, whole("chat", text, True)["choices"][0]["message"]["content"]) == (200, "word " * 120_000)
    assert peak < len(chunk({})) * 120_000 / 2
    summary = await run.finish()
    assert (summary.failure, summary.doubt) == (None, None)


@pytest.mark.parametrize("handler", [streaming(5000), replying({"content": "word " * 5000})])
async def test_a_reply_over_the_limit_is_named_and_doubtful(rig, monkeypatch, handler):
    monkeypatch.setattr(limits, "REPLY_BYTES", 10_000)
    async with serving(handler) as url:
        run = await rig(model={"base_url": url})
        assert (await run.post())[0] == 400
    summary = await run.finish()
    assert (summary.failure, summary.doubt.reason) == (None, "ProxyLimit")
    assert "a reply may have" in summary.doubt.message


@pytest.mark.parametrize("usage", [None, {}, {"prompt_tokens": 0, "completion_tokens": 0}])
async def test_usage_that_is_not_reported_stays_unknown(rig, usage):
    async with serving(replying(usage=usage)) as url:
        run = await rig(model={"base_url": url})
        await run.post()
    used = (await run.finish()).usage
    assert (used.calls, used.input_tokens, used.output_tokens, used.unmetered_calls) == (1, None, None, 1)
    trajectory = await run.trajectory()
    assert "completion_tokens" not in json.dumps(trajectory)


async def test_reasoning_that_is_counted_apart_counts_towards_the_limit(rig):
    apart = USAGE | {"total_tokens": 107, "completion_tokens_details": {"reasoning_tokens": 100}}
    async with serving(replying(usage=apart)) as url:
        run = await rig(model={"base_url": url}, max_total_output_tokens=100)
        assert [(await run.post())[0] for _ in range(2)] == [200, 403]
    assert (await run.finish()).usage.output_tokens == 102


@pytest.mark.parametrize("key", ["anything", "assistant", "messages", "function"])
@pytest.mark.parametrize("dialect", PATHS)
async def test_a_key_that_is_a_word_changes_no_reply_and_no_record(rig, dialect, key):
    run = await rig({"steps": [{"text": f"Say {key}.", "shell": "ls"}], "key": key}, key=key)
    body = body_for(dialect, [user(f"Is {key} a word?")], stream=True)
    _, text = await run.post(body, dialect)
    await run.finish()
    trajectory = await run.trajectory()
    assert "[redacted]" not in text + json.dumps(trajectory)
    assert [step["message"] for step in trajectory["steps"]] == [f"Is {key} a word?", f"Say {key}."]


async def test_a_key_that_is_a_word_does_not_hide_an_overflow(rig):
    run = await rig({"context_window": 200}, key="context")
    _, text = await run.post(body_for("chat", [user("word " * 500)]))
    assert ("context window" in text, (await run.finish()).context_limited) == (True, True)
