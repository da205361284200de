"""Stand-ins for the routes that vLLM and SGLang have beside their chat route."""

from collections.abc import Callable

from aiohttp import web

from . import chat, tokens
from .script import Script


def routes(script_of: Callable[[web.Request], Script]) -> list[web.RouteDef]:
    def script(request: web.Request, *engines: str) -> Script:
        found = script_of(request)
        if found.engine not in engines or request.path.rpartition("/")[2] in found.lacks:
            raise web.HTTPNotFound
        return found

    async def tokenize(request: web.Request) -> web.Response:
        script(request, "vllm", "sglang")
        body = await request.json()
        text = tokens.prompt_text(chat.read(body), reply=body.get("add_generation_prompt", True))
        return web.json_response({"tokens": tokens.encode(text)})

    async def weight_info(request: web.Request) -> web.Response:
        return web.json_response({"weight_version": script(request, "vllm").weight_version})

    async def is_paused(request: web.Request) -> web.Response:
        return web.json_response({"is_paused": script(request, "vllm").paused})

    async def ready(request: web.Request) -> web.Response:
        return web.Response(status=503 if script(request, "sglang").paused else 200)

    async def ping(request: web.Request) -> web.Response:
        script(request, "sglang")
        return web.Response()

    getters = (weight_info, is_paused, ready, ping)
    return [
        web.post("/{name}/tokenize", tokenize),
        *(web.get(f"/{{name}}/{each.__name__}", each) for each in getters),
    ]
