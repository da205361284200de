"""How a rollout ends when its model stops on length, is down or refuses. The model is scripted."""

import base64
import gzip

import pytest

from tests.cluster.harness import reward_if, shell_agent, unique

KEY = "sk-cluster-test-0123456789"
ASK = """ask() { curl -sS --fail-with-body "$OPENAI_BASE_URL/chat/completions" \
    -d '{"model": "any", "messages": [{"role": "user", "content": "'"$1"'"}]}'; }
"""
TWICE = "ask one && ask two && touch /app/done"
CUT, DONE = {"text": "Cut of", "length": True}, {"text": "Done."}
TIMEOUT, OUTAGE = 10, 15


@pytest.fixture(scope="module")
def runs(cluster):
    secret = unique("model-key")
    saved = {"token": KEY.encode(), "windows": f"{KEY}\r\n".encode("utf-16"), "two": f"{KEY}\nmore".encode()}
    data = {name: base64.b64encode(value).decode() for name, value in saved.items()}
    cluster.apply({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": secret}, "data": data})

    def run(name, script, shell=TWICE, model=None, agent=None, **spec):
        path = unique(name)
        cluster.model(
            "PUT", f"/admin/scripts/{path}", json={"steps": [DONE], "advance": "calls"} | script
        ).raise_for_status()
        served = {"name": "m", "baseURL": f"{cluster.model_url}/{path}/v1"} | (model or {})
        agent = shell_agent(ASK + shell, model=served, **(agent or {}))
        return cluster.run(agent, reward_if("test -f /app/done"), name=name, **spec)

    def key(entry):
        return {"apiKeySecretRef": {"name": secret, "key": entry}}

    short = {"timeouts": {"agent": f"{TIMEOUT}s"}}
    brief = {"retryFor": "3s"}
    poison = {"subagents": {"POISON": [{"fault": {"status": 500}}]}}
    return {
        "cut-earlier": run("cut-earlier", {"steps": [CUT, DONE]}),
        "cut-last": run("cut-last", {"steps": [DONE, CUT]}),
        "overflow": run("overflow", {"steps": [DONE, {"fault": {"kind": "overflow"}}]}),
        "loop": run(
            "loop",
            {},
            "touch /app/done; while :; do ask more; sleep 0.2; done",
            agent={"limits": {"maxCalls": 3}},
        ),
        "throttled": run(
            "throttled", {"faults": [{"status": 429, "retry_after": 2, "seconds": OUTAGE}]}, **short
        ),
        "outage": run("outage", {"faults": [{"kind": "drop", "seconds": OUTAGE}]}, **short),
        "down": run("down", {"faults": [{"status": 503}]}, model={"retryFor": "2s"}, retries=1),
        "key": run("key", {"key": "another"}, model=key("token"), retries=1),
        "utf-16": run("utf-16", {"key": KEY}, model=key("windows")),
        "two-lines": run("two-lines", {}, model=key("two")),
        "poison": run(
            "poison", poison, "ask one; ask POISON", brief, retries=1, grading={"doubtful": "Count"}
        ),
        "swallowed": run("swallowed", poison, "ask one; ask POISON; touch /app/done", brief),
        "spent": run("spent", {"faults": [{"status": 400, "after": 1}]}),
        "hung": run("hung", {"faults": [{"kind": "hang", "after": 1, "count": 1}]}, **short),
    }


def test_an_earlier_length_stop_is_no_context_limit(runs):
    status = runs["cut-earlier"].wait("Completed")
    assert (status["contextLimited"], status["reward"], status["usage"]["calls"]) == (False, 1, 2)


@pytest.mark.parametrize(("name", "reward"), [("cut-last", 1), ("overflow", 0)])
def test_a_last_call_that_was_cut_or_did_not_fit_is_context_limited(runs, name, reward):
    status = runs[name].wait("ContextLimited")
    assert (status["contextLimited"], status["reward"]) == (True, reward)


def test_a_loop_of_calls_is_stopped_and_graded(runs):
    status = runs["loop"].wait("BudgetExceeded")
    assert (status["reward"], status["usage"]["calls"], "maxCalls" in status["message"]) == (1, 3, True)


@pytest.mark.parametrize("name", ["throttled", "outage"])
def test_the_clock_stops_while_the_model_fails(runs, name):
    status = runs[name].wait("Completed")
    assert (status["reward"], status["attempt"]) == (1, 1)
    assert status["usage"]["throttledSeconds"] > TIMEOUT


def test_a_model_that_stays_down_is_retried_and_gives_no_reward(runs):
    status = runs["down"].wait("ModelUnavailable")
    assert [attempt["outcome"] for attempt in status["attempts"]] == ["ModelUnavailable"] * 2
    assert "reward" not in status


def test_a_wrong_key_is_not_retried_and_is_shown_nowhere(cluster, runs):
    status = runs["key"].wait("ModelRejected")
    assert (status["attempt"], "reward" in status, "[redacted]" in status["message"]) == (1, False, True)
    assert "[redacted]" in runs["key"].text("agent.log")
    for uri in cluster.store.list(status["artifacts"]):
        data = cluster.store.get(uri)
        assert KEY.encode() not in (gzip.decompress(data) if uri.endswith(".gz") else data), uri


def test_a_key_works_however_it_was_saved_or_is_refused_by_name(runs):
    assert runs["utf-16"].wait("Completed")["reward"] == 1
    assert "several lines" in runs["two-lines"].wait("SetupFailed")["message"]


def test_where_doubt_counts_an_agent_that_provokes_server_errors_gets_its_zero(runs):
    status = runs["poison"].wait("AgentFailed")
    assert (status["score"], status["attempt"], status["usage"]["throttledSeconds"]) == (0, 1, 0)
    assert status["doubt"]["reason"] == "FailsOnlyThisRequest"


def test_an_agent_that_swallows_a_server_error_is_graded_but_unscored(runs):
    status = runs["swallowed"].wait("Completed")
    assert (status.get("score"), status["doubt"]["reward"]) == (None, 1)


def test_a_refusal_that_every_request_gets_is_the_servers(runs):
    assert "score" not in runs["spent"].wait("ModelRejected")


def test_a_timeout_on_a_call_that_hangs_is_doubtful(runs):
    status = runs["hung"].wait("AgentTimeout")
    assert (status.get("score"), status["doubt"]["reason"]) == (None, "ModelStalled")
