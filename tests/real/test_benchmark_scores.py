"""One Benchmark from git, run while its operator is killed and its AgentSpec is edited."""

import json
import math
import threading
from types import SimpleNamespace

import pytest

from rollyard.api.rollout import TERMINAL_PHASES
from tests.cluster.harness import reward_if, shell_agent, until
from tests.cluster.harness.benchmark import Benchmark, GitServer, write_task

PARALLELISM = 12
KEPT = 5

# A task's instruction is its number, and a pod's name holds its replicate as -nN-.
STEADY = 'read task; if [ "$task" -lt 6 ]; then touch /app/solved; fi'
FLAKY = "read task; n=${HOSTNAME##*-a1-n}; if [ ${n%%-*} -lt $((task % 4)) ]; then touch /app/solved; fi"

# Task 9's grader is broken, so each agent has 9 scored tasks, 27 scored rollouts and 3 unscored ones.
# steady passes 3,3,3,3,3,3,0,0,0 of 3: the per-task means have variance 1/4.
# flaky passes 0,1,2,3,0,1,2,3,0 of 3: variance 1/6; two draws find a lone pass with chance 2/3.
EXPECTED = {
    "steady": (
        {"meanReward": 18 / 27, "lowerBound": 18 / 30, "upperBound": 21 / 30, "stderr": math.sqrt(1 / 4 / 9)},
        {"1": 6 / 9, "2": 6 / 9, "3": 6 / 9},
    ),
    "flaky": (
        {"meanReward": 12 / 27, "lowerBound": 12 / 30, "upperBound": 15 / 30, "stderr": math.sqrt(1 / 6 / 9)},
        {"1": 4 / 9, "2": (4 + 2 * 2 / 3) / 9, "3": 6 / 9},
    ),
}


def watch_rollouts(release, events, stop):
    """Every change to a Rollout, in the API server's own order."""
    version = release.request("GET", release.path("Rollout")).json()["metadata"]["resourceVersion"]

    def follow(version):
        while not stop.is_set():
            options = {"watch": "true", "resourceVersion": version, "timeoutSeconds": 3}
            with release.http.stream("GET", release.path("Rollout"), params=options) as response:
                # It answers 429 for a moment after a CRD has been applied.
                for line in response.iter_lines() if response.is_success else ():
                    events.append(json.loads(line))
                    version = events[-1]["object"]["metadata"]["resourceVersion"]

    thread = threading.Thread(target=follow, args=[version], daemon=True)
    thread.start()
    return thread


def kill_operator(release):
    (pod,) = release.operator_pods()
    until(lambda: release.kill(pod["metadata"]["name"], "operator"), "a running operator to kill")


@pytest.fixture(scope="module")
def run(private_release, tmp_path_factory):
    release, tree = private_release({"keepFinished": KEPT}, name="scores"), tmp_path_factory.mktemp("tree")
    for number in range(10):
        test = "exit 3" if number == 9 else reward_if("test -f /app/solved")
        write_task(tree / f"tasks/{number}", release.task_image, test, f"{number}\n")
    write_task(tree / "tasks/unreadable", release.task_image)
    (tree / "tasks/unreadable/task.toml").write_text("[not toml")
    server = GitServer(release, tree)
    release.apply({"kind": "AgentSpec", "metadata": {"name": "steady"}, "spec": shell_agent(STEADY)})
    events, stop = [], threading.Event()
    watcher = watch_rollouts(release, events, stop)
    try:
        benchmark = Benchmark(
            release,
            "scores",
            git={"url": server.public, "ref": "main", "path": "tasks"},
            agentRefs=[{"name": "steady"}],
            agents=[{"name": "flaky", "spec": {"command": ["bash", "-c", FLAKY]}}],
            rolloutsPerTask=3,
            parallelism=PARALLELISM,
        )
        benchmark.wait("Running")
        release.patch("AgentSpec", "steady", {"spec": shell_agent("true")})
        for done in (0, 12, 30):
            benchmark.wait_for(lambda status, done=done: status["done"] >= done, f"{done} results", 500)
            kill_operator(release)
        status = benchmark.wait(timeout=500)
        release.apply(benchmark.manifest)
        benchmark.edit(parallelism=PARALLELISM + 1)  # so that there is something to see the operator notice
        benchmark.wait()
    finally:
        stop.set()
        watcher.join()
    return SimpleNamespace(benchmark=benchmark, status=status, events=events, commit=server.commit)


pytestmark = pytest.mark.timeout(1200)


def test_the_scores_equal_those_worked_out_by_hand(run):
    assert run.status["outcomes"] == {"Completed": 54, "GraderFailed": 6}
    assert [score["agent"] for score in run.status["scores"]] == list(EXPECTED)
    for score in run.status["scores"]:
        figures, pass_at_k = EXPECTED[score["agent"]]
        assert (score["scored"], score["unscored"]) == (27, 3)
        assert {key: score[key] for key in figures} == pytest.approx(figures)
        assert score["passAtK"] == pytest.approx(pass_at_k)


def test_the_commit_is_pinned_and_a_broken_task_is_named(run):
    assert run.status["commit"] == run.benchmark.stored("plan.json")["git"]["commit"] == run.commit
    assert (run.status["tasks"], run.status["broken"]) == (10, 1)
    assert "left out broken task unreadable: task.toml" in run.status["message"]


def test_parallelism_is_reached_and_never_exceeded(run):
    unfinished, peak = set(), 0
    for event in run.events:
        child = event["object"]
        over = event["type"] == "DELETED" or child["status"].get("phase") in TERMINAL_PHASES
        over |= child["metadata"]["name"].startswith("control-")  # it runs in its waiting Rollout's place
        (unfinished.discard if over else unfinished.add)(child["metadata"]["uid"])
        peak = max(peak, len(unfinished))
    assert peak == PARALLELISM


def test_each_slot_ran_once_and_applying_it_again_runs_nothing(run):
    created = [event["object"]["metadata"]["name"] for event in run.events if event["type"] == "ADDED"]
    assert len(created) == len(set(created)) == 61
    assert len(run.benchmark.slots()) == 60
    assert sum(name.startswith("control-") for name in created) == 1  # for the task whose grader fails
    assert max(event["object"]["status"].get("attempt", 0) for event in run.events) == 1
    assert run.benchmark.get()["status"]["completionTime"] == run.status["completionTime"]


def test_finished_rollouts_are_pruned_and_the_import_pod_is_gone(run):
    assert len(run.benchmark.rollouts()) == KEPT
    until(lambda: not run.benchmark.pods(), "the last pod to go")


def test_the_operator_wrote_only_the_status(run):
    writes = run.benchmark.get()["metadata"]["managedFields"]
    assert [entry.get("subresource") for entry in writes if entry["manager"] == "rollyard"] == ["status"]


def test_gc_deletes_a_run_only_once_it_is_listed_unwanted_and_asked_for(run):
    release, uri = run.benchmark.release, run.status["artifacts"]

    def collect(age, *more):
        return json.loads(release.cli("gc", "--older-than", age, "-o", "json", *more).stdout)["runs"]

    files = len(release.store.list(uri))
    [kept] = collect("0s", "--yes")
    assert (kept["artifacts"], kept["files"], kept["deleted"]) == (uri, files, False)
    release.delete("Benchmark", run.benchmark.name)
    until(lambda: not (release.list("Benchmark") or release.list("Rollout")), "the deletion")
    assert collect("1d", "--yes") == []
    assert "Nothing was deleted" in release.cli("gc", "--older-than", "0s").stderr
    assert len(release.store.list(uri)) == files
    assert [each["deleted"] for each in collect("0s", "--yes")] == [True]
    assert not release.store.list(uri)
