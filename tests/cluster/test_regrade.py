"""`run --keep-workspace`, a mended grader, and `regrade`. The model is a scripted one."""

import json
from types import SimpleNamespace

import pytest

from tests.cluster.harness import unique
from tests.support.scripts import Script
from tests.support.small_tasks import write_task

# The agent asks its model once, and then does what the instruction's one line says.
AGENT = 'work=$(cat); ask hello; eval "$work"'
ANSWER = "mkdir -p /app; echo 42 >/app/answer"
WRONG = "echo 0 >/logs/verifier/reward.txt"
INSTALLS = "printf '#!/bin/sh\\necho 42' >/usr/local/bin/tool; chmod +x /usr/local/bin/tool; rm /usr/bin/cmp"
SERVES = "nohup python3 -m http.server 8123 >/dev/null 2>&1 &"
# By task: what the agent does, and what the mended tests ask.
WORK = {
    "answers": (ANSWER, "grep -qx 42 /app/answer"),
    "fails": ("true", "grep -qx 42 /app/answer"),
    "installs": (INSTALLS, '[ "$(tool)" = 42 ] && ! command -v cmp'),
    "new-data": (ANSWER, "grep -qx 42 /app/answer"),
    "serves": (SERVES, "curl -s localhost:8123"),
}


@pytest.fixture(scope="module")
def runs(cluster, tmp_path_factory):
    folder, first, second = tmp_path_factory.mktemp("tasks"), unique("first"), unique("mended")
    script = Script(cluster, steps=[{"text": "Hello."}])
    cluster.apply({"kind": "AgentSpec", "metadata": {"name": first}, "spec": script.agent(AGENT)})
    for name, (work, _) in WORK.items():
        files = {"tests/test.sh": WRONG, "setup_files/data": "old"}
        write_task(folder / name, cluster.task_image, instruction=work, files=files)
    cluster.cli("run", folder, "--agent", first, "--name", first, "--keep-workspace", timeout=500)

    def report(name):
        return json.loads(cluster.cli("report", f"benchmark/{name}", "-o", "json").stdout)

    before, calls = report(first), script.state()["requests"]
    for name, (_, check) in WORK.items():
        (folder / name / "tests/test.sh").write_text(f"{WRONG}; {check} && echo 1 >/logs/verifier/reward.txt")
    (folder / "new-data/setup_files/data").write_text("new")
    done = cluster.cli("regrade", f"benchmark/{first}", folder, "--name", second, "-o", "json", timeout=500)
    return SimpleNamespace(
        first=first,
        second=second,
        folder=folder,
        status=json.loads(done.stdout),
        before=before,
        after=report(first),
        new_calls=script.state()["requests"] - calls,
    )


def result(cluster, name, task):
    return json.loads(cluster.cli("cat", f"benchmark/{name}", "--task", task).stdout)


def test_the_scores_that_changed_are_listed_and_what_cannot_be_regraded_is_never_0(runs):
    regrade = runs.status["regrade"]
    assert regrade["source"] == runs.first
    assert {
        each["task"]: (each["before"], each["after"], each["outcome"]) for each in regrade["changed"]
    } == {
        "answers": (0, 1, "Completed"),
        "installs": (0, 1, "Completed"),
        "new-data": (0, None, "NotRegradable"),
        "serves": (0, None, "NotRegradable"),
    }
    messages = {each["task"]: each["message"] for each in regrade["changed"]}
    assert "ran beside python3" in messages["serves"]
    assert "files that the agent worked on have changed" in messages["new-data"]
    assert (runs.status["scores"][0]["scored"], runs.status["scores"][0]["unscored"]) == (3, 2)


def test_no_model_is_called_and_the_first_run_is_unchanged(runs):
    assert runs.new_calls == 0
    assert runs.after == runs.before


def test_a_regraded_rollout_has_its_sources_record(cluster, runs):
    source, regraded = (result(cluster, name, "answers") for name in (runs.first, runs.second))
    assert regraded["provenance"]["regradeOf"] == source["artifacts"]
    assert regraded["usage"] == source["usage"]
    assert regraded["usage"]["calls"] == 1
    assert "Hello." in cluster.cli("show", f"benchmark/{runs.second}", "--task", "answers").stdout


def test_a_rollout_cannot_read_another_namespaces_results(cluster):
    other = f"{cluster.tenant['store']['url']}/rollouts/other/name-12345678"
    status = cluster.run(regrade={"source": other}).wait("SetupFailed")
    assert "is not the status.artifacts of a run in namespace" in status["message"]
