"""Cost against hand calculations. Each server here is scripted, with the usage of its provider's format."""

import pytest
from aiohttp import web

from rollyard.agents.prepare import prepare
from rollyard.api.agent import AgentSpec
from rollyard.formats.capture import Price
from tests.unit.capture.rig import body_for, serving

PRICE = Price(input=3, cached_input=0.3, cache_write=3.75, output=15)
_CHAT = {
    "choices": [{"index": 0, "message": {"role": "assistant", "content": "Hi."}, "finish_reason": "stop"}]
}
_TEXT = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Hi."}]}
REPLIES = {
    "chat": _CHAT,
    "responses": {"id": "r", "status": "completed", "output": [_TEXT]},
    "messages": {
        "role": "assistant",
        "content": [{"type": "text", "text": "Hi."}],
        "stop_reason": "end_turn",
    },
}
_CHAT_USAGE = {
    "prompt_tokens": 10_000,
    "prompt_tokens_details": {"cached_tokens": 8_000},
    "completion_tokens_details": {"reasoning_tokens": 300},
}
_RESPONSES_USAGE = {
    "input_tokens": 10_000,
    "input_tokens_details": {"cached_tokens": 8_000},
    "output_tokens": 500,
    "output_tokens_details": {"reasoning_tokens": 300},
}
_MESSAGES_USAGE = {"input_tokens": 2_000, "cache_read_input_tokens": 8_000, "output_tokens": 500}
# Each is 2,000 fresh tokens at 3, 8,000 cached at 0.3, and 200 of text and 300 of reasoning at 15:
# 0.006 + 0.0024 + 0.0075. In the last, 1,600 of the fresh ones are written to the cache, at 0.75 more.
USAGES = {
    "chat": ("chat", _CHAT_USAGE | {"completion_tokens": 500}, 0.0159),
    "chat, reasoning apart": (
        "chat",
        _CHAT_USAGE | {"completion_tokens": 200, "total_tokens": 10_500},
        0.0159,
    ),
    "responses": ("responses", _RESPONSES_USAGE, 0.0159),
    "messages": ("messages", _MESSAGES_USAGE, 0.0159),
    "messages, cache write": (
        "messages",
        _MESSAGES_USAGE | {"input_tokens": 400, "cache_creation_input_tokens": 1_600},
        0.0171,
    ),
}


def answering(dialect, usage):
    async def handler(_):
        return web.json_response(REPLIES[dialect] | ({"usage": usage} if usage else {}))

    return serving(handler)


@pytest.mark.parametrize(("dialect", "usage", "cost"), USAGES.values(), ids=USAGES)
async def test_cost_equals_the_hand_calculation_and_stops_the_agent_at_its_limit(rig, dialect, usage, cost):
    async with answering(dialect, usage) as url:
        run = await rig(model={"base_url": url}, price=PRICE, max_cost=2 * cost)
        bodies = [body_for(dialect, stream=stream) for stream in (False, True, False)]
        assert [(await run.post(body, dialect))[0] for body in bodies] == [200, 200, 403]
    summary = await run.finish()
    used = summary.usage
    assert (used.input_tokens, used.cached_tokens, used.output_tokens) == (20_000, 16_000, 1_000)
    assert used.cost == 2 * cost
    assert f"limits.maxCost ({2 * cost})" in summary.budget_exceeded


async def test_without_a_price_the_cost_is_unknown(rig):
    run = await rig()
    await run.post()
    assert (await run.finish()).usage.cost is None


async def test_without_usage_the_cost_is_unknown_and_the_limit_still_binds(rig):
    async with answering("chat", None) as url:
        run = await rig(model={"base_url": url}, price=PRICE, max_cost=0.001)
        statuses = [(await run.post())[0] for _ in range(20)]
    summary = await run.finish()
    assert (statuses[:2], statuses[-1], summary.usage.cost) == ([200, 200], 403, None)
    assert "by an estimate" in summary.budget_exceeded


@pytest.mark.parametrize(("more", "cached"), [({}, 3), ({"cachedInput": 0}, 0)])
def test_a_cache_price_that_is_not_given_is_the_inputs(more, cached):
    model = {"name": "m", "baseURL": "http://engine/v1", "price": {"input": 3, "output": 15} | more}
    spec = AgentSpec.model_validate({"command": ["true"], "model": model, "limits": {"maxCost": 0.5}})
    capture = prepare(spec, "agent", toolchain=False).capture
    assert capture.price == Price(input=3, cached_input=cached, cache_write=3, output=15)
    assert capture.max_cost == 0.5
