"""Tokens mode against the scripted stand-ins for vLLM and SGLang."""

import asyncio
import json

import pytest

from rollyard.capture.engines.base import aligned
from rollyard.formats.capture import Pin
from tests.unit.capture.rig import body_for, events, system, user

WORK = [{"text": "One.", "shell": "ls"}, {"text": "Two.", "shell": "pwd"}, {"text": "Done."}]
DATE = Pin(name="date", pattern=r"^Today: \w+$", required=True)
each_engine = pytest.mark.parametrize("engine", ["vllm", "sglang"])


@pytest.fixture
def tokens(rig):
    return lambda script=None, **capture: rig(
        {"engine": "vllm", "steps": WORK} | (script or {}), mode="Tokens", **capture
    )


async def shape(run):
    await run.finish()
    return [(sample.session, sample.start_reason, sample.calls) for sample in await run.samples()]


@each_engine
async def test_a_session_is_one_sample_of_the_engines_own_tokens(tokens, engine):
    run = await tokens({"engine": engine})
    history = [system("Work."), user("Go.")]
    await run.turn(history)
    await run.script("PATCH", json={"weight_version": "2"})
    await run.turn(history)
    await run.turn(history)
    summary, (sample,) = await run.finish(), await run.samples()
    replies = [entry["reply"] for entry in await run.seen()]

    assert sample.input_ids == replies[-1]["prompt_ids"] + replies[-1]["output_ids"]
    rows = zip(sample.input_ids, sample.logprobs, sample.loss_mask, strict=True)
    assert [(token, logprob) for token, logprob, trained in rows if trained] == [
        pair for reply in replies for pair in zip(reply["output_ids"], reply["logprobs"], strict=True)
    ]
    assert sample.prompt_length == len(replies[0]["prompt_ids"]) == sample.loss_mask.index(1)
    assert (sample.is_last, sample.stop_reason, summary.samples) == (True, "stop", 1)
    assert sample.weight_versions == summary.weight_versions == ["scripted-1", "2"]


@each_engine
async def test_the_agent_gets_an_ordinary_stream_and_cannot_switch_the_ids_off(tokens, engine):
    run = await tokens({"engine": engine})
    _, text = await run.post(body_for("chat", stream=True, logprobs=False, return_token_ids=False))
    first, last = (chunk["choices"][0] for chunk in events(text))
    assert (first["delta"]["tool_calls"][0]["index"], last["finish_reason"]) == (0, "tool_calls")
    assert "token_ids" not in text
    assert (await run.finish()).samples == 1


@each_engine
@pytest.mark.parametrize("withheld", ["prompt_ids", "output_ids", "last_id"])
async def test_missing_ids_are_capture_failed(tokens, engine, withheld):
    run = await tokens({"engine": engine, "withhold": [withheld]})
    assert (await run.post())[0] == 400
    assert run.recording.halted.is_set()
    failure = (await run.finish()).failure
    assert (failure.outcome, "return_token_ids" in failure.message) == ("CaptureFailed", True)


@each_engine
async def test_a_token_without_a_logprob_is_masked_and_counted(tokens, engine):
    run = await tokens({"engine": engine, "withhold": ["last_logprob"]})
    await run.post()
    summary, (sample,) = await run.finish(), await run.samples()
    assert (sample.loss_mask[-2:], sample.logprobs[-1]) == ([1, 0], 0)
    assert summary.masked_tokens == sample.masked_tokens == 1


def test_a_logprob_that_could_belong_to_two_tokens_is_given_to_neither():
    assert aligned([1, 2, 3], [(1, -0.1), (3, -0.3)]) == [-0.1, None, -0.3]
    assert aligned([1, 2, 2, 3], [(1, -0.1), (2, -0.2), (3, -0.3)]) == [-0.1, None, None, -0.3]


async def test_a_stray_request_cannot_make_capture_fail(tokens):
    run = await tokens()
    await run.post()
    stored = body_for("responses", previous_response_id="resp_1")
    assert (await run.post(stored, "responses"))[0] == (await run.post(body_for("chat", n=2)))[0] == 400
    assert (await run.finish()).failure is None


async def test_ids_that_go_missing_later_from_every_reply_are_capture_failed(tokens):
    run = await tokens()
    await run.post()
    await run.script("PATCH", json={"withhold": ["output_ids"]})
    assert (await run.post())[0] == 400
    assert (await run.finish()).failure.outcome == "CaptureFailed"


async def test_drift_starts_a_new_sample_where_each_request_is_rendered_afresh(tokens):
    run = await tokens({"steps": [WORK[0] | {"drift": True}, *WORK[1:]]}, continuation="Rerender")
    history = [user("Go.")]
    for _ in WORK:
        await run.turn(history)
    assert await shape(run) == [("main", "start", [1]), ("main", "retokenized", [2, 3])]
    assert [sample.is_last for sample in await run.samples()] == [False, True]


@pytest.mark.parametrize(
    ("place", "reason"),
    [
        (0, "system_prompt_changed"),
        (1, "history_rewritten"),
        (3, "history_rewritten"),
        (4, "history_rewritten"),
    ],
)
async def test_an_edit_is_named(tokens, place, reason):
    run = await tokens()
    history = [system("Work."), user("Go.")]
    await run.turn(history)
    await run.turn(history)
    history[place] = history[place] | {"content": "Edited."}
    await run.turn(history)
    assert await shape(run) == [("main", "start", [1, 2]), ("main", reason, [3])]


@pytest.mark.parametrize("role", ["user", "assistant"])
async def test_compaction_is_named(tokens, role):
    run = await tokens({"auxiliary": [{"text": "The files were listed."}]})
    history = [system("Work."), user("Go.")]
    await run.turn(history)
    summary = await run.turn([system("Summarise."), *history[1:], user("Now.")], tools=None)
    await run.turn([system("Work."), user("So far?"), summary | {"role": role}, user("Go on.")])
    assert await shape(run) == [
        ("main", "start", [1]),
        ("summary", "summary", [2]),
        ("main", "compaction", [3]),
    ]


@pytest.mark.parametrize("labelled", [False, True])
async def test_concurrent_sub_agents_get_samples_and_trajectories_of_their_own(tokens, labelled):
    calls = [{"name": "task", "arguments": {"prompt": f"Explore {name}"}} for name in "AB"]
    lanes = {f"Explore {name}": [{"shell": f"ls {name}"}, {"text": f"Seen {name}."}] for name in "AB"}
    run = await tokens(
        {"steps": [{"calls": calls}, WORK[-1]], "subagents": lanes, "auxiliary": [{"text": "Title"}]}
    )

    async def explore(name):
        headers = {"x-session-id": name, "x-parent-session-id": "main"} if labelled else None
        own = [system("Work."), user(f"Explore {name}")]
        await run.turn(own, headers)
        await run.turn(own, headers)

    history = [system("Work."), user("Go.")]
    await run.turn([system("Write a title for this session."), user("Go.")], tools=None)
    await run.turn(history)
    await asyncio.gather(explore("A"), explore("B"))
    await run.turn(history)
    found = [(session, reason, len(calls)) for session, reason, calls in await shape(run)]
    assert found == [("auxiliary", "auxiliary", 1), ("main", "start", 2), *[("subagent", "subagent", 2)] * 2]
    trajectory = await run.trajectory()
    ends = {sub["trajectory_id"]: sub["steps"][-1]["message"] for sub in trajectory["subagent_trajectories"]}
    results = trajectory["steps"][2]["observation"]["results"]
    assert [ends[result["subagent_trajectory_ref"][0]["trajectory_id"]] for result in results] == [
        "Seen A.",
        "Seen B.",
    ]


async def test_a_retry_is_trained_on_once(tokens):
    run = await tokens()
    history = [user("Go.")]
    await run.turn(list(history))
    await run.turn(history)
    await run.turn(history)
    assert await shape(run) == [("main", "start", [2, 3])]


async def cross_midnight(run):
    history = [system("Work.\nToday: Friday"), user("Go.\nToday: Monday")]
    await run.turn(history)
    history[0] = system("Work.\nToday: Saturday")
    await run.turn(history)
    return history


async def test_a_pin_keeps_one_sample_and_is_journalled(tokens):
    run = await tokens(pins=[DATE])
    history = await cross_midnight(run)
    assert await shape(run) == [("main", "start", [1, 2])]
    sent = (await run.seen())[1]["body"]
    assert sent["messages"][:2] == [system("Work.\nToday: Friday"), user("Go.\nToday: Monday")]
    async with run.journal() as journal:
        (rewrite,) = journal.call(2).rewrites
        assert (rewrite.pin, rewrite.found, rewrite.frozen) == ("date", "Today: Saturday", "Today: Friday")
        assert (journal.request(2)["messages"], journal.upstream_request(2)) == (history[:4], sent)


async def test_a_pin_that_the_agent_could_have_avoided_is_a_counted_doubt(tokens):
    run = await tokens(pins=[DATE], count_doubt=True)
    await run.turn([user("Go.")])
    await run.turn([system("Today is no day."), user("Go.")])
    summary = await run.finish()
    assert (summary.failure, summary.doubt.reason) == (None, "MayBeProvoked")


async def test_a_required_pin_that_never_matched_is_capture_failed(tokens):
    run = await tokens(pins=[Pin(name="date", pattern="^Date: .+$", required=True)], count_doubt=True)
    await cross_midnight(run)
    failure = (await run.finish()).failure
    assert (failure.outcome, "'date' never matched" in failure.message) == ("CaptureFailed", True)


async def test_a_required_pin_does_not_hide_an_agent_that_made_no_call(tokens):
    assert (await (await tokens(pins=[DATE])).finish()).failure is None


@pytest.mark.parametrize(("dialect", "name"), [("messages", "system"), ("responses", "instructions")])
async def test_pins_work_in_the_other_dialects_and_for_each_session(rig, dialect, name):
    run = await rig(pins=[DATE])
    for session, day in [("a", "Friday"), ("a", "Saturday"), ("b", "Sunday")]:
        prompt = [{"type": "text", "text": f"Today: {day}"}] if name == "system" else f"Today: {day}"
        await run.post(body_for(dialect, **{name: prompt}), dialect, headers={"x-session-id": session})
    sent = [json.dumps(entry["body"][name]) for entry in await run.seen()]
    assert all(day in text for day, text in zip(["Friday", "Friday", "Sunday"], sent, strict=True))
