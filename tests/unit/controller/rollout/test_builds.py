"""Rollouts whose images are built in the cluster, on virtual time."""

import asyncio

import pytest

from rollyard.api.settings import TenantBuilds
from rollyard.formats import codec
from rollyard.formats.build import BuiltImage, StoredRecipe
from rollyard.formats.task import Environment, ProcessSettings, TaskManifest
from rollyard.helpers.build.messages import BuildAnswer, BuildRequest
from rollyard.kube.client import PODS
from rollyard.tasks.datasets.read import manifest_uri, recipe_uri

pytestmark = pytest.mark.looptime

DATASET = "s3://bucket/datasets/d"


@pytest.fixture
def world(world):
    (tenant,) = world.settings.namespaces
    tenant.builds, tenant.dataset_prefixes = (
        TenantBuilds(repository="r.test/ns", secret_name="login"),
        [DATASET],
    )
    tenant.store.secret_name = "store-keys"
    return world


async def apply(world, name, environment="1", stored=True):
    digest = f"sha256:{environment * 64}"
    none = ProcessSettings()
    task = TaskManifest(
        name="t", digest=digest, environment=Environment(digest=digest), agent=none, verifier=none
    )
    world.store.objects[manifest_uri(DATASET, digest)] = codec.encode(task)
    if stored:
        world.store.objects[recipe_uri(DATASET, digest)] = codec.encode(
            StoredRecipe(archive=digest, seconds=7200)
        )
    await world.apply(name, task={"dataset": {"uri": DATASET, "name": "t", "digest": digest}})


def builds(world):
    return [world.objects[PODS, name] for name in world.names(PODS) if name.startswith("rollyard-build-")]


async def answer(world, **fields):
    """Ends the first build as its helper would."""
    pod = builds(world)[0]
    request = codec.decode(pod["spec"]["containers"][0]["env"][0]["value"], BuildRequest, "it")
    world.store.objects[request.log] = b"the log"
    if not fields:
        image = BuiltImage(
            image=f"{request.repository}:{request.tag}@sha256:1", user="app", entrypoint=["/init"]
        )
        world.store.objects[request.record] = codec.encode(image)
    await world.show(
        pod, "Succeeded", {"terminated": {"message": codec.encode(BuildAnswer(**fields)).decode()}}
    )
    await asyncio.sleep(1)


async def test_rollouts_share_one_build_that_outlasts_a_restart_and_their_time_to_start(world):
    for name in ("a", "b"):
        await apply(world, name)
    await world.show(*builds(world), "Running", {"running": {}})
    for task in asyncio.all_tasks() - {asyncio.current_task()}:  # they end with the process
        task.cancel()
    world.restart()
    await asyncio.sleep(1800)
    assert (world.reason("a"), world.reason("b"), len(builds(world))) == ("Building", "Building", 1)
    await answer(world)
    await apply(world, "later")
    await asyncio.sleep(10)
    assert [world.reason(name) for name in ("a", "b", "later")] == ["Starting"] * 3
    assert sum(each["metadata"]["name"].startswith("rollyard-build-") for each in world.created) == 1
    environment = world.plan("a").task.environment
    assert (environment.image.endswith("@sha256:1"), environment.user, environment.entrypoint[0]) == (
        True,
        "app",
        "/init",
    )
    assert world.pod("a")["spec"]["imagePullSecrets"] == [{"name": "login"}]


async def test_the_container_that_runs_a_dockerfile_has_no_secret_and_no_privilege(world):
    await apply(world, "r")
    (spec,) = (pod["spec"] for pod in builds(world))
    helper, builder = spec["containers"]
    secret = {volume["name"] for volume in spec["volumes"] if "emptyDir" not in volume}
    assert secret & {mount["name"] for mount in helper["volumeMounts"]}
    assert not secret & {mount["name"] for mount in builder["volumeMounts"]}
    assert (builder.get("envFrom"), builder["env"], spec["automountServiceAccountToken"]) == (None, [], False)
    assert not {"privileged", "seccompProfile"} & builder["securityContext"].keys()
    assert not spec.get("shareProcessNamespace")


@pytest.mark.parametrize(("task_at_fault", "outcome"), [(True, "SetupFailed"), (False, "StartFailed")])
async def test_a_failure_ends_those_that_wait_and_a_new_run_tries_again(world, task_at_fault, outcome):
    await apply(world, "r")
    await answer(world, error="it broke", task_at_fault=task_at_fault, has_log=True)
    status = world.status()
    assert (status["outcome"], status["attempt"], "it broke" in status["message"]) == (outcome, 1, True)
    assert world.store.objects[f"{status['artifacts']}/attempt-1/build.log"] == b"the log"
    await apply(world, "again")
    assert (world.reason("again"), len(builds(world))) == ("Building", 1)


async def test_a_build_that_the_registry_breaks_off_is_repeated(world):
    await apply(world, "r")
    await answer(world, error="it went away", may_pass=True, has_log=True)
    await answer(world)
    assert world.reason() == "Starting"


async def test_builds_take_turns_and_one_that_nobody_wants_is_stopped(world):
    world.settings.builds.parallelism = 1
    await apply(world, "a", "1")
    await apply(world, "b", "2")
    (first,) = builds(world)
    await world.change("a", cancel=True)
    await asyncio.sleep(70)
    (second,) = builds(world)
    assert first["metadata"]["name"] != second["metadata"]["name"]


@pytest.mark.parametrize(
    ("state", "words"),
    [
        ({"waiting": {"reason": "ErrImagePull", "message": "no such builder"}}, "no such builder"),
        ({"waiting": {"reason": "ContainerCreating"}}, "needs Secret login"),
        ({"terminated": {"reason": "OOMKilled", "exitCode": 137}}, "builds.resources"),
    ],
)
async def test_a_builder_that_gets_nowhere_is_named(world, state, words):
    await apply(world, "r")
    statuses = [{"name": "helper", "state": {"running": {}}}, {"name": "builder", "state": state}]
    world.save(PODS, builds(world)[0] | {"status": {"phase": "Pending", "containerStatuses": statuses}})
    await asyncio.sleep(620)
    assert (world.status()["outcome"], builds(world)) == ("StartFailed", [])
    assert words in world.status()["message"]


async def test_an_image_that_the_registry_has_lost_is_built_again(world):
    async def delete(uri):
        del world.store.objects[uri]

    world.store.delete = delete
    await apply(world, "r")
    await answer(world)
    lost = {"waiting": {"reason": "ErrImagePull", "message": "not found"}}
    image = world.plan().task.environment.image
    statuses = [
        {"name": "capture", "state": {"running": {"startedAt": "2027-01-01T00:00:00Z"}}},
        {"name": "sandbox", "state": lost, "image": image},
    ]
    world.save(PODS, world.pod() | {"status": {"phase": "Pending", "containerStatuses": statuses}})
    await asyncio.sleep(620)
    await apply(world, "again")
    assert (world.status()["outcome"], world.reason("again")) == ("StartFailed", "Building")


async def test_a_dataset_without_the_context_is_to_be_pushed_again(world):
    await apply(world, "r", stored=False)
    assert (world.status()["outcome"], "push it again" in world.status()["message"]) == ("SetupFailed", True)
