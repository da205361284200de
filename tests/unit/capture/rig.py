"""A real Recording on loopback, in front of the scripted model, with a folder for a store."""

import contextlib
import itertools
import json

import aiohttp
from aiohttp import web
from aiohttp.test_utils import TestServer

from hack.scripted_model.server import create_app
from rollyard.capture.access import ModelSecrets
from rollyard.capture.recording import Recording
from rollyard.dialects import DIALECTS
from rollyard.dialects.replies import ReplyReader
from rollyard.formats.agent import AgentPlan, Launch
from rollyard.formats.capture import CaptureConfig, ModelConfig
from rollyard.formats.plan import Plan, PodTimeouts
from rollyard.formats.task import Environment, ProcessSettings, TaskManifest
from rollyard.record import stored
from rollyard.record.items import merged, read_reply
from rollyard.storage.store import Store
from rollyard.util.redaction import Redactor

BY_NAME = DIALECTS
PATHS = {"chat": "chat/completions", "responses": "responses", "messages": "messages"}
SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}}
TOOLS = {
    "chat": [{"type": "function", "function": {"name": "bash", "parameters": SCHEMA}}],
    "responses": [{"type": "function", "name": "bash", "parameters": SCHEMA}],
    "messages": [{"name": "bash", "input_schema": SCHEMA}],
}


def make_plan(folder, model, capture):
    return Plan(
        namespace="default",
        name="test",
        uid="1234",
        attempt=1,
        artifacts=f"file://{folder}/store/test-1234",
        bundle="",
        task=TaskManifest(
            name="test",
            digest="",
            environment=Environment(),
            agent=ProcessSettings(),
            verifier=ProcessSettings(),
        ),
        agent=AgentPlan(name="tester", launch=Launch(command=[]), model=model, capture=capture),
        timeouts=PodTimeouts(start=60),
        containers=[],
        phases=[],
    )


def user(text):
    return {"role": "user", "content": text}


def system(text):
    return {"role": "system", "content": text}


def body_for(dialect, messages=None, **fields):
    history = "input" if dialect == "responses" else "messages"
    needed = {"max_tokens": 100} if dialect == "messages" else {}
    return {"model": "any", history: messages or [user("Go.")], "tools": TOOLS[dialect]} | needed | fields


def events(text):
    data = [line[5:].strip() for line in text.splitlines() if line.startswith("data:")]
    return [json.loads(entry) for entry in data if entry != "[DONE]"]


def whole(dialect, text, stream):
    if not stream:
        return json.loads(text)
    reader = ReplyReader(DIALECTS[dialect], 1 << 30)
    reader.feed(text.encode())
    return reader.finish().body


def echo_and_result(dialect, reply):
    (call,) = merged(read_reply(DIALECTS[dialect], reply)).calls
    if dialect == "chat":
        return [
            reply["choices"][0]["message"],
            {"role": "tool", "tool_call_id": call.tool_call_id, "content": "a.txt"},
        ]
    if dialect == "responses":
        return [
            *reply["output"],
            {"type": "function_call_output", "call_id": call.tool_call_id, "output": "a.txt"},
        ]
    result = {
        "type": "tool_result",
        "tool_use_id": call.tool_call_id,
        "content": [{"type": "text", "text": "a.txt"}],
    }
    return [{"role": "assistant", "content": reply["content"]}, user([result])]


@contextlib.asynccontextmanager
async def serving(handler):
    """The base URL of a server that gives every request to `handler`."""
    app = web.Application()
    app.router.add_route("*", "/{path:.*}", handler)
    async with TestServer(app) as server:
        yield str(server.make_url("/v1"))


class Run:
    def __init__(self, recording, plan, client, admin):
        self.recording, self.client, self.admin = recording, client, admin
        self.url = f"http://127.0.0.1:{recording.port}"
        self.uri = f"{plan.artifacts}/attempt-1"

    async def post(self, body=None, dialect="chat", **options):
        """The status and the text."""
        options = options if "data" in options else {"json": body or body_for(dialect)} | options
        async with self.client.post(f"{self.url}/v1/{PATHS[dialect]}", **options) as response:
            return response.status, await response.text()

    async def turn(self, history, headers=None, **fields):
        """One Chat Completions call, whose reply and tool results join the history."""
        status, text = await self.post(body_for("chat", history, **fields), headers=headers)
        assert status == 200, text
        message = json.loads(text)["choices"][0]["message"]
        history.append(message)
        for call in message.get("tool_calls") or []:
            history.append({"role": "tool", "tool_call_id": call["id"], "content": f"ran {len(history)}"})
        return message

    async def script(self, method, path="", **options):
        async with self.client.request(
            method, self.admin + path, raise_for_status=True, **options
        ) as response:
            return await response.json(content_type=None)

    async def seen(self):
        return await self.script("GET", "/requests")

    async def finish(self):
        await self.recording.conclude(timed_out=False)
        await self.recording.upload("1.0")
        return self.recording.summary()

    async def samples(self):
        return await stored.load_samples(Store(), self.uri)

    async def trajectory(self):
        return await stored.load_trajectory(Store(), self.uri)

    def journal(self):
        return stored.open_journal(Store(), self.uri)


class Rig:
    def __init__(self, folder, model_url, client, stack: contextlib.AsyncExitStack):
        self._folder, self._model_url, self._client, self._stack = folder, model_url, client, stack
        self._numbers = itertools.count()

    async def __call__(
        self, script=None, *, model=None, key=None, secrets=None, store=None, keep_alive=15, **capture
    ):
        name = f"s{next(self._numbers)}"
        script = {"steps": [{"text": "Done."}]} | (script or {})
        admin = f"{self._model_url}/admin/scripts/{name}"
        async with self._client.put(admin, json=script) as response:
            assert response.ok, await response.text()
        served = {
            "name": "m",
            "base_url": f"{self._model_url}/{name}/v1",
            "engine": script.get("engine", "openai"),
        }
        plan = make_plan(self._folder / name, ModelConfig(**served | (model or {})), CaptureConfig(**capture))
        recording = Recording(
            plan.agent,
            store or Store(),
            f"{plan.artifacts}/attempt-1",
            affinity=f"{plan.uid}-1",
            redactor=Redactor(),
            work_dir=self._folder / name,
            port=0,
            keep_alive_seconds=keep_alive,
        )
        await recording.start(secrets or ModelSecrets(key=key or ""))
        self._stack.push_async_callback(recording.stop)
        return Run(recording, plan, self._client, admin)


@contextlib.asynccontextmanager
async def rig_in(folder):
    async with contextlib.AsyncExitStack() as stack:
        server = await stack.enter_async_context(TestServer(create_app()))
        client = await stack.enter_async_context(
            aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))
        )
        yield Rig(folder, str(server.make_url("")).rstrip("/"), client, stack)
