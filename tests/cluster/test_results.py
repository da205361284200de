"""`report`, `view`, `export` and `show` on what real pods stored. The model is scripted."""

import csv
import io
import json
from concurrent.futures import ThreadPoolExecutor

import pyarrow.parquet as pq
import pytest
from playwright.sync_api import expect

from hack.scripted_model import tokens
from tests.cluster.harness import ApiError, reward_if, unique, until
from tests.cluster.harness.benchmark import Benchmark, write_task
from tests.support.browser import chromium
from tests.support.viewer import SCREENS, tour, viewing, watched_page, write_runs

AGENT = """
import json, os, subprocess, sys, urllib.request
parameters = {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]}
body = {"model": "m", "tools": [{"type": "function", "function": {"name": "bash", "parameters": parameters}}]}
messages = body["messages"] = [{"role": "user", "content": sys.stdin.read()}]
url, headers = os.environ["OPENAI_BASE_URL"] + "/chat/completions", {"Content-Type": "application/json"}
while messages[-1]["role"] != "assistant":
    with urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)) as reply:
        messages.append(json.load(reply)["choices"][0]["message"])
    for call in messages[-1].get("tool_calls") or []:
        output = subprocess.getoutput(json.loads(call["function"]["arguments"])["command"])
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": output})
"""
PRICE = {"input": 2, "output": 10}
MARKUP = "<script>window.ran = 1</script>"
FIRST = {"text": "First reply.", "shell": f"echo '{MARKUP}' | tee /app/made"}
TESTS = {
    "=1+1": "echo the grader looked\n" + reward_if("test -f /app/made"),
    "broken": "exit 3",
    "hard": reward_if("false"),
}


def agent(cluster, mode, *steps):
    script = unique("results")
    cluster.model(
        "PUT", f"/admin/scripts/{script}", json={"steps": steps, "engine": "vllm"}
    ).raise_for_status()
    model = {"name": "m", "baseURL": f"{cluster.model_url}/{script}/v1", "engine": "vllm", "price": PRICE}
    return {"command": ["python3", "-c", AGENT], "model": model, "capture": {"mode": mode}}


@pytest.fixture(scope="module")
def doomed(cluster):
    return cluster.run(agent(cluster, "Tokens", FIRST, {"hold": True}), name="doomed", retries=0)


@pytest.fixture(scope="module")
def spender(cluster):
    """Its first reply costs more than it may spend. `show --follow` has it from before it began."""
    rollout = cluster.run(agent(cluster, "Text", FIRST) | {"limits": {"maxCost": 1e-6}}, name="spender")
    with ThreadPoolExecutor(1) as pool:
        rollout.followed = pool.submit(cluster.cli, "show", f"rollout/{rollout.name}", "--follow")
        yield rollout


@pytest.fixture(scope="module")
def benchmark(cluster, doomed, spender, tmp_path_factory):
    folder, uri = tmp_path_factory.mktemp("tasks"), f"s3://rollyard/datasets/{unique('results')}"
    for name, test in TESTS.items():
        write_task(folder / name, cluster.task_image, test)
    cluster.cli("tasks", "push", folder, "--to", uri)
    agents = [
        {"name": "tokens", "spec": agent(cluster, "Tokens", FIRST, {"text": "Last reply."})},
        {"name": "text", "spec": agent(cluster, "Text", {"text": "I give up."})},
    ]
    template = {"spec": {"tags": {"step": "12"}}}
    benchmark = Benchmark(cluster, "results", dataset={"uri": uri}, agents=agents, template=template)
    benchmark.wait()
    return benchmark


def trained_text(row):
    return tokens.decode(
        [token for token, mask in zip(row["input_ids"], row["loss_mask"], strict=True) if mask]
    )


def test_the_report_gives_the_scores_of_the_status(cluster, benchmark):
    printed = cluster.cli("report", f"benchmark/{benchmark.name}", "--baseline-agent", "text", "-o", "json")
    report, status = json.loads(printed.stdout), benchmark.wait()
    assert report["outcomes"] == status["outcomes"] == {"Completed": 4, "GraderFailed": 2}
    assert [(score["agent"], score["meanReward"]) for score in report["scores"]] == [
        ("tokens", 0.5),
        ("text", 0),
    ]
    for ours, theirs in zip(report["scores"], status["scores"], strict=True):
        for key in ("passAtK", "interval"):
            assert ours[key] == pytest.approx(theirs.pop(key))
        assert {key: ours[key] for key in theirs} == pytest.approx(theirs, abs=1e-4)
        assert 0 < ours["meanSeconds"]["agent"] < ours["meanSeconds"]["total"]
    assert [flip["task"] for flip in report["comparisons"][0]["gained"]] == ["=1+1"]


def test_the_page_shows_a_real_transcript_as_text(cluster, benchmark, tmp_path):
    cluster.cli("report", benchmark.name, "--out", tmp_path / "report.html")
    with chromium() as browser:
        page = browser.new_page(bypass_csp=True, offline=True)
        page.goto((tmp_path / "report.html").as_uri())
        page.click("button.pass")
        assert page.inner_text(".call details pre") == MARKUP
        assert page.inner_text("#viewer-title") == "=1+1"
        assert "the grader looked" in page.inner_text("#viewer pre")
        assert page.evaluate("window.ran") is None


def test_the_viewer_finds_the_namespaces_runs_and_opens_what_a_pod_stored(cluster, benchmark, tmp_path):
    with viewing(tmp_path, env=cluster.env) as viewer, chromium() as browser, watched_page(browser) as page:
        page.goto(f"{viewer.url}?find={benchmark.name}")
        page.get_by_role("link", name=benchmark.name).click()
        page.click("button.pass")
        expect(page.locator(".call details pre")).to_have_text(MARKUP)
        page.get_by_role("button", name="Files").click()
        page.get_by_role("button", name="verifier/reward.txt").click()
        expect(page.locator(".preview pre")).to_have_text("1")
        page.goto(page.url.partition("#")[0] + "#t1-a0-n0&tab=evidence")
        expect(page.locator(".record")).to_contain_text("The control")


@pytest.fixture(scope="module")
def made_up_runs(cluster, tmp_path_factory):
    """A viewer of runs that were written by hand, and copied into the release's store."""
    folder, uri = tmp_path_factory.mktemp("runs"), f"s3://rollyard/{unique('copied')}"
    write_runs(folder)
    for file in filter(lambda path: path.is_file(), folder.rglob("*")):
        cluster.store.put(f"{uri}/{file.relative_to(folder)}", file.read_bytes())
    with viewing(tmp_path_factory.mktemp("cache"), uri, env=cluster.env) as viewer:
        yield viewer


@pytest.mark.parametrize("screen", SCREENS.values(), ids=SCREENS)
def test_every_view_works_by_keyboard(made_up_runs, screen):
    with chromium() as browser, watched_page(browser, **screen) as page:
        tour(page, made_up_runs.url, screen["color_scheme"])


def test_an_agent_that_has_spent_its_budget_is_stopped_and_graded(cluster, spender):
    status = spender.wait("BudgetExceeded")
    usage = status["usage"]
    assert (status["reward"], usage["calls"]) == (1, 1)
    assert usage["cost"] == (2 * usage["inputTokens"] + 10 * usage["outputTokens"]) / 1e6 > 0
    shown, expected = (
        spender.followed.result().stdout,
        ["Do the task.", "First reply.", "limits.maxCost (1e-06)"],
    )
    assert sorted(expected, key=shown.index) == expected
    with pytest.raises(ApiError, match=r"limits\.maxCost needs model\.price"):
        cluster.run({"preset": "oracle", "limits": {"maxCost": 1}})


def test_samples_are_exported_with_their_rewards(cluster, benchmark, tmp_path):
    out = tmp_path / "rows.parquet"
    printed = cluster.cli("export", benchmark.name, "--out", out, "--mask", "GraderFailed", "-o", "json")
    summary, (passed, broken, failed) = json.loads(printed.stdout), pq.read_table(out).to_pylist()
    assert (summary["masked"], summary["leftOut"]) == ({"GraderFailed": 1}, {"textMode": 3})
    assert [(row["task"], row["reward"]) for row in (passed, broken, failed)] == [
        ("=1+1", 1),
        ("broken", None),
        ("hard", 0),
    ]
    assert len({row["group_id"] for row in (passed, broken, failed)}) == 3
    assert json.loads(passed["tags"]) == {"step": "12"}
    assert "First reply." in trained_text(passed)
    assert "Last reply." in trained_text(passed)
    assert trained_text(broken) == ""
    stored = json.loads(cluster.store.get(f"{passed['artifacts']}/attempt-1/samples.jsonl"))
    assert {key: passed[key] for key in stored} | {"sampling": json.loads(passed["sampling"])} == stored


def test_a_killed_sidecars_calls_are_rebuilt_from_its_journal(cluster, doomed):
    journal = doomed.wait_for(lambda status: status.get("phase") == "Running")["artifacts"] + "/attempt-1"
    until(
        lambda: cluster.store.list(f"{journal}/calls"), "the journal's first chunk", details=doomed.describe
    )
    assert cluster.kill(doomed.pods()[0]["metadata"]["name"], "capture")
    doomed.wait("Disrupted")
    assert cluster.store.find(f"{journal}/samples.jsonl") is None

    printed = cluster.cli("export", f"rollout/{doomed.name}")
    [row] = map(json.loads, printed.stdout.splitlines())
    assert (row["outcome"], row["cause"], row["reward"], row["score"]) == ("Disrupted", "system", None, None)
    assert "First reply." in trained_text(row)
    assert "rebuilt 1 from the journal" in printed.stderr


def test_a_deleted_benchmark_is_still_read_from_the_store(cluster, benchmark):
    uri = benchmark.wait()["artifacts"]
    cluster.delete("Benchmark", benchmark.name)
    until(lambda: cluster.find("Benchmark", benchmark.name) is None, "the deletion")

    table = csv.DictReader(io.StringIO(cluster.cli("report", benchmark.name, "-o", "csv").stdout))
    assert [(row["task"], row["score"]) for row in table][:3] == [
        ("'=1+1", "1.0"),
        ("'=1+1", "0.0"),
        ("broken", ""),
    ]
    rows = list(map(json.loads, cluster.cli("export", uri, "--rows", "conversations").stdout.splitlines()))
    assert [[(message["role"], message["content"]) for message in row["messages"]] for row in rows[:2]] == [
        [
            ("user", "Do the task."),
            ("assistant", "First reply."),
            ("tool", MARKUP),
            ("assistant", "Last reply."),
        ],
        [("user", "Do the task."), ("assistant", "I give up.")],
    ]
