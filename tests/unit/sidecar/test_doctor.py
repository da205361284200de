"""Each fault that the doctor's pod knows, planted in the scripted model or on loopback."""

import asyncio
import socket

import pytest
from aiohttp import request, web
from aiohttp.test_utils import TestServer

from hack.scripted_model.server import create_app
from rollyard.capture.access import ModelSecrets
from rollyard.formats.capture import CaptureConfig, ModelConfig
from rollyard.sidecar.doctor import network
from rollyard.sidecar.doctor.model import ModelChecks
from rollyard.storage.store import Store
from rollyard.util.redaction import Redactor

SOUND = {
    "steps": [{"shell": "true"}],
    "key": "right-key",
    "model": "m",
    "engine": "vllm",
    "context_window": 8192,
}
KEYS = {"access_key_id": "a", "secret_access_key": "b", "region": "r"}


@pytest.fixture
def deaf():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unused.getsockname()[1]}"


async def examine(script=None, *, key="right-key", mode="Text", dialect="chat", **model):
    async with TestServer(create_app()) as server:
        # The greeting offers no tool, so it needs a reply of its own.
        given = SOUND | {"auxiliary": [{"text": "Ready."}]} | (script or {})
        async with request("PUT", server.make_url("/admin/scripts/s"), json=given) as response:
            assert response.ok, await response.text()
        fields = {
            "name": "m",
            "base_url": str(server.make_url("/s/v1")),
            "engine": "vllm",
            "context_window": 8192,
        }
        config, capture = ModelConfig(retry_seconds=0, **fields | model), CaptureConfig(mode=mode)
        return await ModelChecks(config, capture, dialect, ModelSecrets(key=key), Redactor([])).run()


@pytest.mark.parametrize("dialect", ["chat", "responses", "messages"])
async def test_a_sound_model_passes_every_check(dialect):
    found = await examine(dialect=dialect)
    assert {each.check: each.state for each in found} == dict.fromkeys(
        ("model", "tool calls", "window", "token ids", "key"), "ok"
    )


@pytest.mark.parametrize(
    ("script", "given", "check", "state", "fix"),
    [
        ({}, {"key": "wrong-key"}, "key", "failed", "--key-secret"),
        ({}, {"name": "other"}, "model", "failed", "check model.name"),
        ({"faults": [{"status": 400}]}, {}, "model", "failed", "sampling or extraBody"),
        ({"faults": [{"status": 500}]}, {}, "model", "failed", "server's own log"),
        (
            {"steps": [{"text": "I would run it.", "submit": False}]},
            {},
            "tool calls",
            "failed",
            "--tool-call-parser",
        ),
        ({"steps": [{"fault": {"status": 400}}]}, {}, "tool calls", "failed", "--enable-auto-tool-choice"),
        ({}, {"context_window": 32768}, "window", "failed", "contextWindow to 8192"),
        ({}, {"context_window": None}, "window", "warning", "contextWindow to 8192"),
        ({"withhold": ["output_ids"]}, {"mode": "Tokens"}, "token ids", "failed", "vLLM"),
        ({"withhold": ["prompt_ids"]}, {}, "token ids", "warning", "vLLM"),
        ({"key": None}, {}, "key", "warning", "--api-key"),
    ],
)
async def test_a_models_fault_is_named_with_its_fix(script, given, check, state, fix):
    (fault,) = [each for each in await examine(script, **given) if each.state != "ok"]
    assert (fault.check, fault.state) == (check, state)
    assert fix in f"{fault.message} {fault.fix}"
    assert "wrong-key" not in fault.message


async def test_a_model_out_of_reach_is_named(deaf):
    (fault,) = await examine(base_url=deaf)
    assert (fault.check, fault.state) == ("model", "failed")
    assert "networkPolicy.extraEgress" in fault.fix


async def test_a_name_server_that_is_silent_is_named(monkeypatch, tmp_path):
    (tmp_path / "resolv.conf").write_text("search svc\nnameserver 127.0.0.53\n")
    monkeypatch.setattr(asyncio.get_running_loop(), "getaddrinfo", lambda *_: asyncio.Event().wait())
    monkeypatch.setattr(network, "_DNS_SECONDS", 0.01)
    found = await network.check_dns(tmp_path / "resolv.conf")
    assert (found.state, found.message.endswith("at 127.0.0.53: no answer")) == ("failed", True)
    assert "networkPolicy.dns" in found.fix


async def test_a_store_out_of_reach_is_told_from_one_that_refuses(deaf):
    async def refuse(_):
        return web.Response(status=403)

    app = web.Application()
    app.router.add_get("/{tail:.*}", refuse)
    async with TestServer(app) as server:
        for endpoint, fix in (deaf, "extraEgress"), (str(server.make_url("")), "store Secret"):
            found = await network.check_store(Store(KEYS | {"endpoint": endpoint}), "s3://bucket/key")
            assert found.state == "failed"
            assert fix in found.fix
