"""A weight update costs the agent no time, and each sampled token has the version that sampled it."""

import asyncio
import contextlib

import pytest

from rollyard.capture import pauses, weights
from rollyard.record.calls import WeightSpan
from tests.unit.capture.rig import user
from tests.unit.capture.simulation import Simulation, error

WORK = [{"shell": "ls"}, {"shell": "pwd"}, {"text": "Done."}]
virtual_time = pytest.mark.looptime(idle_timeout=None)


def versions(sample):
    """Of each span. Together they must be the sampled tokens."""
    places = [place for span in sample.weight_spans for place in range(span.start, span.end)]
    assert places == [place for place, trained in enumerate(sample.loss_mask) if trained]
    return [span.version for span in sample.weight_spans]


async def until(condition):
    while not await condition():
        await asyncio.sleep(0.01)


@pytest.mark.parametrize(("engine", "lacks"), [("vllm", []), ("vllm", ["weight_spans"]), ("sglang", [])])
async def test_a_call_that_arrives_in_a_pause_waits_on_a_stopped_clock(rig, monkeypatch, engine, lacks):
    monkeypatch.setattr(pauses, "_POLL", 0.02)
    script = {"engine": engine, "steps": WORK, "lacks": lacks}
    run, history = (
        await rig(script, model={"pause_seconds": 600, "retry_seconds": 0}, mode="Tokens"),
        [user("Go.")],
    )

    async def clock_stopped():
        return run.recording.held_seconds > 0.1

    await run.turn(history)
    await run.script("PATCH", json={"paused": True})
    waiting = asyncio.create_task(run.turn(history))
    await until(clock_stopped)
    await run.script("PATCH", json={"paused": False, "weight_version": "2"})
    await waiting
    summary, (sample,) = await run.finish(), await run.samples()
    assert (versions(sample), summary.warnings, len(await run.seen())) == (["scripted-1", "2"], [], 2)


async def test_a_reply_with_an_update_somewhere_inside_is_drawn_again(rig):
    run = await rig(
        {"engine": "vllm", "steps": [{"text": "Done.", "hold": True}], "lacks": ["weight_spans"]},
        mode="Tokens",
    )
    waiting = asyncio.create_task(run.turn([user("Go.")]))
    await until(run.seen)
    await run.script("PATCH", json={"weight_version": "2"})
    await run.script("POST", "/release")
    await waiting
    summary, (sample,) = await run.finish(), await run.samples()
    assert (versions(sample), summary.usage.calls, len(await run.seen())) == (["2"], 1, 2)


async def test_a_missing_version_is_said(rig):
    run = await rig({"engine": "vllm", "lacks": ["weight_spans", "weight_info"]}, mode="Tokens")
    await run.post()
    summary, (sample,) = await run.finish(), await run.samples()
    assert versions(sample) == sample.weight_versions == summary.weight_versions == ["unknown"]
    assert ["VLLM_SERVER_DEV_MODE" in warning for warning in summary.warnings] == [True]


def test_an_engines_spans_are_made_to_cover_each_token_once():
    given = [
        WeightSpan(start=start, end=end, version=name)
        for start, end, name in [(6, 99, "c"), (1, 3, "a"), (2, 4, "b")]
    ]
    assert [(span.start, span.end, span.version) for span in weights.whole_spans(given, 8)] == [
        (0, 1, "unknown"),
        (1, 3, "a"),
        (3, 4, "b"),
        (4, 6, "unknown"),
        (6, 8, "c"),
    ]


def pausing(tmp_path, seconds, *, aborts=False, **options):
    """Its second request starts a pause. Every reply takes 2 s."""

    async def server(body):
        if len(sim.seen) == 2:
            sim.paused = True
            asyncio.get_running_loop().call_later(seconds, setattr, sim, "paused", False)
            if aborts:
                return error(503)
        while sim.paused:
            await asyncio.sleep(1)
        await asyncio.sleep(2)
        return None

    sim = Simulation(tmp_path, server, model={"pause_seconds": 2400, "retry_seconds": 5}, **options)
    return sim


async def three_turns(sim):
    return 0, int(all([await sim.turn() for _ in range(3)]))


@virtual_time
@pytest.mark.parametrize("aborts", [False, True])
async def test_a_pause_far_longer_than_every_time_limit_costs_nothing(tmp_path, aborts):
    sim = await pausing(tmp_path, 1900, aborts=aborts, mode="Tokens", count_doubt=True).run(
        three_turns, limit=7
    )
    assert (sim.ending, len(sim.seen)) == (("Completed", 1), 3 + aborts)


@virtual_time
async def test_a_pause_does_not_stop_the_clock_for_longer_than_it_lasts(tmp_path):
    async def dawdle(sim):
        await three_turns(sim)
        await asyncio.sleep(60)
        return 0, 1

    sim = await pausing(tmp_path, 100).run(dawdle, limit=30)
    assert (sim.ending, 100 <= sim.held_seconds <= 103) == (("AgentTimeout", 0), True)


@virtual_time
async def test_a_pause_without_end_is_the_servers_failure(tmp_path):
    sim = await pausing(tmp_path, 10**6, count_doubt=True).run(three_turns, limit=30)
    assert sim.ending == ("ModelUnavailable", None)


@virtual_time
async def test_an_agent_that_gives_up_in_a_pause_gets_no_zero(tmp_path):
    async def impatient(sim):
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(three_turns(sim), 20)
        return 1, 0

    assert (await pausing(tmp_path, 25).run(impatient)).ending == ("ModelUnavailable", None)
