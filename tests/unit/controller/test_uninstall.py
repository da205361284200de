import asyncio

import pytest

from rollyard.api import names
from rollyard.controller import uninstall
from rollyard.kube.client import BENCHMARKS, NAMESPACES, PODS, ROLLOUTS, KubeError
from tests.unit.controller.benchmark.world import World

pytestmark = pytest.mark.looptime


def world_of(kind, **statuses):
    world = World()
    for name, status in statuses.items():
        world.api.save(kind, {"metadata": {"name": name}, "status": status})
    world.deliver()
    return world


async def test_a_drain_ends_once_the_workers_have_cancelled_what_ran():
    world = world_of(ROLLOUTS, running={"phase": "Running"}, ended={"phase": "Failed"})

    async def reconcile(key):
        if world.context.uninstalling and key.name == "running":
            await asyncio.sleep(7)
            world.api.save(ROLLOUTS, world.rollouts[0] | {"status": {"phase": "Cancelled"}})
            world.deliver()
            worker.cancel()

    worker = asyncio.create_task(world.context.queue.work(reconcile))
    await asyncio.sleep(1)  # until the queue is empty, so that only the drain can wake the worker
    await asyncio.wait_for(uninstall.drain(world.context, 75), 10)
    assert world.rollouts[0]["status"]["phase"] == "Cancelled"


@pytest.mark.parametrize(("active", "unfinished"), [(0, False), (2, True)])
async def test_a_drain_spares_a_template_and_gives_up_on_what_will_not_end(caplog, active, unfinished):
    world = world_of(BENCHMARKS, b={"phase": "Suspended", "active": active})
    await asyncio.wait_for(uninstall.drain(world.context, 75), 76)
    assert ("unfinished, such as ns/b" in caplog.text) == unfinished


async def test_every_pod_is_let_go_even_one_that_no_watch_reported():
    world = World()
    for number in range(120):
        metadata = {"name": f"pod-{number}", "finalizers": [names.POD_FINALIZER]}
        world.api.save(PODS, {"metadata": metadata, "spec": {}})
    freed = []

    async def request(method, path, patch, content_type):
        pod = world.api.objects[PODS, path.rpartition("/")[2]]
        freed.append(pod)
        return world.api.save(PODS, pod | {"metadata": pod["metadata"] | {"finalizers": []}})

    world.api.request = request
    await uninstall.release_all(world.context)
    assert (len(freed), world.pods) == (120, [])


async def test_only_a_namespace_that_is_known_to_be_going_makes_a_stop_an_uninstall():
    world = World()
    world.api.save(NAMESPACES, {"metadata": {"name": "ns"}})
    assert not await uninstall.home_is_going(world.context)
    world.api.save(NAMESPACES, {"metadata": {"name": "ns", "deletionTimestamp": "2030-01-01T00:00:00Z"}})
    assert await uninstall.home_is_going(world.context)

    async def unreachable(*_):
        raise KubeError(0, "no answer")

    world.api.get = unreachable
    assert not await uninstall.home_is_going(world.context)
