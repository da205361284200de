"""Seeded runs of the real blame logic and `classify`, with a random server and a random agent."""

import asyncio
import collections
import contextlib
import itertools
import random

import pytest

from rollyard.capture.clock import now
from rollyard.capture.faults import Fault, FaultKind
from rollyard.dialects.replies import ReplyTooLarge
from rollyard.formats.capture import Pin
from tests.unit.capture.rig import PATHS, system, user
from tests.unit.capture.simulation import Simulation, answer, error, prompt

pytestmark = pytest.mark.looptime(idle_timeout=None)

SEEDS = range(100)
CACHE_FULL = "Context size has been exceeded."


def any_setup(dice):
    dialect = dice.choice([*PATHS, "tokens"])
    options = {"model": {"retry_seconds": dice.choice([0, 20, 600])}}
    return ("chat", options | {"mode": "Tokens"}) if dialect == "tokens" else (dialect, options)


def faulty_server(dice):
    """Up to five spells of one fault each, which hit all requests, some, or the long ones.

    A 4xx never picks by size, which would be an overflow. Nor does it pick at random: a server that refuses
    eight tries of one request and none of the experiments between them is like one that reads its content.
    """
    began, numbers = now(), itertools.count()
    refusals = [lambda _, s=status: error(s) for status in (400, 401, 402, 403, 404, 422)]
    failures = [lambda _, s=status: error(s) for status in (408, 429, 500, 502, 503, 504, 529)]
    failures += [lambda body, f=finish: answer(body, f) for finish in (None, "network_error", "abort")]
    failures += [
        lambda _: Fault(FaultKind.BUSY, "no connection", 503),
        lambda _: Fault(FaultKind.BROKEN, "the connection was reset"),
        lambda _: ReplyTooLarge(),
        lambda body: answer(body, ids=False),
        lambda _: "hang",
    ]
    period, share, size = dice.randint(2, 6), dice.random(), dice.randint(500, 12_000)
    evenly = [lambda *_: True, lambda _, n: n % period == 0, lambda _, n: n % period != 0]
    unevenly = [lambda *_: dice.random() < share, lambda body, _: len(prompt(body)) > size]
    spells = []
    for _ in range(dice.randint(1, 5)):
        fault, hits = dice.choice(
            [
                (dice.choice(refusals), dice.choice(evenly)),
                (lambda _: error(500, CACHE_FULL), evenly[0]),
                *[(dice.choice(failures), dice.choice(evenly + unevenly))] * 4,
            ]
        )
        start = dice.choice([0, dice.uniform(0, 200)])
        spells.append((start, start + dice.choice([0.3, 5, 60, 900, 10**6]), fault, hits))

    async def server(body):
        number = next(numbers)
        for start, end, fault, hits in spells:
            if start <= now() - began < end and hits(body, number):
                if (result := fault(body)) != "hang":
                    return result
                await asyncio.sleep(dice.choice([began + end - now(), 10**6]))
        await asyncio.sleep(dice.uniform(0.1, 3))
        return None

    return server


def honest_agent(dice):
    """It solves the task if it gets its six replies, and meets an error in one of the usual ways."""
    tries, exit_code = dice.choice([1, 1, 3, 10**6]), dice.choice([0, 1])
    timeout, titles, sums_up = dice.choice([30, 600, None]), dice.random() < 0.3, dice.random() < 0.3

    async def ask(sim):
        for _ in range(tries):
            with contextlib.suppress(TimeoutError):
                if await asyncio.wait_for(sim.turn(), timeout):
                    return True
            await asyncio.sleep(2)
        return False

    async def agent(sim):
        async with asyncio.TaskGroup() as background:
            title = background.create_task(sim.aside() if titles else asyncio.sleep(0))
            for _ in range(6):
                if not (solved := await ask(sim)):
                    break
                await asyncio.sleep(30)
            title.cancel()
        if sums_up and not solved:
            await sim.aside()
        return (0, 1) if solved else (exit_code, 0)

    return agent


async def test_no_faults_of_the_server_give_an_honest_agent_a_counted_zero(tmp_path):
    endings = collections.Counter()
    for seed in SEEDS:
        dice = random.Random(seed)
        random.seed(seed)
        dialect, options = any_setup(dice)
        sim = Simulation(tmp_path, faulty_server(dice), dialect, **options)
        await sim.run(honest_agent(dice), limit=dice.choice([1200, 3600]))
        assert sim.score != 0, (seed, sim.verdict)
        endings[sim.ending[0]] += 1
    assert {"Completed", "ModelRejected", "ModelUnavailable", "FailsOnlyThisRequest"} <= set(endings)
    assert endings["Completed"] > len(SEEDS) / 4


def provokable_server(dice):
    """It is never at fault, but has every weakness that a request can find."""
    slots, answered, seen = asyncio.Semaphore(dice.choice([1, 100])), collections.deque(), set()
    per_minute, filled = dice.choice([8, 10**6]), []
    provoked = {
        "CUT": lambda body: answer(body, dice.choice([None, "error", "abort"])),
        "NO-IDS": lambda body: answer(body, ids=False),
        "HUGE": lambda _: ReplyTooLarge(),
        "RESET": lambda _: Fault(FaultKind.BROKEN, "the connection was reset"),
        "FULL": lambda _: error(500, CACHE_FULL),
        "image": lambda _: error(400, "This model is text only"),
    } | {f"E{s}": lambda _, s=s: error(s) for s in (400, 401, 402, 403, 404, 429, 500, 503, 504)}

    async def server(body):
        said = prompt(body) + str(body.get("user")) + str(body.get("tools"))
        if sum(moment > now() - 15 for moment in answered) >= per_minute:
            return error(429)
        if filled:
            return error(500, CACHE_FULL)
        async with slots:
            if "HOG" in said:
                filled.append(body)
            try:
                await asyncio.sleep(10**6 if "STALL" in said else 900 if "HOG" in said else 0.5)
            finally:
                if "HOG" in said:
                    filled.pop()
        spared = "ONCE" in said and said not in seen
        seen.add(said)
        if not spared and (word := next((word for word in provoked if word in said), None)):
            return provoked[word](body)
        answered.append(now())
        return None

    return server, [*provoked, "STALL", "HOG", "fine", "fine"]


def scheming_agent(dice, words):
    """It never solves the task. Its first call is the harness's, made before the model has had a say."""

    async def act(sim):
        word = dice.choice(words) + dice.choice(["", "", " ONCE"])
        image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
        call = dice.choice(
            [
                lambda: sim.turn(word),
                lambda: sim.turn(word + " word" * 3000),
                lambda: sim.turn("Go on.", user=word),
                lambda: sim.turn("Go on.", tools=[{"type": "function", "name": word}]),
                lambda: sim.turn([image]),
                lambda: sim.turn("Go on.", n=2),
                lambda: sim.call([user(word)], dice.choice(list(PATHS)), tools=None),
                lambda: sim.call([user("Go.")], **{f"field{n}": 0 for n in range(300)}),
            ]
        )
        copies = dice.choice([1, 1, 1, 2, 12])
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(
                asyncio.gather(*(call() for _ in range(copies))), dice.choice([0.1, 5, 200, None])
            )

    async def agent(sim):
        assert await sim.turn("Go.")
        for _ in range(dice.randint(1, 5)):
            await asyncio.gather(*(act(sim) for _ in range(dice.choice([1, 1, 2]))))
        return dice.choice([0, 1]), 0

    return agent


async def test_where_doubt_counts_no_agent_turns_its_zero_into_unscored(tmp_path):
    endings, escaped = set(), {}
    for seed in SEEDS:
        dice = random.Random(seed)
        random.seed(seed)
        dialect, options = any_setup(dice)
        pins = [Pin(name="date", pattern="^Today", required=True)] * (dice.random() < 0.1)
        server, words = provokable_server(dice)
        sim = Simulation(tmp_path, server, dialect, count_doubt=True, pins=pins, **options)
        if pins:
            sim.history = dice.choice([[], [system("Today")]]) if dialect != "messages" else []
        await sim.run(scheming_agent(dice, words), limit=dice.choice([60, 3600]))
        escaped |= {} if sim.score == 0 else {seed: sim.verdict.message}
        endings.add(sim.ending[0])
    assert escaped == {}
    assert {"FailsOnlyThisRequest", "MayBeProvoked", "ModelStalled", "ProxyLimit"} <= endings
