"""A judge's key and its failures, through the real sidecar and runner. The judge is scripted."""

import sys
import tarfile

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from msgspec.structs import replace

from rollyard.api.rollout import TaskVariable
from rollyard.attempts.classify import classify
from rollyard.formats import variables
from rollyard.sidecar.egress import hosts, judge
from tests.unit.attempts.reports import control, graded, report

KEY = "sk-Zq81xkT0pLw93hd"
ASK = """
import os, sys, urllib.request as u
def ask(body):
    try:
        return u.urlopen(u.Request(URL, body, {"Authorization": os.environ["K"]}), timeout=20).read() == b"1"
    except OSError:
        return False
print(int([ask(body) for body in BODIES][-1]), file=open(os.environ["LOGS"] + "/reward.txt", "w"))
print(os.environ["K"], file=open(os.environ["LOGS"] + "/key.txt", "w"))
print("the key is", os.environ["K"])
"""


@pytest.fixture
async def judged(pod, monkeypatch):
    """Runs tests that send these bodies, and write 0 on any error. The judge gives these replies in turn."""
    monkeypatch.setattr(hosts, "is_local", lambda *_: False)  # the judge is on loopback

    async def judged(*replies, bodies=(b"a",), named=True):
        script = list(replies)

        async def answer(request):
            assert (request.path, request.headers["Authorization"]) == ("/v1", KEY)
            status, text = script.pop(0)
            return web.Response(status=status, text=text)

        app = web.Application()
        app.router.add_post("/{path:.*}", answer)
        async with TestServer(app) as server:
            url = str(server.make_url("/v1"))
            if not replies:
                await server.close()
            where = (
                'os.environ["EVAL_BASE_URL"]'
                if named
                else f'os.environ.pop("no_proxy") and os.environ.pop("NO_PROXY") and {url!r}'
            )
            test = f"#!{sys.executable}\nimport os\nURL, BODIES = {where}, {bodies!r}\n{ASK}"
            toml = 'verifier.env.K = "${K}"\n' + f'verifier.env.EVAL_BASE_URL = "{url}"' * named
            given = [TaskVariable(name="K", secret_key_ref={"name": "s", "key": "k"})]
            plan = await pod.plan("env", test, files={"task.toml": toml}, variables=given)
            assert variables.secrets_in(plan) == {"K"}
            pod.paths.variables.mkdir()
            (pod.paths.variables / "variable-K").write_bytes(f"{KEY}\r\n".encode("utf-16"))
            await pod.follow(plan)
        return pod.verdict()

    return judged


async def test_the_key_reaches_the_tests_alone_and_is_stored_nowhere(pod, judged):
    assert (await judged((200, "1"))).reward == 1
    assert "\nK=" not in (pod.attempt / "agent.log").read_text()
    assert (pod.attempt / "grader.log").read_text() == "the key is [redacted]\n"
    with tarfile.open(pod.attempt / "outputs.tar.gz") as outputs:
        assert outputs.extractfile("verifier/key.txt").read() == b"[redacted]\n"


async def test_a_judge_that_answers_at_the_second_try_gives_the_agent_its_0(judged):
    verdict = await judged((429, "slow"), (200, "0"), bodies=(b"a", b"a"))
    assert (verdict.outcome, verdict.reward, verdict.doubt) == ("Completed", 0, None)


@pytest.mark.parametrize(
    ("replies", "named", "said"),
    [
        ([], True, "cannot be reached"),
        ([(400, "Your credit balance is too low")], True, "answered 400 Your credit"),
        ([(401, f"{KEY} is wrong")], False, "answered 401 [redacted] is wrong"),
    ],
    ids=["down", "spent", "a URL in the script"],
)
async def test_a_judge_that_is_down_is_not_the_agents_0(judged, replies, named, said):
    verdict = await judged(*replies, named=named)
    assert (verdict.outcome, verdict.cause, verdict.reward) == ("GraderFailed", "task", None)
    assert said in verdict.message


async def test_one_failed_request_is_a_doubt_even_for_a_pass(judged):
    verdict = await judged((400, "too long"), (200, "1"), bodies=(b"a", b"b"))
    assert (verdict.reward, verdict.doubt.reason, verdict.doubt.reward) == (None, "JudgeFailed", 1)


@pytest.mark.parametrize(
    ("env", "relayed"),
    [
        ({"OPENAI_API_KEY": "k"}, {"OPENAI_BASE_URL": "/v1"}),
        ({"JUDGE_URL": "https://j.test/a?b", "DATA_URL": "https://d.test"}, {"JUDGE_URL": "/a?b"}),
        ({"API_KEY": "k", "API_BASE_URL": "https://a.test"}, None),
        ({"LLM_URL": "http://localhost:80"}, None),
    ],
)
def test_only_a_judges_url_is_pointed_at_the_gate(env, relayed):
    watch = judge.watch(env, [], "gate", hosts.is_local)
    prefix = watch and f"gate/{next(iter(watch.relays))}"
    assert (watch and {name: url.removeprefix(prefix) for name, url in watch.env.items()}) == relayed


def test_a_0_from_a_judge_that_was_not_seen_stands_if_the_oracle_gets_credit():
    unseen = replace(report(grading=graded(0)), judge_unseen=True)
    assert classify(None, unseen).needs_control
    assert classify(None, unseen, control=control()).reward == 0
    assert classify(None, unseen, control=control(grading=graded(0))).doubt.reason == "JudgeFailed"
