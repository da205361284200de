"""An image that comes with no Dockerfile keeps its own ENTRYPOINT and USER."""

import asyncio
import json

import pytest

from rollyard.api import names
from rollyard.formats import codec
from rollyard.helpers.image_probe import ImageAnswer, describe
from rollyard.kube.client import PODS
from tests.unit.controller.rollout.world import FILES, TASK

pytestmark = pytest.mark.looptime


@pytest.fixture
def world(world):
    world.settings.inspect_images = True
    return world


def environments(world):
    pods = [pod for pod in world.created if names.HELPER_LABEL not in pod["metadata"]["labels"]]
    plans = [json.loads(pod["spec"]["containers"][0]["env"][0]["value"]) for pod in pods]
    return [plan["containers"][0]["environment"] for plan in plans]


async def show_probe(world, phase, **states):
    (name,) = world.names(PODS)
    statuses = [{"name": container, "state": state} for container, state in states.items()]
    await world.show(world.objects[PODS, name], phase, {"running": {}}, containerStatuses=statuses)
    await asyncio.sleep(5)


async def answer(world, **fields):
    message = codec.encode(ImageAnswer(**fields)).decode()
    await show_probe(world, "Running", helper={"terminated": {"message": message}})


async def test_one_probe_serves_every_rollout_of_an_image(world):
    for name in ("r", "other"):
        await world.apply(name)
    assert (world.reason(), environments(world)) == ("InspectingImage", [])
    await answer(world, entrypoint=["/start"], user="7")
    await world.apply("later")
    started = [(each["entrypoint"], each["user"]) for each in environments(world)]
    assert started == [(["/start", "sh", "-c", "sleep infinity"], "7")] * 3
    assert (len(world.created), len(world.names(PODS))) == (4, 3)


async def test_a_bare_interpreter_is_not_started(world):
    await world.apply()
    await answer(world, entrypoint=["/bin/bash"])
    assert environments(world)[0]["entrypoint"] == []


async def test_a_task_with_a_dockerfile_needs_no_probe(world):
    await world.apply(
        task={"inline": TASK["inline"] | {"files": FILES | {"environment/Dockerfile": "FROM a"}}}
    )
    assert len(world.created) == len(environments(world)) == 1


async def test_an_image_that_cannot_be_pulled_is_left_for_the_rollouts_own_pod_to_report(world):
    await world.apply()
    await show_probe(
        world, "Pending", sandbox={"waiting": {"reason": "ErrImagePull", "message": "not found"}}
    )
    assert (
        "could not be read: ErrImagePull" in world.pod()["metadata"]["annotations"][names.RECORD_ANNOTATION]
    )


@pytest.mark.parametrize(
    ("command", "ids", "found"),
    [
        ("tini\0--\0a b\0mark\0", (0, 0, "0"), ImageAnswer(entrypoint=["tini", "--"])),
        ("a b\0mark\0", (7, 9, "9"), ImageAnswer(user="7:9")),
        ("a b\0mark\0", (7, 9, "9 50"), ImageAnswer(user="7")),
        ("x" * 4000 + "\0a b\0mark\0", (0, 0, ""), ImageAnswer(error="its ENTRYPOINT is over 3500 bytes")),
        ("runc\0init\0", (0, 0, ""), None),
    ],
    ids=["entrypoint", "group", "groups", "long", "other"],
)
async def test_a_process_shows_what_its_image_says(tmp_path, command, ids, found):
    (tmp_path / "cmdline").write_text(command)
    (tmp_path / "status").write_text("Name:\tsh\nUid:\t{0}\t{0}\nGid:\t{1}\t{1}\nGroups:\t{2}\n".format(*ids))
    assert describe(tmp_path, ["a b", "mark"]) == found
