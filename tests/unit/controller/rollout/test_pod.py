import json
import time

import pytest

from rollyard.api.rollout import Resources
from rollyard.api.settings import Settings
from rollyard.controller.pods import resources
from rollyard.controller.pods.builder import pod_name
from rollyard.controller.rollout.planning import Planner
from rollyard.controller.rollout.view import RolloutView
from rollyard.sidecar.transfers import fetch_plan
from rollyard.storage.store import Store
from rollyard.util.errors import RollyardError

TASK_TOML = (
    "[agent]\ntimeout_sec = 70\n[verifier]\ntimeout_sec = 80\n[environment]\ncpus = 2\nmemory_mb = 512\n"
)
MODEL = {"name": "m", "baseURL": "http://model/v1", "apiKeySecretRef": {"name": "model", "key": "token"}}


@pytest.fixture
def build(tmp_path):
    tenant = {
        "name": "team",
        "store": {"url": "s3://b", "secretName": "store"},
        "datasetPrefixes": ["s3://b/data"],
    }
    settings = Settings.model_validate(
        {
            "image": "rollyard",
            "inspectImages": False,
            "namespaces": [tenant],
            "operatorNamespace": "team",
            "toolchains": {"opencode": "opencode-image"},
            "defaults": {"resources": {"requests": {"cpu": 1}, "limits": {"ephemeral-storage": "1Gi"}}},
        }
    )
    settings.namespaces[0].store.url = f"file://{tmp_path}"

    async def build(name="hello", files=None, delivery="Copy", **spec):
        settings.toolchain_delivery = delivery
        task = {"image": "task", "instruction": "Do it", "files": {"tests/test.sh": "true"} | (files or {})}
        item = {
            "metadata": {"namespace": "team", "name": name, "uid": "0123456789"},
            "spec": {"agent": {"command": ["true"]}, "task": {"inline": task}} | spec,
            "status": {"attempt": 1, "attempts": [{"number": 1, "podName": pod_name(name, "0123456789", 1)}]},
        }
        return await Planner(time.time, network=None, builds=None, images=None).pod(
            RolloutView(item, settings.namespaces[0], settings), Store()
        )

    return build


def containers(pod):
    return {each["name"]: each for each in pod["spec"].get("initContainers", []) + pod["spec"]["containers"]}


def plan_of(pod):
    return json.loads(containers(pod)["capture"]["env"][0]["value"])


async def test_only_capture_is_given_secrets(build):
    pod = await build(agent={"preset": "opencode", "model": MODEL}, grading={"isolation": "Separate"})
    assert list(containers(pod)) == ["toolchain", "capture", "sandbox", "grader"]
    assert [name for name, each in containers(pod).items() if each.get("env") or each.get("envFrom")] == [
        "capture"
    ]
    assert pod["spec"]["automountServiceAccountToken"] is False


@pytest.mark.parametrize(("pod", "copied"), [({}, False), ({"runtimeClassName": "gvisor"}, True)])
async def test_a_toolchain_is_an_image_volume_only_under_the_nodes_own_runtime(build, pod, copied):
    built = await build(agent={"preset": "opencode", "model": MODEL}, pod=pod, delivery="ImageVolume")
    assert ("toolchain" in containers(built)) == copied
    assert any("image" in volume for volume in built["spec"]["volumes"]) != copied


async def test_the_sandbox_can_write_to_no_volume_that_another_container_reads(build):
    pod = await build(agent={"preset": "opencode", "model": MODEL}, grading={"isolation": "Separate"})
    mounts = {name: each["volumeMounts"] for name, each in containers(pod).items()}
    writable = {mount["name"] for mount in mounts.pop("sandbox") if not mount["readOnly"]}
    assert writable
    assert not writable & {mount["name"] for others in mounts.values() for mount in others}


async def test_the_kubelet_finds_nothing_to_expand_in_users_text(build):
    pod = await build(agent={"command": ["echo", "$(AWS_SECRET_ACCESS_KEY)", "\\$$"]})
    assert "$" not in containers(pod)["capture"]["env"][0]["value"]
    assert plan_of(pod)["agent"]["launch"]["command"][1:] == ["$(AWS_SECRET_ACCESS_KEY)", "\\$$"]


async def test_the_rollout_wins_over_the_task_which_wins_over_the_chart(build):
    pod = await build(
        files={"task.toml": TASK_TOML},
        timeouts={"agent": "1m"},
        sandbox={"resources": {"limits": {"memory": "256Mi"}}},
    )
    timeouts = {phase["kind"]: phase["seconds"] for phase in plan_of(pod)["phases"]}
    assert (timeouts["agent"], timeouts["grade"], timeouts["connect"]) == (60, 80, 600)
    assert containers(pod)["sandbox"]["resources"] == {
        "requests": {"cpu": "2000m", "memory": "256Mi"},
        "limits": {"cpu": "2000m", "memory": "256Mi", "ephemeral-storage": "1Gi"},
    }


async def test_a_tasks_storage_is_reserved_and_the_charts_limit_comes_on_top(build):
    pod = await build(files={"task.toml": "[environment]\nstorage_mb = 100"})
    amounts = containers(pod)["sandbox"]["resources"]
    assert [amounts[kind]["ephemeral-storage"] for kind in ("requests", "limits")] == ["100Mi", "1124Mi"]


async def test_the_deadline_leaves_room_for_waiting_on_the_model(build):
    short, long = [
        await build(agent={"command": ["a"], "model": MODEL | {"retryFor": t}}) for t in ("1m", "1h")
    ]
    assert long["spec"]["activeDeadlineSeconds"] - short["spec"]["activeDeadlineSeconds"] == 59 * 60


async def test_the_longest_name_still_makes_a_valid_pod(build):
    metadata = (await build(name="a." * 126 + "a"))["metadata"]
    assert len(metadata["name"]) <= 63
    assert len(metadata["labels"]["rollyard.dev/rollout"]) <= 63


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"task": {"dataset": {"uri": "s3://b/data-of-others", "name": "t"}}}, "datasetPrefixes"),
        ({"task": {"dataset": {"uri": "s3://b/data/../other", "name": "t"}}}, "datasetPrefixes"),
        ({"files": {"a": "é" * 140_000}}, "over the limit of 256 KiB"),
    ],
)
async def test_what_cannot_work_is_refused_with_the_fix(build, spec, words):
    with pytest.raises(RollyardError, match=words):
        await build(**spec)


async def test_a_large_plan_travels_through_the_store(build):
    command = ["x" * 65_000] * 3
    variable = containers(await build(agent={"command": command}))["capture"]["env"][0]
    assert len(variable["value"]) < 1000
    assert (await fetch_plan({variable["name"]: variable["value"]})).agent.launch.command == command


@pytest.mark.parametrize(("requests", "reserved"), [({}, "8Gi"), ({"memory": "1Gi"}, "1Gi")])
async def test_a_sandbox_reserves_the_memory_that_it_may_use_unless_told(build, requests, reserved):
    pod = await build(
        files={"task.toml": TASK_TOML},
        sandbox={"resources": {"requests": requests, "limits": {"memory": "8Gi"}}},
    )
    assert containers(pod)["sandbox"]["resources"]["requests"]["memory"] == reserved


def test_a_later_request_lifts_an_inherited_limit():
    merged = resources.merge(Resources(limits={"memory": "1Gi"}), Resources(requests={"memory": "4G"}))
    assert merged == {"requests": {"memory": "4G"}, "limits": {"memory": "4G"}}


def test_the_sidecars_disk_limit_never_binds_a_sandbox_that_has_none():
    configured = Resources(limits={"ephemeral-storage": "1Gi"})
    assert resources.for_sidecar(configured, {"limits": {}})["limits"] == {}


async def test_a_quantity_that_only_looks_like_one_is_the_rollouts_fault(build):
    with pytest.raises(RollyardError, match="is not an amount of cpu"):
        await build(sandbox={"resources": {"limits": {"cpu": "1e" + "9" * 20}}})
