"""run, status, retry, show and cat, as a person and as CI use them. The model is scripted."""

import json
import re
import shlex
import signal
import subprocess
from types import SimpleNamespace

import pytest

from tests.cluster.harness import unique, until
from tests.support.scripts import Script
from tests.support.small_tasks import write_task


@pytest.fixture(scope="module")
def outage(cluster, tmp_path_factory):
    """A run in which the model went down after one task, and which another task could not join."""
    tasks, name = tmp_path_factory.mktemp("tasks"), unique("outage")
    script = Script(cluster, steps=[{"text": "[red]It is 42.\x1b[2J"}], faults=[{"after": 1}])
    agent = script.agent('ask "$(cat)" && echo 42 > /app/answer', retryFor="1s")
    cluster.apply({"kind": "AgentSpec", "metadata": {"name": name}, "spec": agent})
    write_task(tasks / "fine", cluster.task_image)
    write_task(tasks / "unlucky", cluster.task_image, instruction="unlucky")
    write_task(tasks / "untested", cluster.task_image, grade=None)
    (template := tasks / "template.yaml").write_text("retries: 0\n")
    flags = ["--agent", name, "--name", name, "--template", template, "--min-graded", "50%"]
    arguments = ["run", tasks, *flags, "--parallelism", "1"]
    done = cluster.cli(*arguments, check=False)
    return SimpleNamespace(name=name, target=f"benchmark/{name}", arguments=arguments, done=done)


def test_run_prints_plain_lines_and_scores_and_gates_on_what_was_graded(outage):
    done = outage.done
    assert done.returncode == 4, done.stderr
    assert "Only 1 of 3 were graded" in done.stderr
    assert re.search("cannot run: untested: tests/test.sh is missing", done.stderr)
    assert f"/2] fine ({outage.name}): reward 1, Completed" in done.stderr
    assert "no reward (unscored), ModelUnavailable" in done.stderr
    assert "\x1b" not in done.stderr + done.stdout
    [scores] = [line.split() for line in done.stdout.splitlines() if line.startswith(outage.name)]
    assert (scores[1], scores[-3:]) == ("1.000", ["1", "1", "0.500..1.000"])


def test_status_lists_the_benchmark_and_works_through_kubectl(cluster, outage):
    [row] = [
        line.split()
        for line in cluster.kubectl("rollyard", "status").stdout.splitlines()
        if outage.name in line
    ]
    assert row[:5] == [outage.name, "Succeeded", outage.name, "1.000", "2/2"]


def test_show_and_cat_read_the_store_after_the_rollouts_are_gone(cluster, outage):
    [rollout] = [
        item["metadata"]["name"]
        for item in cluster.list("Rollout", f"rollyard.dev/benchmark={outage.name}")
        if item["status"].get("reward")
    ]
    assert cluster.cli("cat", f"rollout/{rollout}", "grader.log").stdout == "right\n"
    cluster.delete("Rollout", rollout)

    shown = cluster.cli("show", outage.target, "--task", "fine").stdout
    expected = ["reward 1", "Write 42 to /app/answer.", "[red]It is 42.\\x1b[2J", "Grader's output", "right"]
    assert sorted(expected, key=shown.index) == expected


def test_a_uri_needs_only_the_stores_variables_and_no_cluster(cluster, outage, tmp_path):
    store = cluster.store.options
    env = {
        "KUBECONFIG": str(tmp_path / "none"),
        "KUBERNETES_SERVICE_HOST": "",
        "AWS_ENDPOINT_URL": store["endpoint"],
        "AWS_ACCESS_KEY_ID": store["access_key_id"],
        "AWS_SECRET_ACCESS_KEY": store["secret_access_key"],
    }
    uri = cluster.get("Benchmark", outage.name)["status"]["artifacts"]
    assert cluster.cli("cat", uri, "grader.log", "--task", "fine", env=env).stdout == "right\n"


def test_retry_follows_a_server_that_has_moved_and_runs_only_what_was_lost(cluster, outage):
    moved = Script(cluster, steps=[{"text": "Here now."}])
    status = json.loads(cluster.cli("retry", outage.target, "--base-url", moved.url, "-o", "json").stdout)
    assert (status["phase"], status["outcomes"]) == ("Succeeded", {"Completed": 2})
    assert moved.state()["requests"] == 1

    def run_again(**edits):
        spec = cluster.get("AgentSpec", outage.name)["spec"]
        edited = spec | {"model": spec["model"] | edits}
        cluster.kubectl("patch", "rya", outage.name, "--type=merge", "-p", json.dumps({"spec": edited}))
        return cluster.cli(*outage.arguments, check=False)

    assert "It has ended, so nothing runs" in run_again(baseURL=moved.url).stderr
    refused = run_again(name="another")
    assert (refused.returncode, refused.stdout) == (1, "")
    assert f"AgentSpec {outage.name} was edited (model.name)" in refused.stderr


def test_a_doubtful_ending_is_explained_and_drawn_again_only_when_asked(cluster, tmp_path):
    name = unique("doubt")
    agent = Script(cluster, steps=[{"text": "Nobody asks."}]).agent("echo 42 > /app/answer")
    cluster.apply({"kind": "AgentSpec", "metadata": {"name": name}, "spec": agent})
    task = write_task(tmp_path / "t", cluster.task_image)
    done = cluster.cli("run", task, "--agent", name, "--name", name, check=False)
    assert "Doubtful (NeverCalledModel)" in done.stdout

    assert "Nothing to retry" in cluster.cli("retry", name, check=False).stderr
    assert "retryRound" not in cluster.get("Benchmark", name)["spec"]
    cluster.cli("retry", name, "--redraw", check=False)
    [score] = json.loads(cluster.cli("report", name, "-o", "json").stdout)["scores"]
    assert [score[key] for key in ("redrawn", "doubtful", "lowerBound", "upperBound")] == [1, 1, 0, 1]


def test_ctrl_c_detaches_and_what_it_prints_reattaches_and_cancels(cluster, tmp_path):
    name = unique("detach")
    write_task(tmp_path / "slow", cluster.task_image, solve="sleep 600")
    arguments = ["rollyard", "run", tmp_path, "--agent", "oracle", "--name", name]
    with subprocess.Popen(
        arguments,
        env=cluster.env,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits "ignore"
    ) as process:
        try:
            until(
                lambda: (cluster.find("Benchmark", name) or {}).get("status", {}).get("active"), "it to start"
            )
            process.send_signal(signal.SIGINT)
            lines = process.communicate(timeout=60)[1].splitlines()
        finally:
            process.kill()
    assert process.returncode == 130
    assert cluster.get("Benchmark", name)["status"]["phase"] == "Running"

    reattach, cancel = (shlex.split(line.partition(":")[2]) for line in lines[-2:])
    cluster.command(*cancel)
    followed = cluster.command(*reattach, check=False)
    assert (followed.returncode, followed.stdout.split()[:2]) == (3, [f"benchmark/{name}", "Cancelled"])


def test_from_runs_a_fresh_copy_of_a_suspended_benchmark(cluster, outage):
    name = unique("nightly")
    spec = {
        "dataset": cluster.get("Benchmark", outage.name)["spec"]["dataset"],
        "select": {"names": ["fine"]},
        "agents": [{"name": "oracle", "spec": {"preset": "oracle"}}],
        "suspend": True,
    }
    cluster.apply({"kind": "Benchmark", "metadata": {"name": name}, "spec": spec})
    copy = json.loads(
        cluster.cli("run", "--from", f"benchmark/{name}", "--min-graded", "1", "-o", "json").stdout
    )
    assert copy["name"].startswith(f"{name}-")
    assert copy["scores"][0]["meanReward"] == 1
    assert cluster.get("Benchmark", name)["status"]["phase"] == "Suspended"


def test_a_misspelled_agent_fails_at_once_with_the_nearest_name(cluster, outage, tmp_path):
    done = cluster.cli(
        "run", write_task(tmp_path, cluster.task_image), "--agent", outage.name[:-1], check=False
    )
    assert done.returncode == 1
    assert f"try {outage.name}" in done.stderr
