import json

import pytest

from rollyard import __version__
from rollyard.api import names
from rollyard.api.settings import Defaults
from rollyard.controller.runtime.inherited import settings_for
from rollyard.formats import codec
from rollyard.helpers.importer import ImportAnswer, ImportRequest
from rollyard.helpers.protocol import REQUEST_VARIABLE
from rollyard.kube.client import AGENT_SPECS, BENCHMARKS, PODS
from rollyard.tasks.datasets.index import Broken
from tests.unit.controller.benchmark.world import entry, task_of

pytestmark = pytest.mark.looptime(idle_timeout=None)

NAMES = ["a/1", "a/2", "b/1", "b/[2]"]
GIT = {"url": "https://git.test/$(AWS_SECRET_ACCESS_KEY).git", "secretRef": {"name": "token"}}
COMMIT = "c" * 40


@pytest.mark.parametrize(
    ("select", "expected"),
    [
        ({"include": ["a/*"]}, ["a/1", "a/2"]),
        ({"exclude": ["*/1"], "limit": 1}, ["a/2"]),
        ({"include": ["b/[2]"]}, ["b/[2]"]),
        ({"include": [], "exclude": []}, NAMES),
        ({"names": ["b/1", "a/2", "b/1", "a/1"], "exclude": ["a/1"]}, ["b/1", "a/2", "b/1"]),
    ],
)
async def test_select_chooses_and_orders_the_tasks(world, select, expected):
    await world.apply([entry(name) for name in NAMES], select=select)
    assert [task_of(child) for child in world.rollouts] == expected


async def test_tasks_that_cannot_run_are_reported_and_the_others_run(world):
    tasks = [
        Broken(name="bad", reason="task.toml is not TOML"),
        entry("built", image=None, environment_digest="sha256:1", verifier_environment_digest="sha256:2"),
        entry("unbuilt", image=None, environment_digest="sha256:3"),
    ]
    select = {"names": ["bad", "built", "unbuilt", "absent"]}
    await world.apply(tasks, select=select, images={"sha256:1": "one", "sha256:2": "two"})
    source = world.rollouts[0]["spec"]["task"]["dataset"]
    assert (source["image"], source["verifierImage"]) == ("one", "two")
    status = await world.run()
    assert (status["phase"], status["total"], status["broken"]) == ("Succeeded", 1, 3)
    assert "broken task bad and 2 more: task.toml is not TOML" in status["message"]
    assert "spec.images under sha256:3" in status["brokenTasks"][1]["reason"]


@pytest.mark.parametrize(
    ("spec", "reason", "words"),
    [
        ({"select": {"include": ["x*"]}}, "EmptySelection", "none of the dataset's 4 tasks"),
        ({"select": {"names": ["x"]}}, "NoRunnableTask", "x: the dataset has no task of this name"),
        ({"dataset": {"uri": "s3://bucket/datasets/none"}}, "DatasetUnreadable", "rollyard tasks push"),
        ({"dataset": {"uri": "s3://bucket/datasets/../other"}}, "DatasetNotAllowed", "datasetPrefixes"),
        ({"rolloutsPerTask": 250_001}, "TooLarge", "1,000,004 rollouts"),
        ({"git": GIT | {"path": "a/../.."}}, "ImportFailed", "leaves the repository"),
    ],
)
async def test_what_cannot_be_planned_fails_and_says_why(world, spec, reason, words):
    status = await world.apply(**spec)
    assert (status["phase"], world.reason, world.rollouts) == ("Failed", reason, [])
    assert words in status["message"]


async def test_raising_the_round_plans_again_after_a_failure(world):
    await world.apply(dataset={"uri": "s3://bucket/datasets/late"})
    await world.push(2, "s3://bucket/datasets/late")
    world.edit(retryRound=1)
    assert (await world.run())["outcomes"] == {"Completed": 2}


async def test_an_agent_is_waited_for_and_later_edits_change_nothing(world):
    status = await world.apply(agents=(), agentRefs=[{"name": "late"}], parallelism=1)
    assert (status["phase"], world.reason) == ("Pending", "WaitingForAgent")
    world.api.save(AGENT_SPECS, {"metadata": {"name": "late"}, "spec": {"preset": "oracle"}})
    await world.settle()
    world.api.save(AGENT_SPECS, {"metadata": {"name": "late"}, "spec": {"preset": "nop"}})
    await world.push(9)
    world.restart()
    await world.run()
    assert [child["spec"]["agent"]["preset"] for child in world.rollouts] == ["oracle"] * 4


async def test_an_upgrade_of_the_chart_changes_no_rule_of_a_run_or_of_its_retries(world):
    world.settings.toolchains = {"codex": "codex:1"}
    world.settings.defaults = before = Defaults(timeouts={"agent": "2h"}, resources={"limits": {"cpu": 1}})
    await world.apply(2, parallelism=1)
    world.settings.toolchains = {"codex": "codex:2"}
    world.settings.defaults = Defaults(retries=0, pod={"runtimeClassName": "gvisor"})
    world.restart()
    await world.run(lambda child: ("Disrupted", None))
    world.edit(retryRound=1)
    await world.run()
    used = [settings_for(child, world.settings) for child in world.rollouts]
    assert [(each.defaults, each.toolchains) for each in used] == [(before, {"codex": "codex:1"})] * 4
    plan = json.loads(await world.store.get(f"{world.folder}/plan.json"))
    assert (plan["pinned"]["defaults"]["timeouts"]["agent"], plan["rollyardVersion"]) == ("2h", __version__)


async def test_a_run_with_a_plan_of_version_1_goes_on(world):
    await world.apply(2, parallelism=1)
    plan = json.loads(await world.store.get(f"{world.folder}/plan.json"))
    del plan["pinned"], plan["rollyardVersion"]
    await world.store.put(f"{world.folder}/plan.json", json.dumps(plan | {"formatVersion": 1}).encode())
    world.restart()
    assert (await world.run())["phase"] == "Succeeded"
    assert settings_for(world.rollouts[1], world.settings) is world.settings


MODEL = {"name": "m", "baseURL": "http://model.test/v1"}


@pytest.mark.parametrize("inline", [True, False])
@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        ({"capture": {"pins": [{"name": "p", "pattern": "("}]}}, "not a Python regular expression"),
    ],
)
async def test_an_agent_that_cannot_work_fails_the_benchmark_before_any_pod(world, inline, mistake, words):
    agent = {"preset": "codex", "model": MODEL} | mistake
    world.api.save(AGENT_SPECS, {"metadata": {"name": "x"}, "spec": agent})
    named = {"agents": [{"name": "x", "spec": agent}]} if inline else {"agentRefs": [{"name": "x"}]}
    world.api.save(BENCHMARKS, {"metadata": {"name": "b"}, "spec": {"git": GIT} | named})
    status = await world.settle()
    assert (status["phase"], world.reason, world.pods, world.rollouts) == ("Failed", "InvalidSpec", [], [])
    assert words in status["message"]


async def test_nothing_starts_on_a_store_that_ignores_conditional_writes(world):
    async def overwrite(uri, data):
        await world.store.put(uri, data)
        return True

    world.store.put_if_absent = overwrite
    status = await world.apply()
    assert (status["phase"], world.rollouts) == ("Pending", [])
    assert "ignores conditional writes" in status["message"]


def request_text(pod):
    return {each["name"]: each["value"] for each in pod["spec"]["containers"][0]["env"]}[REQUEST_VARIABLE]


async def end_import(world, answer, **status):
    ended = {"terminated": {"exitCode": 0, "message": codec.encode(answer).decode() if answer else ""}}
    status = {"phase": "Failed", "containerStatuses": [{"name": "helper", "state": ended}]} | status
    world.api.save(PODS, world.pods[0] | {"status": status})
    return await world.settle()


async def test_the_kubelet_finds_no_variable_to_expand_in_a_url(world):
    await world.apply(git=GIT)
    text = request_text(world.pods[0])
    assert "$" not in text
    assert json.loads(text)["url"] == GIT["url"]


async def test_an_import_outlasts_the_store_and_an_eviction_and_pins_the_commit(world):
    await world.apply(git=GIT)
    await world.push(2, codec.decode(request_text(world.pods[0]), ImportRequest, "").dataset(COMMIT))
    for _ in range(4):
        await end_import(world, ImportAnswer(error="no store", store_down=True))
    await end_import(world, None, reason="Evicted")
    status = await end_import(world, ImportAnswer(commit=COMMIT))
    assert (status["phase"], status["commit"], status["total"], world.pods) == ("Running", COMMIT, 2, [])


async def test_an_import_is_over_even_if_an_injected_sidecar_keeps_its_pod_running(world):
    await world.apply(git=GIT)
    await world.push(2, codec.decode(request_text(world.pods[0]), ImportRequest, "").dataset(COMMIT))
    status = await end_import(world, ImportAnswer(commit=COMMIT), phase="Running")
    assert (status["phase"], status["commit"], world.pods) == ("Running", COMMIT, [])


async def test_import_pods_that_keep_dying_fail_the_benchmark(world):
    await world.apply(git=GIT)
    for _ in range(3):
        status = await end_import(world, None, reason="Evicted", message="its disk is full")
    assert (status["phase"], world.pods) == ("Failed", [])
    assert "Evicted its disk is full" in status["message"]


async def test_an_import_that_never_starts_names_its_secret(world):
    await world.apply(git=GIT)
    await world.step(600)
    assert world.status["phase"] == "Failed"
    assert "within 10m: the pod is starting, and needs Secret token" in world.status["message"]


async def test_time_behind_a_scheduling_gate_is_not_time_spent_starting(world):
    await world.apply(git=GIT)
    world.api.save(PODS, world.pods[0] | {"spec": {"schedulingGates": [{"name": "queue"}]}})
    await world.settle()
    await world.step(7200)
    assert "scheduling gate queue" in world.status["message"]
    world.api.save(PODS, world.pods[0] | {"spec": {}})
    assert (await world.settle())["phase"] == "Pending"
    await world.step(600)
    assert world.reason == "ImportFailed"


async def test_a_finished_import_leaves_the_benchmarks_other_pods_alone(world):
    await world.apply(git=GIT)
    metadata = world.pods[0]["metadata"]
    other = {"name": "build", "labels": {names.HELPER_LABEL: "build"}}
    world.api.save(PODS, {"metadata": other | {"ownerReferences": metadata["ownerReferences"]}})
    await world.push(2, codec.decode(request_text(world.pods[0]), ImportRequest, "").dataset(COMMIT))
    await end_import(world, ImportAnswer(commit=COMMIT))
    assert (await world.run())["phase"] == "Succeeded"
    assert [pod["metadata"]["name"] for pod in world.pods] == ["build"]
