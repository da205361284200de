"""A failing model server is waited out or named, and an agent cannot fake one. The model is scripted."""

import asyncio
import json
import socket

import pytest
from aiohttp import web

from rollyard.capture import blame
from rollyard.capture.clock import Holds
from rollyard.capture.faults import retry_after
from rollyard.dialects import DIALECTS
from rollyard.record.items import merged, read_reply
from tests.unit.capture.rig import PATHS, body_for, serving, user, whole

KEY = "sk-a/b+0123456789"
POISON = {"subagents": {"POISON": [{"fault": {"status": 500}}]}}


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    monkeypatch.setattr(blame, "_FIRST_PAUSE", 0.005)


async def until(probe):
    async with asyncio.timeout(30):
        while not await probe():
            await asyncio.sleep(0.01)


def requests(run, count):
    async def reached():
        return (await run.script("GET"))["requests"] >= count

    return until(reached)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    "fault", [{"status": 429}, {"status": 500}, {"kind": "drop"}, {"kind": "cut"}, {"kind": "abort"}]
)
async def test_a_passing_failure_never_reaches_the_agent(rig, fault, stream):
    run = await rig({"faults": [fault | {"count": 2}]})
    status, text = await run.post(body_for("chat", stream=stream))
    assert (status, "error" in text) == (200, False)
    assert run.recording.held_seconds > 0
    summary = await run.finish()
    assert (summary.failure, summary.usage.calls, len(await run.seen())) == (None, 1, 3)


async def test_retry_after_is_honoured_with_the_clock_stopped(rig):
    run = await rig({"faults": [{"status": 429, "retry_after": 1, "count": 1}]})
    await run.post()
    first, second = await run.seen()
    assert second["time"] - first["time"] >= 1
    assert (await run.finish()).usage.throttled_seconds >= 1


@pytest.mark.parametrize(
    ("header", "seconds"),
    [("7", 7), ("Wed, 21 Oct 2015 07:28:00 GMT", 0), ("soon", None), ("nan", None), ("-1", 0)],
)
def test_retry_after_in_each_spelling(header, seconds):
    assert retry_after(header) == seconds


@pytest.mark.parametrize("fault", [{"status": 503}, {"status": 500}, {"status": 429, "retry_after": 3600}])
async def test_a_lasting_failure_is_model_unavailable(rig, fault):
    run = await rig({"faults": [fault]}, model={"retry_seconds": 0.1})
    assert (await run.post())[0] == fault["status"]
    assert run.recording.halted.is_set()
    failure = (await run.finish()).failure
    assert failure.outcome == "ModelUnavailable"
    assert f"HTTP {fault['status']}" in failure.message


async def test_a_closed_port_is_model_unavailable(rig):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        run = await rig(
            model={"base_url": f"http://127.0.0.1:{unused.getsockname()[1]}/v1", "retry_seconds": 0}
        )
        await run.post()
    assert (await run.finish()).failure.outcome == "ModelUnavailable"


async def test_retry_for_is_one_budget_for_all_calls(rig):
    run = await rig({"faults": [{"status": 429, "retry_after": 5, "count": 1}]}, model={"retry_seconds": 0.1})
    assert (await run.post())[0] == 200
    await run.script("PATCH", json={"faults": [{"status": 503, "count": 5}]})
    assert (await run.post())[0] == 503
    assert (await run.finish()).failure.outcome == "ModelUnavailable"


async def test_an_agent_that_gives_up_during_an_outage_is_not_blamed(rig):
    run = await rig({"faults": [{"status": 503}]})
    call = asyncio.create_task(run.post())
    await requests(run, 2)
    call.cancel()
    assert (await run.finish()).failure.outcome == "ModelUnavailable"


@pytest.mark.parametrize(
    ("script", "said"), [({"key": "another"}, "HTTP 401"), ({"model": "another"}, "HTTP 404")]
)
async def test_a_wrong_key_or_model_is_model_rejected(rig, script, said):
    run = await rig(script, key=KEY)
    await run.post()
    assert run.recording.halted.is_set()
    failure = (await run.finish()).failure
    assert (failure.outcome, said in failure.message) == ("ModelRejected", True)


async def test_a_key_revoked_mid_run_is_model_rejected(rig):
    run = await rig({"key": KEY}, key=KEY)
    await run.post()
    await run.script("PATCH", json={"key": "another"})
    await run.post()
    assert (await run.finish()).failure.outcome == "ModelRejected"


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("dialect", PATHS)
@pytest.mark.parametrize(
    ("fault", "status", "ending"),
    [
        ({"subagents": {"POISON": [{"fault": {"status": 422}}]}}, 422, None),
        ({"subagents": {"POISON": [{"fault": {"status": 500}}]}}, 500, "FailsOnlyThisRequest"),
        ({"subagents": {"POISON": [{"fault": {"kind": "cut"}}]}}, 502, "FailsOnlyThisRequest"),
        ({"faults": [{"status": 400, "after": 1}]}, 400, "ModelRejected"),
    ],
)
async def test_the_experiments_are_sound_requests_in_each_dialect(
    rig, dialect, stream, fault, status, ending
):
    run = await rig(fault)
    await run.post(body_for(dialect, stream=stream), dialect)
    assert (await run.post(body_for(dialect, [user("POISON")], stream=stream), dialect))[0] == status
    summary = await run.finish()
    assert (summary.failure.outcome if summary.failure else summary.doubt and summary.doubt.reason) == ending


async def test_a_first_error_is_forgotten_once_the_model_answers(rig):
    run = await rig(POISON)
    assert (await run.post(body_for("chat", [user("POISON")])))[0] == 500
    await run.post()
    summary = await run.finish()
    assert (summary.failure, summary.doubt) == (None, None)


async def test_hanging_up_on_a_provoked_error_earns_no_time(rig, monkeypatch):
    monkeypatch.setattr(blame, "_FIRST_PAUSE", 5)
    run = await rig(POISON, count_doubt=True)
    call = asyncio.create_task(run.post(body_for("chat", [user("POISON")])))

    async def held():
        return run.recording.held_seconds > 0

    await until(held)
    call.cancel()
    summary = await run.finish()
    assert (summary.failure, run.recording.held_seconds) == (None, 0)


def test_calls_held_at_once_stop_the_clock_once():
    holds = Holds()
    for start, end in [(0, 4), (2, 3), (3, 6), (10, 11)]:
        holds.begin(start).end = end
    assert holds.seconds == 7


ANSWER = {"choices": [{"message": {"role": "assistant", "content": "Done."}, "finish_reason": "stop"}]}


async def test_a_reply_may_follow_any_amount_of_keep_alive_padding(rig):
    async def gateway(request):
        return web.json_response(text="\n         \n" * 1000 + json.dumps(ANSWER))

    async with serving(gateway) as url:
        run = await rig(model={"base_url": url, "retry_seconds": 0})
        status, text = await run.post()
    assert (status, json.loads(text)) == (200, ANSWER)


async def test_a_redirect_is_not_followed(rig):
    paths = set()

    async def redirect(request):
        paths.add(request.path)
        raise web.HTTPTemporaryRedirect("/elsewhere")

    async with serving(redirect) as url:
        run = await rig(model={"base_url": url})
        await run.post()
    assert paths == {"/v1/chat/completions"}
    assert "redirects are not followed" in (await run.finish()).failure.message


@pytest.mark.parametrize("key", [KEY, "hunter2"])
async def test_a_key_that_the_server_echoes_reaches_nobody(rig, key, caplog, tmp_path):
    caplog.set_level("INFO", "rollyard")
    run = await rig({"key": "another"}, key=key)
    _, text = await run.post()
    summary = await run.finish()
    written = (tmp_path / "s0/capture/journal.jsonl").read_text()
    for told in (text, written, summary.failure.message, caplog.text):
        assert key not in told
        assert "[redacted]" in told


@pytest.mark.parametrize("dialect", PATHS)
async def test_a_key_split_across_a_stream_is_redacted(rig, dialect):
    run = await rig({"steps": [{"text": f"The key is {KEY}, you know."}]}, key=KEY)
    _, text = await run.post(body_for(dialect, stream=True), dialect)
    assert "The key is [redacted], you know." in text


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("dialect", PATHS)
async def test_a_waiting_agent_hears_keep_alives_and_then_its_reply(rig, dialect, stream):
    run = await rig({"steps": [{"text": "Done.", "hold": True}]}, keep_alive=0.01)
    async with run.client.post(
        f"{run.url}/v1/{PATHS[dialect]}", json=body_for(dialect, stream=stream)
    ) as reply:
        early = await reply.content.readany() + await reply.content.readany()
        await requests(run, 1)
        await run.script("POST", "/release")
        text = (early + await reply.read()).decode()
    assert merged(read_reply(DIALECTS[dialect], whole(dialect, text, stream))).text == "Done."


@pytest.mark.parametrize(
    ("limit", "named"),
    [({"max_calls": 2}, "maxCalls"), ({"max_total_output_tokens": 4}, "maxTotalOutputTokens")],
)
async def test_a_budget_stops_only_an_agent_that_asks_for_more(rig, limit, named):
    run = await rig(**limit)
    assert [(await run.post())[0] for _ in range(2)] == [200, 200]
    assert not run.recording.halted.is_set()
    assert (await run.post())[0] == 403
    assert run.recording.halted.is_set()
    assert named in (await run.finish()).budget_exceeded
    assert len(await run.seen()) == 2


async def test_stopping_aborts_and_journals_a_call_in_flight(rig):
    run = await rig({"steps": [{"text": "Never.", "hold": True}]})
    call = asyncio.create_task(run.post())
    await requests(run, 1)
    assert (await run.finish()).failure is None
    assert isinstance((await asyncio.gather(call, return_exceptions=True))[0], Exception)
    async with run.journal() as journal:
        assert [(call.ending, call.delivered) for call in journal.facts] == [("aborted", False)]

    async def idle():
        return (await run.script("GET"))["in_flight"] == 0

    await until(idle)
