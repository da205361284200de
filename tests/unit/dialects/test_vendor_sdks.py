"""The vendors' own SDKs, checking strictly, read translated replies and streams from loopback."""

import json
import random

import anthropic
import openai
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from rollyard.dialects import DIALECTS
from tests.unit.dialects.agent import answered, completion, model_turn, split, to_chat, tool_call

GO = [{"role": "user", "content": "Go."}]


@pytest.fixture
async def engine():
    """Holds the Chat Completions reply to give, and the options of a client."""
    held = {}

    async def serve(http):
        name, body = http.match_info["name"], await http.json()
        request = split(name, body)
        data = DIALECTS[name].render(answered(name, body, held["reply"]), request)
        return web.Response(
            body=data, content_type="text/event-stream" if request.streamed else "application/json"
        )

    app = web.Application()
    app.add_routes([web.post("/v1/{name}", serve), web.post("/{name}", serve)])
    async with TestServer(app) as server:
        held["options"] = {
            "base_url": str(server.make_url("")),
            "api_key": "x",
            "_strict_response_validation": True,
        }
        yield held


async def from_anthropic(client, streamed):
    asked = {"model": "m", "max_tokens": 9, "messages": GO}
    if not streamed:
        return await client.messages.create(**asked)
    async with client.messages.stream(**asked) as stream:
        return await stream.get_final_message()


async def from_openai(client, streamed, **fields):
    if not streamed:
        return await client.responses.create(model="m", input=GO, **fields)
    async with client.responses.stream(model="m", input=GO, **fields) as stream:
        return [event async for event in stream][-1].response


@pytest.mark.parametrize("streamed", [False, True])
async def test_anthropics_sdk_reads_what_the_model_said(engine, streamed):
    async with anthropic.AsyncAnthropic(**engine["options"]) as client:
        for seed in range(15):
            engine["reply"] = completion(said := model_turn(random.Random(seed)))
            reply = await from_anthropic(client, streamed)
            echo = {
                "role": "assistant",
                "content": [block.to_dict(exclude_none=True) for block in reply.content],
            }
            assert to_chat("messages", {"messages": [echo, *GO]})["messages"][0] == said
            assert reply.stop_reason == ("tool_use" if "tool_calls" in said else "end_turn")
            usage = reply.usage
            assert (usage.input_tokens, usage.cache_read_input_tokens, usage.output_tokens) == (5, 4, 3)
        engine["reply"] = completion({"content": "a"}, "length")
        assert (await from_anthropic(client, streamed)).stop_reason == "max_tokens"
        engine["reply"] = completion({"content": "a"}, stop_reason="END")
        reply = await from_anthropic(client, streamed)
        assert (reply.stop_reason, reply.stop_sequence) == ("stop_sequence", "END")


@pytest.mark.parametrize("streamed", [False, True])
async def test_openais_sdk_reads_what_the_model_said(engine, streamed):
    async with openai.AsyncOpenAI(**engine["options"]) as client:
        for seed in range(15):
            engine["reply"] = completion(said := model_turn(random.Random(seed)))
            reply = await from_openai(client, streamed)
            echo = [item.to_dict(exclude_none=True, warnings=False) for item in reply.output]
            assert to_chat("responses", {"input": echo})["messages"] == [said]
            assert (reply.status, reply.usage.total_tokens) == ("completed", 12)
        engine["reply"] = completion({"content": "a"}, "length")
        reply = await from_openai(client, streamed)
        assert (reply.incomplete_details.reason, reply.output_text) == ("max_output_tokens", "a")
        engine["reply"] = completion({"tool_calls": [tool_call("a", "patch", json.dumps({"input": "+x"}))]})
        (call,) = (await from_openai(client, streamed, tools=[{"type": "custom", "name": "patch"}])).output
        assert (call.type, call.input) == ("custom_tool_call", "+x")
