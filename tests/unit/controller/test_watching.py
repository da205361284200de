"""The cache stays fresh whatever becomes of a watch."""

import asyncio
import contextlib
import json
import threading

import pytest
from aiohttp import test_utils, web

from rollyard.api import names
from rollyard.controller.runtime import watching
from rollyard.kube.client import ROLLOUTS, KubeError
from rollyard.util.errors import RollyardError
from tests.unit.controller.benchmark.world import World


@contextlib.asynccontextmanager
async def watched(world, *watches):
    task = asyncio.create_task(watching.watch(world.context, *watches))
    yield
    assert not task.done()
    task.cancel()
    await asyncio.wait([task])


class Watches:
    """The first `broken` watches do what `fault` does, and later ones report every change."""

    def __init__(self, world, fault=None, broken=0):
        self.world, self.fault, self.broken, self.started = world, fault, broken, 0

    async def __call__(self, namespaces, selectors, deliver):
        self.started += 1
        if self.started <= self.broken:
            return await self.fault()
        while True:
            events, self.world.api.unseen = self.world.api.unseen, []
            for verb, kind, item in events:
                deliver(kind, {"type": "DELETED" if verb == "remove" else "MODIFIED", "object": item})
            await asyncio.sleep(1)


async def fail():
    raise ValueError("an ERROR event")


async def end():
    pass


async def hang():
    await asyncio.Event().wait()


def add(world, name):
    return world.api.save(ROLLOUTS, {"metadata": {"name": name}})


def cached(world):
    return [item["metadata"]["name"] for item in world.context.cache.all(ROLLOUTS, "ns")]


@pytest.mark.looptime
@pytest.mark.parametrize("fault", [fail, end, hang])
async def test_a_watch_that_fails_ends_or_falls_silent_is_replaced(fault):
    world = World()
    watches = Watches(world, fault, broken=1)
    async with watched(world, watches):
        add(world, "first")
        await asyncio.sleep(100)
        add(world, "second")
        await asyncio.sleep(2)
    assert (watches.started, cached(world)) == (2, ["first", "second"])
    assert world.context.metrics.registry.get_sample_value("rollyard_watch_restarts_total") == 1


@pytest.mark.looptime
async def test_a_watch_that_has_nothing_to_report_is_left_alone():
    world = World()
    watches = Watches(world)
    async with watched(world, watches):
        await world.context.create(ROLLOUTS, "ns", {"metadata": {"name": "ours"}})
        await asyncio.sleep(1000)
        await world.context.delete(ROLLOUTS, world.rollouts[0])
        await asyncio.sleep(1000)
    assert watches.started == 1


@pytest.mark.looptime
@pytest.mark.parametrize("fault", [fail, hang])
async def test_changes_and_deletions_arrive_even_if_no_watch_ever_works(fault):
    world = World()
    async with watched(world, Watches(world, fault, broken=10_000)):
        add(world, "first")
        await asyncio.sleep(70)
        assert cached(world) == ["first"]
        world.api.drop(ROLLOUTS, "first")
        add(world, "second")
        await asyncio.sleep(70)
        assert cached(world) == ["second"]


@pytest.mark.looptime
@pytest.mark.parametrize("late_by", [2, 60])
async def test_crds_that_take_effect_late_are_waited_for_briefly(late_by):
    world, clock = World(), asyncio.get_running_loop().time
    installed = clock() + late_by

    async def request(*_, **__):
        if clock() < installed:
            raise KubeError(404, "no such kind")

    world.api.request = request
    with pytest.raises(RollyardError, match="rollyard crds") if late_by > 5 else contextlib.nullcontext():
        await watching.check_access(world.context)


def api_server(watches):
    """Enough of one for kopf. Its first watch of Rollouts gets an ERROR event, and the second a Rollout."""
    group = {"groupVersion": names.API_VERSION, "version": names.VERSION}
    verbs = ["list", "watch", "patch"]
    rollouts = {"name": "rollouts", "singularName": "", "kind": "Rollout", "namespaced": True, "verbs": verbs}
    pages = {
        "/api": {"versions": ["v1"]},
        "/api/v1": {
            "resources": [rollouts | {"name": "namespaces", "kind": "Namespace", "namespaced": False}]
        },
        "/apis": {"groups": [{"name": names.GROUP, "versions": [group], "preferredVersion": group}]},
        f"/apis/{names.API_VERSION}": {
            "resources": [rollouts, rollouts | {"name": "benchmarks", "kind": "Benchmark"}]
        },
    }
    metadata = {"namespace": "ns", "name": "late", "uid": "1", "resourceVersion": "99"}
    events = [{"type": "ERROR", "object": {"code": 500}}, {"type": "ADDED", "object": {"metadata": metadata}}]

    async def handle(request):
        if "watch" not in request.query:
            return web.json_response(
                pages.get(request.path, {"metadata": {"resourceVersion": "1"}, "items": []})
            )
        if request.path.endswith("/benchmarks"):
            await hang()  # kopf ignores one cancellation of a watch that still awaits its headers
        response = web.StreamResponse()
        await response.prepare(request)
        watches.append(request.path)
        await asyncio.sleep(0.2)
        await response.write(json.dumps(events[len(watches) > 1]).encode() + b"\n")
        return await hang()

    app = web.Application()
    app.router.add_get("/{path:.*}", handle)
    return test_utils.TestServer(app, handler_cancellation=True)


async def test_kopf_itself_watches_again_after_an_error_event(tmp_path, monkeypatch):
    world, watches = World(), []
    async with api_server(watches) as server:
        config = {
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "c"}}],
            "users": [{"name": "c", "user": {}}],
            "clusters": [{"name": "c", "cluster": {"server": str(server.make_url(""))}}],
        }
        (tmp_path / "config").write_text(json.dumps(config))
        monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
        async with watched(world), asyncio.timeout(50):
            while not cached(world):
                await asyncio.sleep(0.05)
    assert (len(watches), cached(world)) == (2, ["late"])
    assert "kopf" not in [thread.name for thread in threading.enumerate()]
