"""A SIMULATED node: it runs no container. It marks pods running, commits a report for each and ends it.

The API server, the scheduler, the operator and the store are the real ones. Figures taken with it say what
the operator costs, and nothing about sandboxes.
"""

import asyncio
import time
from collections import Counter

import aiohttp
import msgspec

from rollyard.client.connection import may_pass
from rollyard.formats import codec
from rollyard.formats.capture import CaptureSummary, Usage
from rollyard.formats.plan import Plan
from rollyard.formats.pod import PLAN_VARIABLE
from rollyard.formats.report import AgentRun, Grading, PhaseResult, Report, Termination
from rollyard.kube.client import PODS, Kind
from rollyard.storage.layout import Artifacts
from rollyard.util.retry import retry
from rollyard.util.timestamps import timestamp

NODES = Kind("v1", "nodes")
MARK = "perf.rollyard.dev/simulated"

_WORKERS = 16
_CAPACITY = {"cpu": "100000", "memory": "1000Ti", "ephemeral-storage": "1000Ti", "pods": "100000"}
_REPORT = Report(
    phases=[
        PhaseResult(kind="agent", container="sandbox", agent=AgentRun(exit_code=0)),
        PhaseResult(kind="grade", container="sandbox", grading=Grading(reward=1, rewards={"reward": 1})),
    ],
    capture=CaptureSummary(usage=Usage()),
    warnings=["simulated: no container ran"],
)


def placement(namespace):
    """A Rollout's `pod`, to land on the namespace's simulated node. Its taint keeps all else off it."""
    return {"nodeSelector": {MARK: namespace}, "tolerations": [{"key": MARK, "operator": "Exists"}]}


class SimulatedNode:
    """Ends no pod until `parallelism` run at once, and from then on keeps three quarters of that running."""

    def __init__(self, kube, store, namespace, *, total, parallelism):
        self._kube, self._store, self._namespace = kube, store, namespace
        self._name = f"simulated-{namespace}"
        self._total, self._parallelism = total, min(parallelism, total)
        self._may_end = total
        self._seen = set()
        self._running = {}  # pod name to its containers and its report's URI, oldest first
        self._work = asyncio.Queue()
        self.runs = Counter()  # pods for each artifacts folder
        self.peak = 0

    def allow(self, ends):
        """How many more pods may end."""
        self._may_end = ends
        self._end_surplus()

    async def serve(self):
        """Until it is cancelled."""
        taint = {"key": MARK, "effect": "NoSchedule"}
        metadata = {"name": self._name, "labels": {MARK: self._namespace}}
        await self._kube.request(
            "POST", NODES.path(None), {"metadata": metadata, "spec": {"taints": [taint]}}
        )
        try:
            async with asyncio.TaskGroup() as group:
                for work in (self._beat, self._watch, *[self._worker] * _WORKERS):
                    group.create_task(work())
        finally:
            await self._kube.request("DELETE", NODES.path(None, self._name))

    async def _beat(self):
        while True:
            ready = {"type": "Ready", "status": "True", "lastHeartbeatTime": timestamp(time.time())}
            status = {"capacity": _CAPACITY, "allocatable": _CAPACITY, "conditions": [ready]}
            await self._set_status(NODES, None, self._name, status)
            await asyncio.sleep(5)

    async def _watch(self):
        """Pending pods alone, so each is sent about once, and a watch that restarts misses none."""
        query = {"watch": "true", "fieldSelector": f"spec.nodeName={self._name},status.phase=Pending"}
        path, forever = PODS.path(self._namespace).lstrip("/"), aiohttp.ClientTimeout()
        while True:
            async with self._kube.session.get(path, params=query, timeout=forever) as response:
                response.raise_for_status()
                async for line in response.content:
                    event = msgspec.json.decode(line)
                    if event["type"] == "ADDED" and event["object"]["metadata"]["uid"] not in self._seen:
                        self._seen.add(event["object"]["metadata"]["uid"])
                        self._work.put_nowait((self._start, event["object"]))

    async def _worker(self):
        while True:
            step, *arguments = await self._work.get()
            await step(*arguments)

    async def _start(self, pod):
        name, containers = pod["metadata"]["name"], pod["spec"]["containers"]
        variables = {each["name"]: each.get("value") for each in containers[0]["env"]}
        plan = codec.decode(variables[PLAN_VARIABLE], Plan, PLAN_VARIABLE)
        images, since = {each["name"]: each["image"] for each in containers}, timestamp(time.time())
        await self._show(name, images, "Running", since, {"running": {"startedAt": since}})
        self.runs[plan.artifacts] += 1
        self._running[name] = images, since, Artifacts(plan.artifacts).report(plan.attempt)
        self.peak = max(self.peak, len(self._running))
        self._end_surplus()

    def _end_surplus(self):
        floor = 0 if len(self.runs) == self._total else self._parallelism * 3 // 4
        while self._may_end and self.peak >= self._parallelism and len(self._running) > floor:
            name = next(iter(self._running))
            self._may_end -= 1
            self._work.put_nowait((self._end, name, *self._running.pop(name)))

    async def _end(self, name, images, since, report_uri):
        await self._store.put_if_absent(report_uri, codec.encode(_REPORT))
        message = codec.encode(Termination(committed=True)).decode()
        times = {"startedAt": since, "finishedAt": timestamp(time.time())}
        state = {"terminated": {"exitCode": 0, "reason": "Completed", "message": message} | times}
        await self._show(name, images, "Succeeded", since, state)

    async def _show(self, name, images, phase, since, state):
        common = {"imageID": "simulated", "ready": phase == "Running", "restartCount": 0, "state": state}
        containers = [{"name": container, "image": image} | common for container, image in images.items()]
        status = {"phase": phase, "startTime": since, "containerStatuses": containers}
        await self._set_status(PODS, self._namespace, name, status)

    async def _set_status(self, kind, namespace, name, status):
        """Like a kubelet, it tries again while the API server is overloaded."""
        await retry(
            lambda: self._kube.patch(kind, namespace, name, {"status": status}, "status"),
            when=may_pass,
            seconds=300,
        )
