"""A stand-in scheduler, kubelets and node controller."""

import asyncio

from rollyard.formats import codec
from rollyard.formats.plan import Plan
from rollyard.kube.client import PODS, KubeError
from rollyard.util.timestamps import timestamp
from tests.simulation.api import GRACE
from tests.simulation.clock import now
from tests.simulation.links import Link, SimulatedStore
from tests.simulation.sidecar import Sidecar

NOTICED_AFTER = 40  # a node's silence, by the node controller
EVICTED_AFTER = NOTICED_AFTER + 300
LAG = 15  # from a node's return until its pods' statuses are current


class Node:
    def __init__(self, name):
        self.name = name
        self.online = asyncio.Event()
        self.online.set()
        self.reaches_store = True
        self.pods = {}  # by uid, until the kubelet is done with them


class Kubelets:
    """Runs each pod that is created. `runs` keeps them all, by uid."""

    def __init__(self, world):
        self._world = world
        self.nodes = [Node(f"node-{number}") for number in range(6)]
        self.runs = {}
        world.api.listeners.append(self._heard)
        world.api.read_log = lambda pod: self.runs[pod["metadata"]["uid"]].log()

    async def lose(self, node, seconds, how, *, excusable):
        """Takes a node away for a while. `excusable` says whether that is long enough to cost attempts."""
        node.online.clear()
        node.reaches_store = how == "control plane"
        for run in list(node.pods.values()):
            run.disturbed |= excusable or how == "power" or run.looks_unready or run.looks_late(seconds)
            if how == "power":
                run.link.kill()
        began = now()
        for after, step in ((NOTICED_AFTER, PodRun.mark_unready), (EVICTED_AFTER, PodRun.evict)):
            if after < seconds:
                await asyncio.sleep(began + after - now())
                for run in list(node.pods.values()):
                    step(run)
        await asyncio.sleep(began + seconds - now())
        node.reaches_store = True
        node.online.set()
        for run in node.pods.values():
            # The kubelet can fail to notice that a pod was marked unready, and so leave it that way.
            if self._world.dice.random() < 0.5:
                run.changed.set()

    def _heard(self, kind, event, pod):
        if kind != PODS:
            return
        uid = pod["metadata"]["uid"]
        if event == "ADDED":
            online = [node for node in self.nodes if node.online.is_set()]
            self.runs[uid] = PodRun(self._world, pod, self._world.dice.choice(online or self.nodes))
        elif "deletionTimestamp" in pod["metadata"]:
            self.runs[uid].deleted.set()


class PodRun:
    """One pod on its node. `disturbed` says that a fault gave the operator a reason to give it up."""

    def __init__(self, world, pod, node):
        self._world, self.node, self._created = world, node, now()
        self.name, self.uid = pod["metadata"]["name"], pod["metadata"]["uid"]
        self._containers = [each["name"] for each in pod["spec"]["containers"]]
        plan = codec.decode(pod["spec"]["containers"][0]["env"][0]["value"], Plan, self.name)
        self.link = Link(world.network, self._die)
        self.link.is_cut = lambda: not node.reaches_store
        self.sidecar = Sidecar(self.uid, plan, SimulatedStore(world.bucket, self.link), world.dice)
        self.disturbed = not node.online.is_set()
        self.changed, self.deleted = asyncio.Event(), asyncio.Event()
        self._process, self._status = None, {"phase": "Pending"}
        node.pods[self.uid] = self
        world.spawn(self._run())

    @property
    def looks_unready(self):
        """As it does after an earlier absence. Nothing then shows how long another has lasted."""
        conditions = _conditions(self._pod) if self._pod else []
        return ("Ready", "False") in [(each["type"], each["status"]) for each in conditions]

    def looks_late(self, absence):
        """Whether its time to start ends during an absence that began before anything showed a start."""
        is_pending = self._pod and self._pod["status"]["phase"] == "Pending"
        return bool(is_pending) and now() + absence + LAG > self._created + self._world.start_limit

    def log(self):
        if not self.node.online.is_set():
            raise KubeError(500, "cannot reach the kubelet")
        if not self._process:
            raise KubeError(400, "the container is waiting to start")
        return b""

    def mark_unready(self):
        self._add_condition("Ready", "False", "")

    def evict(self):
        self.disturbed = True
        if self._pod:
            self._add_condition("DisruptionTarget", "True", "EvictionByEvictionAPI")
            self._world.api.delete(PODS, self.name)

    def delete(self, grace):
        self.disturbed = True
        if self._pod:
            self._world.api.delete(PODS, self.name, grace)

    @property
    def _pod(self):
        pod = self._world.api.objects[PODS].get(self.name)
        return pod if pod and pod["metadata"]["uid"] == self.uid else None

    def _die(self):
        self.disturbed = True
        if self._process:
            self._process.cancel()

    async def _run(self):
        world = self._world
        if pod := self._pod:
            world.api.save(PODS, pod | {"spec": pod["spec"] | {"nodeName": self.node.name}})
        await asyncio.sleep(world.dice.uniform(0.2, 4))
        await self.node.online.wait()
        reporting = world.spawn(self._report())
        ended = {"exitCode": 137, "reason": "ContainerStatusUnknown"}
        if not (self.deleted.is_set() or self.link.dead):
            ended = await self._run_containers()
        self._show("Failed" if ended["exitCode"] else "Succeeded", {"terminated": ended})
        await reporting
        await self.deleted.wait()
        await self._contact()
        if self._pod:
            world.api.delete(PODS, self.name, 0)
        del self.node.pods[self.uid]

    async def _run_containers(self):
        began = timestamp(now())
        self._show("Running", {"running": {"startedAt": began}})
        self._process = self._world.spawn(self.sidecar.run())
        stopping = self._world.spawn(self._stop_when_deleted())
        await asyncio.wait([self._process])
        stopping.cancel()
        times = {"startedAt": began, "finishedAt": timestamp(now())}
        if self._process.cancelled():
            return times | {"exitCode": 137, "reason": "Error"}
        words = codec.encode(self._process.result()).decode()
        return times | {"exitCode": 143 * self.sidecar.sigterm.is_set(), "message": words}

    async def _stop_when_deleted(self):
        await self.deleted.wait()
        await self._contact()
        self.sidecar.sigterm.set()
        await asyncio.sleep(GRACE if self._pod else 2)
        self._process.cancel()

    def _show(self, phase, state):
        ready = {"status": str(phase == "Running"), "lastTransitionTime": timestamp(now())}
        self._status = {
            "phase": phase,
            "startTime": self._status.get("startTime", timestamp(now())),
            "conditions": [{"type": kind} | ready for kind in ("Ready", "ContainersReady")],
            "containerStatuses": [{"name": name, "state": state} for name in self._containers],
        }
        self.changed.set()

    async def _report(self):
        """Publishes the latest status, late, until that is the final one."""
        published = "Pending"
        while published in ("Pending", "Running"):
            await self.changed.wait()
            await self._contact()
            self.changed.clear()
            published = self._status["phase"]
            if pod := self._pod:
                kept = [each for each in _conditions(pod) if each["type"] == "DisruptionTarget"]
                status = self._status | {"conditions": self._status.get("conditions", []) + kept}
                self._world.api.save(PODS, pod | {"status": status})

    async def _contact(self):
        await asyncio.sleep(self._world.dice.choice((0.1, 0.1, 1, 1, 8)))
        while "api" in self._world.network.down or not self.node.online.is_set():
            await self.node.online.wait()
            await asyncio.sleep(3)

    def _add_condition(self, kind, state, reason):
        if (pod := self._pod) and pod["status"]["phase"] in ("Pending", "Running"):
            new = {"type": kind, "status": state, "reason": reason, "lastTransitionTime": timestamp(now())}
            others = [each for each in _conditions(pod) if each["type"] != kind]
            if (kind, state) not in [(each["type"], each["status"]) for each in _conditions(pod)]:
                self._world.api.save(PODS, pod | {"status": pod["status"] | {"conditions": [*others, new]}})


def _conditions(pod):
    return pod["status"].get("conditions", [])
