"""Tokens mode against a scripted stand-in for llama.cpp, behind its router and with a draft model."""

from aiohttp import web

from tests.unit.capture.rig import serving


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
