"""Tokens mode against scripted stand-ins for llama.cpp. tests/real has the real one."""

import pytest
from aiohttp import web

from tests.unit.capture.rig import serving, user


def scored(token, logprob, *, drafted=False):
    entry = {"id": token, "logprob": logprob}
    return entry | {"top_logprobs": [] if drafted else [entry]}


async def router(request):
    if (await request.json()).get("model") != "m":
        return web.json_response({"error": {"message": "model name is missing"}}, status=400)
    content = [scored(4, -0.5), scored(5, 0.0, drafted=True), scored(6, 0.0)]
    choice = {"message": {"role": "assistant", "content": "Done."}, "finish_reason": "stop"}
    reply = {
        "choices": [choice | {"logprobs": {"content": content}}],
        "usage": {"prompt_tokens": 2, "completion_tokens": 3},
    }
    routes = {"/apply-template": {"prompt": "Go."}, "/tokenize": {"tokens": [1, 2]}}
    return web.json_response(routes.get(request.path, reply))


async def test_a_drafted_token_is_masked_and_one_that_was_certain_is_not(rig):
    async with serving(router) as url:
        run = await rig(model={"base_url": url, "engine": "llamacpp"}, mode="Tokens")
        assert (await run.post())[0] == 200
    summary, (sample,) = await run.finish(), await run.samples()
    assert (sample.input_ids, sample.loss_mask, summary.masked_tokens) == (
        [1, 2, 4, 5, 6],
        [0, 0, 1, 0, 1],
        1,
    )


def native(parsed):
    """A server that samples `CALL` from ids, and gives `parsed` when it is handed that text to continue."""

    async def handler(request):
        body = await request.json()
        last = (body.get("messages") or [{}])[-1]
        if request.path.endswith("chat/completions"):
            assert (last["content"], body["logit_bias"], body["max_tokens"]) == ("CALL", [[9, 1000]], 1)
            failure = web.json_response({"error": {"message": "Failed to parse input"}}, status=500)
            return web.json_response({"choices": [{"message": parsed}]}) if parsed else failure
        sampled = {"tokens": [4, 9], "content": "CALL", "stop_type": "eos", "tokens_predicted": 2}
        routes = {
            "/apply-template": {
                "prompt": "Reply:" + last.get("content", "") * (last.get("role") == "assistant")
            },
            "/tokenize": {"tokens": [1, 2]},
            "/detokenize": {"content": "CALL"},
            "/completion": sampled
            | {
                "tokens_evaluated": len(body.get("prompt", ())),
                "completion_probabilities": [scored(4, -1), scored(9, -2)],
            },
        }
        return web.json_response(routes[request.path])

    return handler


def calling(arguments):
    return {
        "role": "assistant",
        "tool_calls": [{"id": "a", "function": {"name": "bash", "arguments": arguments}}],
    }


@pytest.mark.parametrize(
    ("parsed", "is_call"), [(calling("{}"), True), (calling('{"comm'), False), (None, False)]
)
async def test_a_tool_call_is_sampled_with_no_grammar_and_a_malformed_one_stays_text(rig, parsed, is_call):
    async with serving(native(parsed)) as url:
        run = await rig(model={"base_url": url, "engine": "llamacpp"}, mode="Tokens")
        message = await run.turn([user("Go.")])
    assert message == (parsed if is_call else {"role": "assistant", "content": "CALL"})
    await run.finish()
    (sample,) = await run.samples()
    assert (sample.input_ids, sample.logprobs, sample.exact_logprobs) == ([1, 2, 4, 9], [0, 0, -1, -2], True)
