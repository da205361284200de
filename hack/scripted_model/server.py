"""The routes. Serve them with handler_cancellation, so that a call ends when its client leaves."""

from functools import partial
from types import ModuleType

import msgspec
from aiohttp import web

from . import chat, engine_routes, messages, responses, tokens
from .builtin import builtin_scripts
from .inference import Call
from .replies import SERVED_MODEL
from .script import Script
from .session import Session

SESSIONS = web.AppKey("sessions", dict[str, Session])
_MAX_REQUEST_BYTES = 128 << 20


def create_app() -> web.Application:
    app = web.Application(client_max_size=_MAX_REQUEST_BYTES)
    app[SESSIONS] = {name: Session(script) for name, script in builtin_scripts().items()}
    app.add_routes(
        [
            web.get("/healthz", _health),
            web.put("/admin/scripts/{name}", _register),
            web.patch("/admin/scripts/{name}", _change),
            web.get("/admin/scripts/{name}", _state),
            web.delete("/admin/scripts/{name}", _remove),
            web.get("/admin/scripts/{name}/requests", _requests),
            web.post("/admin/scripts/{name}/release", _release),
            web.get("/{name}/v1/models", _models),
            web.post("/{name}/v1/chat/completions", partial(_infer, chat)),
            web.post("/{name}/v1/responses", partial(_infer, responses)),
            web.post("/{name}/v1/messages", partial(_infer, messages)),
            web.post("/{name}/v1/messages/count_tokens", _count_tokens),
            *engine_routes.routes(lambda request: _session(request).script),
        ]
    )
    return app


def _session(request: web.Request) -> Session:
    name = request.match_info["name"]
    if name not in request.app[SESSIONS]:
        raise web.HTTPNotFound(text=f"the scripted model has no script {name!r}: PUT /admin/scripts/{name}")
    return request.app[SESSIONS][name]


async def _script(request: web.Request, before: Script | None = None) -> Script:
    try:
        fields = msgspec.json.decode(await request.read(), type=dict)
        return msgspec.convert((msgspec.to_builtins(before) or {}) | fields, Script)
    except msgspec.DecodeError as error:
        raise web.HTTPBadRequest(text=f"not a script: {error}") from None


async def _health(request: web.Request) -> web.Response:
    return web.Response(text="scripted\n")


async def _register(request: web.Request) -> web.Response:
    request.app[SESSIONS][request.match_info["name"]] = Session(await _script(request))
    return await _state(request)


async def _change(request: web.Request) -> web.Response:
    session = _session(request)
    session.change(await _script(request, session.script))
    return await _state(request)


async def _state(request: web.Request) -> web.Response:
    session = _session(request)
    return web.json_response({"requests": session.requests, "in_flight": session.in_flight})


async def _remove(request: web.Request) -> web.Response:
    state = await _state(request)
    del request.app[SESSIONS][request.match_info["name"]]
    return state


async def _requests(request: web.Request) -> web.Response:
    return web.Response(
        body=msgspec.json.encode(list(_session(request).log)), content_type="application/json"
    )


async def _release(request: web.Request) -> web.Response:
    _session(request).released.set()
    return await _state(request)


async def _models(request: web.Request) -> web.Response:
    script = _session(request).script
    model = {"id": script.model or SERVED_MODEL, "object": "model", "owned_by": "scripted"}
    model |= {"max_model_len": script.context_window} if script.context_window else {}
    return web.json_response({"object": "list", "data": [model]})


async def _count_tokens(request: web.Request) -> web.Response:
    prompt = tokens.prompt_text(messages.read(await request.json()))
    return web.json_response({"input_tokens": len(tokens.encode(prompt))})


async def _infer(dialect: ModuleType, request: web.Request) -> web.StreamResponse:
    session = _session(request)
    try:
        call = Call(request, session, dialect, await request.read())
    except (msgspec.DecodeError, KeyError, TypeError, AttributeError) as error:
        body = {"error": {"type": "invalid_request_error", "message": f"malformed request: {error!r}"}}
        return web.json_response(body, status=400)
    return await call.answer()
