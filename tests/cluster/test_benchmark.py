"""Sources, controls and failures of a Benchmark. The model here is scripted."""

import hashlib
import json
from types import SimpleNamespace

import pytest

from tests.cluster.harness import ApiError, shell_agent, unique, until
from tests.cluster.harness.benchmark import Benchmark, GitServer, write_task

NOP = [{"name": "nop", "spec": {"preset": "nop"}}]
ASK = """curl -sf "$OPENAI_BASE_URL/chat/completions" -H 'content-type: application/json' \
  -d '{"model": "m", "messages": [{"role": "user", "content": "Hello"}]}'"""


def secret(cluster, name=None, **data):
    name = name or unique("secret")
    cluster.apply({"kind": "Secret", "metadata": {"name": name}, "stringData": data})
    return {"name": name}


def asking(cluster, script, **fields):
    cluster.model(
        "PUT", f"/admin/scripts/{script}", json={"steps": [{"text": "Hi"}], **fields}
    ).raise_for_status()
    model = {"name": "m", "baseURL": f"{cluster.model_url}/{script}/v1", "retryFor": "1s"}
    return [{"name": "asker", "spec": shell_agent(ASK, model=model)}]


@pytest.fixture(scope="module")
def runs(cluster, tmp_path_factory):
    tree, uri = tmp_path_factory.mktemp("tree"), f"{cluster.tenant['datasetPrefixes'][0]}/{unique('four')}"
    for name in "abcd":
        write_task(tree / name, cluster.task_image)
    cluster.cli("tasks", "push", tree, "--to", uri)
    server = GitServer(cluster, tree)
    outage, keyed, old, new = map(unique, ("outage", "keyed", "old", "new"))
    asking(cluster, new, key="the-new-key")

    def start(name, limit=None, **spec):
        source = {} if "git" in spec else {"dataset": {"uri": uri}}
        defaults = {"agents": NOP, "select": {"limit": limit or 4}, "template": {"spec": {"retries": 0}}}
        return Benchmark(cluster, name, **source | defaults | spec)

    token = secret(cluster, password=server.token)
    key = secret(
        cluster, identity=server.identity.strip().replace("\n", "\r\n"), known_hosts=server.known_hosts
    )
    started = SimpleNamespace(
        token=start("token", 1, git={"url": server.private, "secretRef": token}),
        ssh=start("ssh", 1, git={"url": server.ssh, "ref": server.commit, "secretRef": key}),
        bad_ref=start("bad-ref", git={"url": server.public, "ref": "$(AWS_SECRET_ACCESS_KEY)"}),
        empty=start("empty", select={"include": ["z*"]}),
        outage=start("outage", agents=asking(cluster, outage, faults=[{"after": 2}]), parallelism=1),
        halted=start("halted", agents=asking(cluster, keyed, key="right"), parallelism=1, haltAfter=2),
        moved=start(
            "moved", 1, agents=asking(cluster, old, faults=[{"after": 0}]), template={"spec": {"retries": 20}}
        ),
        suspended=start("suspended", 2, agents=[], agentRefs=[{"name": unique("late")}], suspend=True),
        cancelled=start(
            "cancelled", agents=[{"name": "slow", "spec": shell_agent("sleep 999")}], parallelism=2
        ),
        deleted=start("deleted", 1, agents=[{"name": "slow", "spec": shell_agent("sleep 999")}]),
    )
    yield SimpleNamespace(
        **vars(started), commit=server.commit, scripts={"outage": outage, "halted": keyed, "moved": new}
    )
    for benchmark in vars(started).values():
        cluster.delete("Benchmark", benchmark.name)
    server.close()


def holding(status):
    return {condition["type"] for condition in status["conditions"] if condition["status"] == "True"}


def test_a_suspended_benchmark_waits_and_then_waits_for_its_agent(cluster, runs):
    status = runs.suspended.wait("Suspended")
    assert [(each["type"], each["status"]) for each in status["conditions"]] == [("Reconciling", "False")]
    runs.suspended.edit(suspend=None)
    assert holding(runs.suspended.wait("WaitingForAgent")) == {"Reconciling"}
    assert not runs.suspended.rollouts()
    (agent,) = runs.suspended.manifest["spec"]["agentRefs"]
    cluster.apply({"kind": "AgentSpec", "metadata": agent, "spec": {"preset": "nop"}})
    assert holding(runs.suspended.wait()) == {"Ready"}


@pytest.mark.parametrize("way", ["token", "ssh"])
def test_a_private_repository_is_imported(runs, way):
    status = getattr(runs, way).wait()
    assert (status["commit"], status["scores"][0]["meanReward"]) == (runs.commit, 1)


def test_a_bad_ref_is_named_as_it_was_written(runs):
    status = runs.bad_ref.wait("ImportFailed")
    assert (status["phase"], holding(status)) == ("Failed", {"Stalled"})
    assert "cannot fetch ref '$(AWS_SECRET_ACCESS_KEY)'" in status["message"]
    until(lambda: not runs.bad_ref.pods(), "the import pod to go")


def test_an_empty_selection_shows_what_there_was_to_select(runs):
    message = runs.empty.wait("EmptySelection")["message"]
    assert message == "select matches none of the dataset's 4 tasks, which have names like a, b, c"


def test_cancel_stops_what_runs_and_starts_nothing_more(runs):
    until(lambda: [pod["status"]["phase"] for pod in runs.cancelled.pods()] == ["Running"] * 2, "two pods")
    runs.cancelled.edit(cancel=True)
    status = runs.cancelled.wait("Cancelled")
    assert [child["status"]["phase"] for child in runs.cancelled.rollouts().values()] == ["Cancelled"] * 2
    assert (status["done"], status["total"], status["outcomes"]) == (2, 4, {"Cancelled": 2})
    with pytest.raises(ApiError, match="a cancelled Benchmark cannot be retried"):
        runs.cancelled.edit(retryRound=1)


def test_deleting_it_stops_its_pods_and_keeps_its_artifacts(cluster, runs):
    until(lambda: [pod["status"]["phase"] for pod in runs.deleted.pods()] == ["Running"], "its pod")
    artifacts = runs.deleted.wait("Running")["artifacts"]
    cluster.delete("Benchmark", runs.deleted.name)
    until(lambda: not runs.deleted.pods() and not runs.deleted.rollouts(), "its children to go")
    assert b'"Cancelled"' in cluster.store.get(f"{artifacts}/slots/t0-a0-n0/result.json")


def test_after_a_model_outage_retry_runs_only_the_unscored_slots(cluster, runs):
    (score,) = runs.outage.wait()["scores"]
    assert (score["scored"], score["unscored"], score["lowerBound"]) == (2, 2, 0.5)
    before = runs.outage.slots()
    cluster.model("PATCH", f"/admin/scripts/{runs.scripts['outage']}", json={"faults": []})
    cluster.cli("retry", f"benchmark/{runs.outage.name}")
    (score,) = runs.outage.get()["status"]["scores"]
    assert (score["scored"], score["unscored"], score["lowerBound"]) == (4, 0, 1)
    assert runs.outage.slots() == before | {"t2-a0-n0-r1", "t3-a0-n0-r1"}
    assert runs.outage.stored("slots/t2-a0-n0/result.json")["outcome"] == "ModelUnavailable"


def test_a_running_rollouts_next_attempt_follows_a_model_server_that_has_moved(cluster, runs):
    def attempts():
        return max((child["status"].get("attempt", 0) for child in runs.moved.rollouts().values()), default=0)

    until(lambda: attempts() > 1, "an attempt to fail")
    url, key = f"{cluster.model_url}/{runs.scripts['moved']}/v1", secret(cluster, key="the-new-key")
    runs.moved.edit(endpoints={"asker": {"baseURL": url, "apiKeySecretRef": key | {"key": "key"}}})
    assert runs.moved.wait()["outcomes"] == {"Completed": 1}
    provenance = runs.moved.stored("slots/t0-a0-n0/result.json")["provenance"]
    spec = json.dumps(runs.moved.rollouts()["t0-a0-n0"]["spec"]["agent"], sort_keys=True, separators=",:")
    assert provenance["baseURL"] == url
    assert provenance["agentDigest"] == f"sha256:{hashlib.sha256(spec.encode()).hexdigest()}"


def test_a_wrong_key_halts_the_run_and_says_how_to_resume(cluster, runs):
    status = runs.halted.wait("Halted")
    assert (status["phase"], status["total"], status["outcomes"]) == ("Failed", 4, {"ModelRejected": 2})
    assert f"rollyard retry benchmark/{runs.halted.name}" in status["message"]
    cluster.model("PATCH", f"/admin/scripts/{runs.scripts['halted']}", json={"key": None})
    runs.halted.edit(retryRound=1, parallelism=4)
    assert runs.halted.wait()["outcomes"] == {"Completed": 4}
    with pytest.raises(ApiError, match="retryRound cannot be lowered"):
        runs.halted.edit(retryRound=None)


@pytest.mark.parametrize(
    "change",
    [
        {"rolloutsPerTask": 2},
        {"select": None},
        {"images": {"a": "b"}},
        {"template": {"spec": {"retries": 1}}},
    ],
)
def test_what_is_measured_cannot_change(runs, change):
    with pytest.raises(ApiError, match=f"{next(iter(change))} is immutable"):
        runs.empty.edit(**change)


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"git": None}, "exactly one of dataset and git"),
        ({"agents": []}, "at least one agent"),
        ({"agentRefs": [{"name": "nop"}]}, "share a name"),
        ({"git": {"url": "https://user:token@git.test/x"}}, "spec.git.url"),
        ({"endpoints": {"other": {"baseURL": "http://model.test"}}}, "must name an agent"),
        ({"endpoints": {"nop": {"baseURL": "http://model.test"}}}, "that has a model"),
        ({"agentRefs": [{"name": "x"}], "endpoints": {"x": {}}}, "set baseURL, apiKeySecretRef or both"),
        ({"minScored": 95}, "spec.minScored"),
        ({"git": {"url": "file:///etc"}}, "spec.git.url"),
        ({"git": {"url": "ssh://-oOption/x"}}, "spec.git.url"),
        ({"git": {"url": "https://git.test/x", "ref": "--option"}}, "spec.git.ref"),
    ],
)
def test_a_spec_that_cannot_work_is_refused(cluster, spec, words):
    spec = {"git": {"url": "https://git.test/x"}, "agents": NOP, "suspend": True} | spec
    with pytest.raises(ApiError, match=words):
        Benchmark(cluster, "refused", **{key: value for key, value in spec.items() if value is not None})
