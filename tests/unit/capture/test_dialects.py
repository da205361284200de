"""Each dialect passes through the proxy and reaches the journal and the trajectory. The model is scripted."""

import json

import pytest

from rollyard.dialects.request import Request
from rollyard.record.items import read_reply
from tests.unit.capture.rig import BY_NAME, PATHS, body_for, echo_and_result, events, user, whole

STEPS = [{"reasoning": "Hm.", "text": "Looking, café.", "shell": "ls -l"}, {"text": "Done."}]
each_dialect = pytest.mark.parametrize("dialect", PATHS)
streamed_or_not = pytest.mark.parametrize("stream", [False, True])


@each_dialect
@streamed_or_not
async def test_a_tool_using_session_is_recorded(rig, dialect, stream):
    run = await rig({"steps": STEPS})
    first = body_for(dialect, stream=stream)
    reply = whole(dialect, (await run.post(first, dialect))[1], stream)
    second = body_for(dialect, [user("Go."), *echo_and_result(dialect, reply)], stream=stream)
    assert (await run.post(second, dialect))[0] == 200
    summary, seen = await run.finish(), await run.seen()

    assert summary.usage.calls == 2
    assert summary.usage.output_tokens == sum(len(entry["reply"]["output_ids"]) for entry in seen)
    assert summary.usage.input_tokens == sum(len(entry["reply"]["prompt_ids"]) for entry in seen)
    assert (summary.failure, summary.served_model) == (None, "scripted-model")
    async with run.journal() as journal:
        assert [journal.request(n) for n in (1, 2)] == [first, second]
        assert [journal.upstream_request(n) for n in (1, 2)] == [entry["body"] for entry in seen]
        assert read_reply(BY_NAME[dialect], journal.reply(1)) == read_reply(BY_NAME[dialect], reply)
    trajectory = await run.trajectory()
    asked, acted, done = trajectory["steps"]
    assert (asked["source"], asked["message"], done["message"]) == ("user", "Go.", "Done.")
    assert (acted["message"], acted["reasoning_content"]) == ("Looking, café.", "Hm.")
    (call,) = acted["tool_calls"]
    assert (call["function_name"], call["arguments"]["command"]) == ("bash", "ls -l")
    assert acted["observation"]["results"] == [{"source_call_id": call["tool_call_id"], "content": "a.txt"}]
    assert acted["metrics"]["completion_tokens"] == len(seen[0]["reply"]["output_ids"])
    assert trajectory["agent"]["tool_definitions"][0]["function"]["name"] == "bash"


@each_dialect
async def test_a_stream_made_from_a_reply_adds_up_to_that_reply(rig, dialect):
    run = await rig({"steps": STEPS})
    reply = json.loads((await run.post(dialect=dialect))[1])
    stream = BY_NAME[dialect].stream(reply, Request({}, None)).decode()
    assert read_reply(BY_NAME[dialect], whole(dialect, stream, True)) == read_reply(BY_NAME[dialect], reply)


@pytest.mark.parametrize("asked", [False, True])
async def test_the_usage_chunk_reaches_only_an_agent_that_asked_for_it(rig, asked):
    run = await rig()
    _, text = await run.post(body_for("chat", stream=True, stream_options={"include_usage": asked}))
    assert any(not chunk["choices"] for chunk in events(text)) == asked
    assert (await run.finish()).usage.output_tokens > 0


async def test_the_configuration_wins_over_the_agent(rig):
    sampling = {"temperature": 1.0, "max_tokens": 500}
    extra = {"chat_template_kwargs": {"enable_thinking": False}, "top_p": None}
    run = await rig(model={"sampling": sampling, "extra_body": extra}, key="the-real-key")
    own = {"temperature": 0, "top_p": 0.5, "max_completion_tokens": 9, "chat_template_kwargs": {"a": 1}}
    elsewhere = {"Model": "bigger", "lora_path": "other", "fallbacks": ["bigger"]}
    await run.post(
        body_for("chat", **own, **elsewhere), headers={"Authorization": "Bearer x", "X-Other": "1"}
    )
    (seen,) = await run.seen()
    kwargs = {"a": 1, "enable_thinking": False}
    assert seen["body"] == body_for("chat", model="m", chat_template_kwargs=kwargs, **sampling)
    assert seen["headers"]["authorization"] == "Bearer the-real-key"
    assert seen["headers"]["x-session-id"] == seen["headers"]["x-smg-routing-key"] == "1234-1"
    assert "x-other" not in seen["headers"]


async def test_anthropic_gets_its_own_headers(rig):
    run = await rig({"engine": "anthropic", "key": "the-real-key"}, key="the-real-key")
    assert (await run.post(dialect="messages", headers={"anthropic-beta": "a,b"}))[0] == 200
    headers = (await run.seen())[0]["headers"]
    assert (headers["anthropic-beta"], headers["anthropic-version"]) == ("a,b", "2023-06-01")
    assert "authorization" not in headers


async def test_a_history_that_the_server_keeps_is_one_session(rig):
    run = await rig({"steps": STEPS, "advance": "calls"})
    reply = json.loads((await run.post(dialect="responses"))[1])
    result = echo_and_result("responses", reply)[-1:]
    await run.post(body_for("responses", result, previous_response_id=reply["id"]), "responses")
    await run.finish()
    _, acted, done = (await run.trajectory())["steps"]
    assert (acted["observation"]["results"][0]["content"], done["message"]) == ("a.txt", "Done.")


def test_tool_calls_that_share_an_index_stay_apart():
    pieces = [
        {"id": "a", "function": {"name": "bash", "arguments": '{"n": 1}'}},
        {"id": "b", "function": {"name": "bash", "arguments": '{"n":'}},
        {"function": {"arguments": " 2}"}},
    ]
    assembly = BY_NAME["chat"].assembly()
    for piece in pieces:
        assembly.add({"choices": [{"delta": {"tool_calls": [piece | {"index": 0}]}}]})
    (item,) = read_reply(BY_NAME["chat"], assembly.reply())
    assert [(call.tool_call_id, call.function_name, call.arguments) for call in item.calls] == [
        ("a", "bash", {"n": 1}),
        ("b", "bash", {"n": 2}),
    ]
