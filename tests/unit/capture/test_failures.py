"""A failing model server is waited out or named, and an agent cannot fake one. The model is scripted."""

import asyncio
import json
import socket

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from rollyard.capture import upstream
from rollyard.capture.clock import Holds
from rollyard.capture.faults import read_error
from rollyard.dialects import DIALECTS
from rollyard.record.items import merged, read_reply
from tests.unit.capture.rig import PATHS, body_for, user, whole

KEY = "sk-a/b+0123456789"
POISON = {"subagents": {"POISON": [{"fault": {"status": 500}}]}}


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    monkeypatch.setattr(upstream, "_FIRST_WAIT", 0.005)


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
    assert read_error(429, b"", {"Retry-After": header}).wait == seconds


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
    every_other = [{"status": 429, "count": 1, "after": 2 * call} for call in range(50)]
    run = await rig({"faults": every_other}, model={"retry_seconds": 0.05})
    for _ in every_other:
        if (await run.post())[0] != 200:
            break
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


@pytest.mark.parametrize("status", [400, 403, 404, 422, 500])
async def test_an_error_that_the_request_provokes_is_the_agents_own(rig, status):
    run = await rig({"subagents": {"POISON": [{"fault": {"status": status}}]}})
    await run.post()
    assert (await run.post(body_for("chat", [user("POISON")])))[0] == status
    assert (run.recording.held_seconds, run.recording.halted.is_set()) == (0, False)
    assert (await run.finish()).failure is None


@pytest.mark.parametrize("status", [504, 524])
async def test_a_gateway_that_cuts_off_long_replies_does_not_count_against_the_agent(rig, status):
    run = await rig({"subagents": {"LONG": [{"fault": {"status": status}}]}}, model={"retry_seconds": 2})
    assert (await run.post())[0] == 200
    assert (await run.post(body_for("chat", [user("LONG")])))[0] == status
    failure = (await run.finish()).failure
    assert (failure.outcome, "time limit of the gateway" in failure.message) == ("ModelUnavailable", True)


@pytest.mark.parametrize("max_calls", [None, 1])
@pytest.mark.parametrize(
    ("status", "outcome"), [(500, "ModelUnavailable"), (404, "ModelRejected"), (400, None)]
)
async def test_a_server_that_answers_only_probes_is_not_the_agents_failure(rig, status, outcome, max_calls):
    run = await rig({"subagents": {"POISON": [{"fault": {"status": status}}]}}, max_calls=max_calls)
    for _ in range(2):
        await run.post(body_for("chat", [user("POISON")]))
    failure = (await run.finish()).failure
    assert (failure and failure.outcome) == outcome


async def test_a_first_error_is_forgotten_once_the_model_answers(rig):
    run = await rig(POISON)
    assert (await run.post(body_for("chat", [user("POISON")])))[0] == 500
    await run.post()
    assert (await run.finish()).failure is None


async def test_a_provoked_error_cannot_use_up_retry_for(rig):
    run = await rig(POISON, model={"retry_seconds": 0})
    await run.post()
    assert (await run.post(body_for("chat", [user("POISON")])))[0] == 500
    assert (await run.finish()).failure is None


async def test_hanging_up_on_a_provoked_error_earns_no_time(rig, monkeypatch):
    monkeypatch.setattr(upstream, "_FIRST_WAIT", 5)
    run = await rig(POISON)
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


async def serving(handler):
    app = web.Application()
    app.router.add_route("*", "/{path:.*}", handler)
    return TestServer(app)


@pytest.mark.parametrize(
    ("message", "rejected"),
    [
        ("Invalid model name passed in model=m", True),
        ("temperature must be below 2", True),
        ('"auto" tool choice requires --enable-auto-tool-choice', True),
        ("messages must alternate", False),
    ],
)
async def test_a_400_is_model_rejected_only_if_it_is_about_the_configuration(rig, message, rejected):
    async def refuse(request):
        return web.json_response({"error": {"message": message}}, status=400)

    async with await serving(refuse) as server:
        run = await rig(model={"base_url": str(server.make_url("/v1")), "sampling": {"temperature": 9}})
        assert await run.post() == (400, json.dumps({"error": {"message": message}}))
    failure = (await run.finish()).failure
    assert (failure and failure.outcome) == ("ModelRejected" if rejected else None)


ANSWER = {"choices": [{"message": {"role": "assistant", "content": "Done."}, "finish_reason": "stop"}]}


async def test_a_refused_probe_does_not_put_an_outage_on_the_agent(rig):
    answers = [ANSWER]

    async def gateway(request):
        if "max_tokens" in await request.json():
            return web.json_response({"error": {"message": "use max_completion_tokens"}}, status=400)
        return web.json_response(answers.pop()) if answers else web.Response(status=502)

    async with await serving(gateway) as server:
        run = await rig(model={"base_url": str(server.make_url("/v1")), "retry_seconds": 0})
        assert [(await run.post())[0] for _ in range(2)] == [200, 502]
    assert (await run.finish()).failure.outcome == "ModelUnavailable"


@pytest.mark.parametrize(("hung", "outcome"), [(True, "ModelUnavailable"), (False, None)])
async def test_a_server_that_hangs_mid_run_is_told_from_a_long_reply(rig, monkeypatch, hung, outcome):
    answers, probes = [ANSWER], []

    async def engine(request):
        if probe := "max_tokens" in await request.json():
            probes.append(request)
        if not answers and (hung or not probe):
            await asyncio.Event().wait()
        answers.clear()
        return web.json_response(ANSWER)

    async def probed_twice():
        return len(probes) >= 2

    async with await serving(engine) as server:
        run = await rig(model={"base_url": str(server.make_url("/v1"))})
        await run.post()
        monkeypatch.setattr(upstream, "_SILENCE_BEFORE_PROBING", 0.01)
        monkeypatch.setattr(upstream, "_PROBE_SECONDS", 0.05 if hung else 60)
        call = asyncio.create_task(run.post())
        await until(probed_twice)
        call.cancel()
        failure = (await run.finish()).failure
    assert (failure and failure.outcome) == outcome


async def test_a_reply_may_follow_any_amount_of_keep_alive_padding(rig):
    async def gateway(request):
        return web.json_response(text="\n         \n" * 1000 + json.dumps(ANSWER))

    async with await serving(gateway) as server:
        run = await rig(model={"base_url": str(server.make_url("/v1")), "retry_seconds": 0})
        status, text = await run.post()
    assert (status, json.loads(text)) == (200, ANSWER)


async def test_a_redirect_is_not_followed(rig):
    paths = set()

    async def redirect(request):
        paths.add(request.path)
        raise web.HTTPTemporaryRedirect("/elsewhere")

    async with await serving(redirect) as server:
        run = await rig(model={"base_url": str(server.make_url("/v1"))})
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
