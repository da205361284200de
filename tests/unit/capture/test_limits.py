"""What the proxy refuses, and what it costs to send it odd requests. The model is scripted."""

import asyncio
import gzip
import io
import json
import subprocess
import sys

import pytest

from rollyard.capture import limits, uploads
from rollyard.formats import codec
from rollyard.formats.capture import CaptureConfig
from rollyard.storage.store import Store, StoreError
from tests.unit.capture.rig import PATHS, body_for, make_plan, user


def nested(levels, padding=0):
    return b'{"user":"%b","messages":[%b]}' % (b"x" * padding, b"[" * (levels - 2) + b"]" * (levels - 2))


REFUSED = {
    "empty": (b"", 400),
    "a list": (b"[]", 400),
    "cut short": (b'{"messages":[', 400),
    "too deep": (nested(limits.NESTING + 1), 400),
    "too deep and large": (nested(limits.NESTING + 1, 2 << 20), 400),
    "deeper than the stack": (nested(100_000), 400),
    "too many messages": (b'{"messages":[%b0]}' % (b"0," * limits.MESSAGES), 400),
    "too many values": (b'{"stop":[%b0]}' % (b"[]," * limits.JSON_VALUES), 400),
    "too large": (b" " * (limits.BODY_BYTES + 1), 413),
}


@pytest.mark.parametrize("name", REFUSED)
async def test_a_malformed_request_is_refused_and_costs_no_call(rig, name):
    run = await rig()
    status, text = await run.post(data=io.BytesIO(REFUSED[name][0]))
    assert (status, bool(json.loads(text)["error"]["message"])) == (REFUSED[name][1], True)
    assert ((await run.finish()).usage.calls, await run.seen()) == (0, [])


@pytest.mark.parametrize(
    ("text", "seen"),
    [
        (rb"half \ud83d, whole \ud83d\ude00, plain \\ud83d", "half \ufffd, whole \U0001f600, plain \\ud83d"),
        (b"latin \xe9", "latin \ufffd"),
        (b'[{\\"\\\\' * 500, '[{"\\' * 500),
    ],
    ids=["surrogate", "latin-1", "brackets"],
)
async def test_text_that_agents_really_send_gets_through(rig, text, seen):
    run = await rig()
    body = b'\xef\xbb\xbf{\r\n "messages": [\r\n {"role": "user",\n "content": "%b"}\r\n]}' % text
    assert (await run.post(data=body))[0] == 200
    await run.finish()
    assert (await run.seen())[0]["body"]["messages"] == [user(seen)]
    assert (await run.trajectory())["steps"][0]["message"] == seen


@pytest.mark.parametrize("dialect", PATHS)
async def test_no_shape_of_request_costs_the_record(rig, dialect):
    odd = [
        1,
        None,
        [],
        {"role": []},
        {"type": {}, "content": 5},
        {"role": "assistant", "tool_calls": [{"function": 1}]},
    ]
    bodies = [
        json.dumps(body_for(dialect, odd, system=[1], tools=[1, {}])),
        '{"messages":[1e999],"input":7}',
        nested(limits.NESTING),
    ]
    for body in bodies:
        run = await rig({"faults": [{"status": 400}]}, model={"retry_seconds": 0}, network=False)
        assert (await run.post(dialect=dialect, data=body))[0] == 400
        assert (await run.finish()).usage.calls == 1
        assert (await run.trajectory())["steps"]


@pytest.mark.parametrize(
    "path", ["/v1/embeddings", "/v1/responses/x", "/v1/../update_weights", "//v1/messages", "/"]
)
async def test_only_the_model_routes_are_forwarded(rig, path):
    run = await rig()
    async with run.client.post(run.url + path, json={}) as response:
        assert response.status == 404
    async with run.client.get(f"{run.url}/v1/models") as response:
        assert [model["id"] for model in (await response.json())["data"]] == ["m"]
    assert await run.seen() == []


@pytest.mark.parametrize(
    ("name", "later", "reason"),
    [("too deep", False, "ProxyLimit"), ("too deep", True, None), ("a list", False, None)],
)
async def test_an_agent_that_ends_on_a_limit_of_ours_is_doubtful(rig, name, later, reason):
    run = await rig()
    await run.post()
    await run.post(data=REFUSED[name][0])
    if later:
        await run.post()
    doubt = (await run.finish()).doubt
    assert (doubt and doubt.reason) == reason


@pytest.mark.parametrize(
    ("path", "data", "said"),
    [("/v1/completions", "{}", "POST '/v1/completions'"), ("/v1/messages", "{", "not a JSON object")],
)
async def test_an_agent_that_never_got_past_the_proxy_is_told_why(rig, path, data, said):
    run = await rig()
    async with run.client.post(run.url + path, data=data):
        pass
    doubt = (await run.finish()).doubt
    assert (doubt.reason, said in doubt.message) == ("NeverCalledModel", True)


async def test_a_compressed_request_is_not_inflated(rig):
    run = await rig()
    assert (await run.post(data=gzip.compress(b"{}"), headers={"Content-Encoding": "gzip"}))[0] == 415


@pytest.mark.parametrize(("name", "limit"), [("CONCURRENT_CALLS", 2), ("BYTES_IN_FLIGHT", 2600)])
async def test_a_flood_gets_429_and_stops_no_clock(rig, monkeypatch, name, limit):
    monkeypatch.setattr(limits, name, limit)
    run = await rig({"steps": [{"text": "Done.", "hold": True}]})
    calls = asyncio.as_completed([run.post(body_for("chat", [user("x" * 1000)])) for _ in range(5)])
    assert [(await next(calls))[0] for _ in range(3)] == [429] * 3
    await run.script("POST", "/release")
    assert [(await call)[0] for call in calls] == [200] * 2
    assert (await run.finish()).usage.throttled_seconds == 0


async def test_filling_the_journal_is_named_and_doubtful(rig, monkeypatch):
    monkeypatch.setattr(limits, "JOURNAL_BYTES", 5000)
    run = await rig()
    assert [(await run.post(body_for("chat", [user(letter * 5000)])))[0] for letter in "ab"] == [200, 403]
    summary = await run.finish()
    assert (summary.budget_exceeded, summary.failure, summary.doubt.reason) == (None, None, "ProxyLimit")
    assert ("journal" in summary.doubt.message, run.recording.halted.is_set()) == (True, True)


class FlakyStore(Store):
    down = False

    async def put(self, uri, data):
        if self.down:
            raise StoreError("the store is down")
        await super().put(uri, data)


async def test_a_dead_sidecars_record_is_rebuilt_from_what_it_uploaded(rig, monkeypatch):
    monkeypatch.setattr(uploads, "_EVERY_SECONDS", 0.01)
    run = await rig({"engine": "vllm", "steps": [{"shell": "ls"}, {"text": "Done."}]}, mode="Tokens")
    history = [user("Go.")]
    async with asyncio.timeout(30):
        for calls in ([1], [1, 2]):
            await run.turn(history)
            while [sample.calls for sample in await run.samples()] != [calls]:
                await asyncio.sleep(0.02)
    rebuilt = await run.samples(), (await run.trajectory())["steps"]
    await run.finish()
    assert rebuilt == (await run.samples(), (await run.trajectory())["steps"])


async def test_an_upload_can_be_tried_again(rig):
    store = FlakyStore()
    run = await rig(store=store)
    store.down = True
    await run.post()
    with pytest.raises(StoreError):
        await run.finish()
    store.down = False
    await run.finish()
    async with run.journal() as journal:
        assert journal.request(1) == body_for("chat")


def test_an_agent_without_a_model_gets_a_trajectory_and_no_web_server(tmp_path):
    program = """
import asyncio, pathlib, sys, msgspec
from rollyard.capture.recording import Recording
from rollyard.storage.store import Store
from rollyard.util.redaction import Redactor
from rollyard.formats.plan import Plan

async def main():
    plan = msgspec.json.decode(sys.argv[1], type=Plan)
    recording = Recording(plan.agent, Store(), f"{plan.artifacts}/attempt-1", affinity="a",
        redactor=Redactor(), work_dir=pathlib.Path(sys.argv[2]))
    await recording.start()
    await recording.begin(None, "Do it.")
    await recording.upload(None)

asyncio.run(main())
sys.exit("aiohttp" in sys.modules)
"""
    plan = codec.encode(make_plan(tmp_path, None, CaptureConfig()))
    subprocess.run([sys.executable, "-c", program, plan, tmp_path], check=True)
    trajectory = json.loads((tmp_path / "store/test-1234/attempt-1/trajectory.json").read_text())
    assert trajectory["steps"] == [{"step_id": 1, "source": "user", "message": "Do it."}]
