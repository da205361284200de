"""Each way in which a model call fails gets its owner, by experiment. Agent and server are scripted."""

import asyncio
import itertools
import json

import pytest

from rollyard.capture import limits
from rollyard.capture.clock import now
from rollyard.capture.faults import Fault, FaultKind
from tests.unit.capture.rig import PATHS, TOOLS, user
from tests.unit.capture.simulation import Simulation, answer, error, prompt

pytestmark = pytest.mark.looptime(idle_timeout=None)

REJECTED, UNAVAILABLE = ("ModelRejected", None), ("ModelUnavailable", None)
ONLY_THIS, STALLED = ("FailsOnlyThisRequest", None), ("ModelStalled", None)
OVERFLOWED, FAILED, SOLVED = ("ContextLimited", 0), ("AgentFailed", 0), ("Completed", 1)
VLLM_FULL = "This model's maximum context length is 4096 tokens. However, you requested 9000 tokens."
CACHE_FULL = "Context size has been exceeded."
PICTURE = "iVBORw0KGgo" + "A" * 40_000
IMAGES = {
    "chat": {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PICTURE}"}},
    "responses": {"type": "input_image", "image_url": f"data:image/png;base64,{PICTURE}"},
    "messages": {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PICTURE}},
}


@pytest.fixture(params=PATHS)
def dialect(request):
    return request.param


@pytest.fixture
def attempt(tmp_path, dialect):
    async def run(rule, agent=None, limit=3600, **options):
        numbers = itertools.count(1)

        async def server(body):
            result = rule(body, next(numbers))
            return await result if asyncio.iscoroutine(result) else result

        return await Simulation(tmp_path, server, dialect, **options).run(agent or turns(), limit)

    return run


def turns(*contents, on_error=1, **fields):
    async def agent(sim):
        for content in contents or ["word " * 400] * 3:
            if not await sim.turn(content, **fields):
                return on_error, 0
        return 0, 1

    return agent


def when_long(failure, size=5000):
    return lambda body, _: failure if len(prompt(body)) > size else None


def on_word(word, failure):
    return lambda body, _: failure if word in prompt(body) else None


def output_limit(body):
    return body.get("max_tokens") or body.get("max_output_tokens") or body.get("max_completion_tokens") or 0


def asking_for(tokens, dialect):
    return turns(**{"max_output_tokens" if dialect == "responses" else "max_tokens": tokens})


def hang():
    return asyncio.Event().wait()


@pytest.mark.parametrize("status", [400, 402, 403, 422])
@pytest.mark.parametrize("answers", [0, 1, 2])
@pytest.mark.parametrize("count_doubt", [False, True])
async def test_a_budget_that_runs_out_is_the_servers(attempt, answers, status, count_doubt):
    spent = error(status, "Le crédit est épuisé")
    sim = await attempt(
        lambda _, n: spent if n > answers else None, turns(on_error=0), count_doubt=count_doubt
    )
    assert (sim.ending, sim.state.halted.is_set()) == (REJECTED, True)
    assert "crédit" in sim.verdict.message


@pytest.mark.parametrize("words", ["We do not offer that many", VLLM_FULL])
@pytest.mark.parametrize("count_doubt", [False, True])
async def test_an_output_limit_that_never_fits_is_no_overflow(attempt, dialect, words, count_doubt):
    def server(body, _):
        return error(400, words) if output_limit(body) > 4096 else None

    sim = await attempt(server, asking_for(9000, dialect), count_doubt=count_doubt)
    assert (sim.ending, "parameters or tools" in sim.verdict.message) == (REJECTED, True)


async def test_an_output_limit_that_fits_only_short_prompts_is_an_overflow(attempt, dialect):
    def server(body, _):
        return (
            error(400, "max_tokens must be at least 1")
            if len(prompt(body)) + output_limit(body) > 9000
            else None
        )

    assert (await attempt(server, asking_for(4000, dialect))).ending == OVERFLOWED


@pytest.mark.parametrize(("status", "ending"), [(400, REJECTED), (500, UNAVAILABLE)])
@pytest.mark.parametrize("titled_first", [False, True])
async def test_a_tool_schema_that_is_refused_is_the_servers(attempt, status, ending, titled_first):
    async def agent(sim):
        if titled_first:
            await sim.aside()
        return await turns()(sim)

    assert (await attempt(lambda body, _: "tools" in body and error(status), agent)).ending == ending


async def test_an_agent_may_do_without_a_parameter_that_is_refused(attempt):
    async def agent(sim):
        assert not await sim.turn(top_k=3)
        return await turns()(sim)

    assert (await attempt(lambda body, _: "top_k" in body and error(400), agent)).ending == SOLVED


@pytest.mark.parametrize(("refused", "ending"), [("image", REJECTED), (PICTURE, FAILED)], ids=["any", "this"])
async def test_a_model_that_takes_no_images_is_told_from_a_bad_image(attempt, dialect, refused, ending):
    def server(body, _):
        return error(400, "Bad input") if refused in prompt(body) or len(prompt(body)) > 30_000 else None

    assert (await attempt(server, turns("Look.", [IMAGES[dialect]]))).ending == ending


@pytest.mark.parametrize("status", [400, 403, 404, 413, 414, 422, 431])
@pytest.mark.parametrize("size", [1500, 5000])
async def test_an_overflow_in_unknown_words_is_found_by_its_size(attempt, status, size):
    def server(body, number):
        length = len(prompt(body))
        return error(status, f"Zu viel: {length} (Anfrage a{number}f)") if length > size else None

    sim = await attempt(server)
    assert (sim.ending, sim.fault.kind, sim.held_seconds) == (OVERFLOWED, FaultKind.OVERFLOW, 0)


async def test_known_words_save_the_experiment(attempt):
    sim = await attempt(when_long(error(400, VLLM_FULL)))
    assert (sim.ending, len(sim.seen)) == (OVERFLOWED, 3)


@pytest.mark.parametrize("failure", [error(402), error(429, code="insufficient_quota")], ids=["402", "429"])
async def test_credit_that_covers_only_short_requests_is_no_overflow(attempt, failure):
    assert (await attempt(when_long(failure))).ending == REJECTED


@pytest.mark.parametrize("status", [400, 403, 404, 422])
@pytest.mark.parametrize("contents", [["BAD"], ["Go.", "BAD " + "word " * 900]], ids=["first", "later"])
async def test_a_refusal_that_follows_the_content_is_the_agents(attempt, status, contents):
    def server(body, _):
        return on_word("BAD", error(status))(body, 0) or when_long(error(400, VLLM_FULL), 4800)(body, 0)

    sim = await attempt(server, turns(*contents))
    assert (sim.ending, sim.fault.status, sim.held_seconds) == (FAILED, status, 0)


async def test_an_agent_that_loops_on_its_own_bad_requests_keeps_its_zero(attempt):
    async def agent(sim):
        for number in range(150):
            await sim.turn(f"BAD {number}")
        return 1, 0

    sim = await attempt(on_word("BAD", error(400)), agent)
    assert sim.ending == FAILED
    assert sum("BAD" not in prompt(body) for body in sim.seen) == limits.EXPERIMENTS


async def test_experiments_are_bounded_in_tokens(attempt, monkeypatch):
    monkeypatch.setattr(limits, "EXPERIMENT_TOKENS", 10_000)

    async def agent(sim):
        for number in range(9):
            await sim.turn(f"BAD{'!' * number} " + "word " * 4000)
        return 1, 0

    sim = await attempt(lambda body, _: "BAD" in prompt(body) and error(400, prompt(body)[:90]), agent)
    assert sum(len(json.dumps(body)) // 4 for body in sim.seen if "BAD" not in prompt(body)) < 16_000
    assert (sim.ending, "used up" in sim.verdict.doubt.message) == (ONLY_THIS, True)


async def test_experiments_keep_the_parameters_and_are_in_the_journal(attempt, dialect):
    sim = await attempt(on_word("BAD", error(400)), turns("Go.", "BAD", temperature=0.3, stream=True))
    assert all((b["tools"], b["temperature"], b["stream"]) == (TOOLS[dialect], 0.3, True) for b in sim.seen)
    first, second = sim.state.journal.facts
    assert [(each.kind, each.passed) for each in second.experiments] == [
        ("small", True),
        ("accepted", True),
        ("padded", True),
    ]
    assert (first.experiments, sim.summary.usage.calls, sim.summary.usage.output_tokens) == ([], 2, 2)


async def test_a_model_that_refuses_the_experiments_output_limit_is_still_seen_to_work(attempt):
    def server(body, _):
        return (
            error(400, "Unsupported parameter")
            if output_limit(body) == 16
            else on_word("BAD", error(400))(body, 0)
        )

    assert (await attempt(server, turns("Go.", "BAD"))).ending == FAILED


@pytest.mark.parametrize("status", [408, 429, 500, 502, 503, 504, 524])
@pytest.mark.parametrize("size", [1500, 5000])
@pytest.mark.parametrize("exit_code", [0, 1])
async def test_a_failure_that_only_long_requests_get_is_doubtful(attempt, status, size, exit_code):
    sim = await attempt(when_long(error(status, "not a number"), size), turns(on_error=exit_code))
    assert (sim.ending, "not a number" in sim.verdict.doubt.message) == (ONLY_THIS, True)


async def test_counted_doubt_costs_the_agent_its_score_and_its_time(attempt):
    sim = await attempt(when_long(error(503)), count_doubt=True)
    assert (sim.ending, sim.held_seconds) == (("FailsOnlyThisRequest", 0), 0)


@pytest.mark.parametrize("finish", ["network_error", "error", "abort", None])
@pytest.mark.parametrize(("cuts", "ending"), [(1, SOLVED), (6, SOLVED), (10**6, UNAVAILABLE)])
async def test_a_reply_that_was_cut_is_tried_again(attempt, finish, cuts, ending):
    assert (await attempt(lambda body, n: 1 < n <= 1 + cuts and answer(body, finish))).ending == ending


async def test_a_reply_that_is_always_cut_is_doubtful(attempt):
    sim = await attempt(lambda body, _: len(prompt(body)) > 5000 and answer(body, "network_error"))
    assert sim.ending == ONLY_THIS


@pytest.mark.parametrize("status", [400, 404, 429, 500, 503])
@pytest.mark.parametrize("period", [2, 3, 4, 5])
async def test_a_server_that_flaps_gives_no_zero(attempt, status, period):
    for up in range(1, period):
        sim = await attempt(lambda _, n, up=up: n % period >= up and error(status))
        assert sim.score != 0
        assert sim.ending == SOLVED or status < 429 or period - up > 1


@pytest.mark.parametrize(
    ("seconds", "room", "window", "ending"),
    [
        (300, 0, None, SOLVED),
        (300, 1000, None, SOLVED),
        (15, 5000, None, SOLVED),
        (300, 5000, 100_000, SOLVED),
        (10**6, 1000, None, UNAVAILABLE),
        (10**6, 5000, 100_000, ONLY_THIS),
        (10**6, 5000, None, OVERFLOWED),
        (10**6, 5000, 1200, OVERFLOWED),
    ],
)
async def test_a_shared_cache_that_is_full_is_told_from_an_overflow(attempt, seconds, room, window, ending):
    until = now() + seconds

    def server(body, number):
        return number > 2 and now() < until and len(prompt(body)) > room and error(500, CACHE_FULL)

    assert (await attempt(server, model={"context_window": window})).ending == ending


@pytest.mark.parametrize(
    "failure", [error(429), error(500), Fault(FaultKind.BUSY, "no connection", 503)], ids=str
)
@pytest.mark.parametrize("count_doubt", [False, True])
async def test_an_outage_stops_the_clock_until_retry_for_is_spent(attempt, failure, count_doubt):
    until = now() + 400
    sim = await attempt(lambda _, n: n > 1 and now() < until and failure, limit=5, count_doubt=count_doubt)
    assert (sim.ending, round(sim.held_seconds, -2)) == (SOLVED, 400)
    sim = await attempt(lambda _, n: n > 1 and failure, count_doubt=count_doubt)
    assert (sim.ending, sim.held_seconds) == (UNAVAILABLE, 600)


@pytest.mark.parametrize("answers", [0, 2])
@pytest.mark.parametrize("limit", [20, 3600])
@pytest.mark.parametrize("count_doubt", [False, True])
async def test_a_server_that_hangs_is_unavailable(attempt, answers, limit, count_doubt):
    sim = await attempt(lambda _, n: n > answers and hang(), limit=limit, count_doubt=count_doubt)
    assert sim.ending == UNAVAILABLE


async def test_the_clock_stops_while_a_server_hangs(attempt):
    until = now() + 500
    sim = await attempt(lambda _, n: n > 1 and asyncio.sleep(until - now()), limit=300)
    assert (sim.ending, round(sim.held_seconds)) == (SOLVED, 500)


async def test_one_request_that_hangs_is_doubtful(attempt):
    assert (await attempt(lambda _, n: n == 2 and hang(), limit=600)).ending == STALLED


async def test_time_that_was_not_given_back_makes_a_timeout_doubtful(attempt):
    async def agent(sim):
        await turns()(sim)
        await asyncio.sleep(3000)
        return 0, 1

    assert (await attempt(lambda _, n: n == 2 and hang(), agent)).ending == STALLED


@pytest.mark.parametrize("seconds", [3, 70, 400])
async def test_an_agent_that_runs_out_of_time_during_an_ordinary_call_keeps_its_zero(attempt, seconds):
    async def endless(sim):
        while await sim.turn("Go on."):
            pass

    def slow(body, _):
        return output_limit(body) != 16 and asyncio.sleep(seconds)

    assert (await attempt(slow, endless, limit=seconds * 8.7)).ending == ("AgentTimeout", 0)


@pytest.mark.parametrize(("fails", "ending"), [("", UNAVAILABLE), ("word", STALLED)])
async def test_an_agent_that_gives_up_on_a_failing_call_is_not_blamed(attempt, fails, ending):
    async def impatient(sim):
        await sim.turn("Go.")
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(sim.turn(), 1)
        return 1, 0

    assert (
        await attempt(lambda body, n: n > 1 and fails in prompt(body) and error(503), impatient)
    ).ending == ending


@pytest.mark.parametrize(
    ("steps", "doubted"),
    [
        ("ok bad ok", False),
        ("bad ok", False),
        ("bad-title ok", False),
        ("ok bad-title", False),
        ("ok bad", True),
        ("ok bad title", True),
        ("title bad title", True),
    ],
)
@pytest.mark.parametrize("reward", [0, 1])
async def test_doubt_ends_only_when_the_work_goes_on_whatever_the_reward(attempt, steps, doubted, reward):
    async def agent(sim):
        for step in steps.split():
            text = "BAD" if "bad" in step else "Go."
            await (sim.call([user(text)], tools=None) if "title" in step else sim.turn(text))
        return 0, reward

    sim = await attempt(on_word("BAD", error(500)), agent)
    assert sim.ending == (ONLY_THIS if doubted else ("Completed", reward))


async def test_a_reply_to_an_earlier_call_is_no_recovery(attempt):
    async def agent(sim):
        await asyncio.gather(sim.turn("BAD"), sim.turn("Go."))
        return 1, 0

    assert (await attempt(on_word("BAD", error(500)), agent)).ending == ONLY_THIS


async def test_an_agent_that_keeps_sending_what_the_server_fails_is_stopped(attempt):
    async def agent(sim):
        while True:
            await sim.turn("BAD")
            await asyncio.sleep(1)

    sim = await attempt(on_word("BAD", error(500)), agent)
    assert (sim.ending, sim.summary.usage.calls) == (ONLY_THIS, 10)


async def test_a_call_that_the_server_failed_is_not_charged_to_max_calls(attempt):
    async def agent(sim):
        await sim.turn("BAD")
        return await turns()(sim)

    assert (await attempt(on_word("BAD", error(500)), agent, max_calls=3)).ending == SOLVED


async def test_a_reply_without_usage_is_unknown_and_still_counts_towards_the_limit(attempt):
    async def endless(sim):
        while await sim.turn("Go on."):
            pass
        return 1, 0

    sim = await attempt(lambda body, n: answer(body, usage=n == 1), endless, max_total_output_tokens=50)
    usage = sim.summary.usage
    assert (sim.ending, "estimate" in sim.verdict.message) == (("BudgetExceeded", 0), True)
    assert (usage.input_tokens, usage.output_tokens, usage.unmetered_calls) == (None, None, usage.calls - 1)
    assert 5 < usage.calls < 25
