import pytest

from rollyard.api import names
from rollyard.controller.pods.platforms import full_name
from rollyard.formats import codec
from rollyard.formats.result import Result
from tests.unit.controller.rollout.conftest import world
from tests.unit.controller.rollout.world import FILES

__all__ = ["world"]


@pytest.mark.parametrize(
    ("image", "full"),
    [
        ("python:3.11", "docker.io/library/python:3.11"),
        ("team/task@sha256:1", "docker.io/team/task@sha256:1"),
        *((name, name) for name in ("ghcr.io/a/b", "localhost/a", "registry:5000/a")),
    ],
)
def test_an_images_name_means_what_it_does_to_docker(image, full):
    assert full_name(image) == full


async def test_a_rollouts_pod_suits_cri_o_and_keeps_meshes_out_unless_asked(world):
    await world.apply(pod={"annotations": {"linkerd.io/inject": "enabled"}})
    pod = world.pod()
    assert [each["image"] for each in pod["spec"]["containers"]] == [
        "docker.io/library/ours",
        "docker.io/library/task",
    ]
    assert pod["metadata"]["labels"]["sidecar.istio.io/inject"] == "false"
    assert pod["metadata"]["annotations"]["linkerd.io/inject"] == "enabled"


@pytest.mark.parametrize(("megabytes", "warned"), [(1024, False), (20480, True)])
async def test_a_pod_fits_the_disk_that_the_cluster_allows_and_says_if_the_task_got_less(
    world, megabytes, warned
):
    world.settings.max_pod_disk = "10Gi"
    files = FILES | {"task.toml": f"[environment]\nstorage_mb = {megabytes}\n"}
    task = {"inline": {"image": "task", "instruction": "Do it.", "files": files}}
    await world.apply(
        task=task, agent={"command": ["work"], "image": "toolchain"}, grading={"isolation": "Separate"}
    )
    pod = world.pod()
    sizes = {}
    for container in (*pod["spec"]["containers"], *pod["spec"]["initContainers"]):
        requests, limits = (
            container["resources"][key]["ephemeral-storage"] for key in ("requests", "limits")
        )
        assert requests == limits
        sizes[container["name"]] = int(limits.removesuffix("Mi"))
    assert 10000 < sum(sizes[name] for name in ("capture", "sandbox", "grader")) <= 10240
    annotations = pod["metadata"]["annotations"]
    assert int(annotations[names.DISK_LIMIT_ANNOTATION]) == sizes["sandbox"] << 20
    assert bool(codec.decode(annotations[names.RECORD_ANNOTATION], Result, "it").warnings) is warned
