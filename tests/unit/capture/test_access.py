"""Servers that want the key elsewhere, headers of their own, a proxy or a private authority."""

import asyncio
import contextlib
import ssl
from base64 import b64encode

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from rollyard.capture.access import ModelSecrets, access_headers
from rollyard.formats.capture import ModelConfig
from tests.support.certificates import issue

KEY, TOKEN, LOGIN = "sk-0f3a9c7e1b5d", "gw-77c1e09ab3f4", "me:p@ss:w/rd-91fq"
REPLY = {
    "choices": [{"index": 0, "message": {"role": "assistant", "content": "Hi"}, "finish_reason": "stop"}]
}
BEARER = {"Authorization": f"Bearer {KEY}"}


@pytest.mark.parametrize(
    ("model", "own", "expected"),
    [
        ({}, None, BEARER),
        ({}, "x-api-key", BEARER | {"x-api-key": KEY}),
        ({"engine": "anthropic"}, "x-api-key", {"x-api-key": KEY}),
        (
            {"base_url": "https://Corp.openai.azure.com/openai/deployments/d?api-version=1"},
            None,
            {"api-key": KEY},
        ),
        ({"base_url": "https://corp.openai.azure.com.example/v1"}, None, BEARER),
        ({"key_header": "X-Key"}, "x-api-key", {"X-Key": KEY}),
        ({"key_header": "Authorization", "base_url": "https://a.openai.azure.com"}, None, BEARER),
        ({"headers": {"authorization": "Basic e30="}}, None, {"authorization": "Basic e30="}),
    ],
)
def test_the_key_goes_where_the_server_takes_it(model, own, expected):
    config = ModelConfig(**{"name": "m", "base_url": "http://engine/v1"} | model)
    assert access_headers(config, ModelSecrets(key=KEY), own) == expected


@pytest.fixture
async def private(tmp_path):
    """The settings and the trust for a server that echoes its headers in an error, unless X-Team is set."""

    async def answer(request):
        if request.headers.get("X-Team") == "evals" and request.headers.get("X-Gateway") == f"Bearer {TOKEN}":
            return web.json_response(REPLY)
        return web.json_response({"error": {"message": f"unknown: {TOKEN}, {request.headers}"}}, status=403)

    issue(tmp_path)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "server.pem", tmp_path / "server.key")
    app = web.Application()
    app.router.add_post("/{path:.*}", answer)
    await (server := TestServer(app)).start_server(ssl=context)
    model = {"base_url": str(server.make_url("/v1")), "headers": {"X-Team": "evals"}, "retry_seconds": 1}
    trust = ssl.create_default_context(cafile=tmp_path / "ca.pem")
    yield model, {"key": KEY, "headers": {"X-Gateway": f"Bearer {TOKEN}"}, "trust": trust}
    await server.close()


@pytest.fixture
async def tunnel():
    """The URL of a proxy that wants LOGIN, and what it was sent in the clear."""
    heads = []

    async def pipe(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError):
            while data := await reader.read(1 << 16):
                writer.write(data)

    async def serve(reader, writer):
        heads.append(head := await reader.readuntil(b"\r\n\r\n"))
        if b64encode(LOGIN.encode()) not in head:
            writer.write(b"HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\n\r\n")
            writer.close()
            return
        theirs = await asyncio.open_connection("127.0.0.1", int(head.split()[1].rpartition(b":")[2]))
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(pipe(reader, theirs[1]), pipe(theirs[0], writer))

    server = await asyncio.start_server(serve, "127.0.0.1", 0)
    yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", heads
    server.close()


async def test_a_call_goes_through_the_proxy_which_sees_no_key(rig, private, tunnel):
    (model, secrets), (url, heads) = private, tunnel
    run = await rig(model=model | {"proxy_url": url}, secrets=ModelSecrets(**secrets, proxy_auth=LOGIN))
    assert (await run.turn([{"role": "user", "content": "Go."}]))["content"] == "Hi"
    assert (await run.finish()).failure is None
    [head] = heads
    assert (head.startswith(b"CONNECT "), KEY.encode() in head, TOKEN.encode() in head) == (
        True,
        False,
        False,
    )


@pytest.mark.parametrize(
    ("model_change", "secrets_change", "words"),
    [
        ({}, {"trust": None}, "set model.ca"),
        ({}, {"proxy_auth": "me:wrong-5d1c77"}, "model.proxy answered HTTP 407"),
        ({"headers": {}}, {}, "unknown: [redacted]"),
    ],
)
async def test_being_shut_out_is_not_the_agents_fault_and_shows_no_secret(
    rig, private, tunnel, model_change, secrets_change, words
):
    model, secrets = private
    secrets = ModelSecrets(**secrets | {"proxy_auth": LOGIN} | secrets_change)
    run = await rig(model=model | {"proxy_url": tunnel[0]} | model_change, secrets=secrets)
    _, text = await run.post()
    failure = (await run.finish()).failure
    assert (failure.outcome, words in failure.message) == ("ModelRejected", True), failure
    assert [each for each in (KEY, TOKEN, "5d1c77", "91fq") if each in text + failure.message] == []
