"""The real Rollout reconciler, queue, cache and commit protocol on virtual time.

The API server and the kubelet are stand-ins, and the store is in memory.
"""

import asyncio
import contextlib
import copy
import itertools

from rollyard.api.settings import Settings
from rollyard.controller.dispatch import Dispatcher
from rollyard.controller.runtime.context import Context
from rollyard.formats import codec
from rollyard.formats.plan import Plan
from rollyard.formats.report import Termination
from rollyard.formats.result import Result
from rollyard.kube.client import AGENT_SPECS, PODS, ROLLOUTS, KubeError
from rollyard.storage.layout import Artifacts
from rollyard.storage.store import Store, StoreError
from rollyard.util.timestamps import timestamp

FILES = {"tests/test.sh": "true", "solution/solve.sh": "true"}
TASK = {"inline": {"image": "task", "instruction": "Do it.", "files": FILES}}


def now():
    return 1_800_000_000 + asyncio.get_running_loop().time()


class Crash(Exception):
    """The operator's process ends here."""


class MemoryStore(Store):
    """Answers in no time at all, so that virtual time stands still while it does."""

    down = False

    def __init__(self, world):
        super().__init__()
        self._world, self.objects = world, {}

    async def find(self, uri):
        if self.down:
            raise StoreError("it is down")
        return self.objects.get(uri)

    async def exists(self, uri):
        return await self.find(uri) is not None

    async def check_conditional_writes(self, folder):
        await self.find(folder)

    async def put(self, uri, data):
        await self.find(uri)
        self.objects[uri] = data

    async def put_if_absent(self, uri, data):
        if await self.exists(uri):
            return False
        self.objects[uri] = data
        self._world.wrote("store")
        return True


class World:
    def __init__(self):
        self.objects, self.writes, self.created = {}, [], []
        self.refuse = {}  # a kind, to the error that creating one meets
        self.kubelet_answers = False
        self.crash_after = None  # so many writes
        self.store, self._versions, self._worker = MemoryStore(self), itertools.count(1), None
        tenant = {"name": "ns", "store": {"url": "s3://bucket"}}
        self.settings = Settings(
            image="ours", namespaces=[tenant], operator_namespace="ns", inspect_images=False
        )
        self.restart()

    def restart(self):
        self.stop()
        self.context = Context(self, self.settings, {}, now)
        self.context.stores["ns"] = self.store
        for (kind, _), item in self.objects.items():
            self.context.cache.put(kind, copy.deepcopy(item))
        self._worker = asyncio.create_task(self.context.queue.work(Dispatcher(self.context)))

    def stop(self):
        if self._worker:
            self._worker.cancel()

    def wrote(self, what):
        self.writes.append(what)
        if len(self.writes) == self.crash_after:
            asyncio.get_running_loop().call_soon(self.restart)
            raise Crash

    # What a user does.

    async def apply(self, name="r", metadata=None, **spec):
        agent = {} if "agentRef" in spec else {"agent": {"command": ["work"]}}
        self.save(
            ROLLOUTS, {"metadata": {"name": name} | (metadata or {}), "spec": agent | {"task": TASK} | spec}
        )
        await asyncio.sleep(0.1)

    async def add_agent(self, name, spec):
        self.save(AGENT_SPECS, {"metadata": {"name": name}, "spec": spec})
        await asyncio.sleep(0.1)

    async def change(self, name="r", **spec):
        item = self.objects[ROLLOUTS, name]
        self.save(ROLLOUTS, item | {"spec": item["spec"] | spec})
        await asyncio.sleep(0.1)

    def status(self, name="r"):
        return self.objects[ROLLOUTS, name]["status"]

    def reason(self, name="r"):
        return self.status(name)["conditions"][0]["reason"]

    def names(self, kind):
        return [name for each, name in self.objects if each == kind]

    def pod(self, name="r"):
        return self.objects[PODS, self.status(name)["attempts"][-1]["podName"]]

    def plan(self, name="r"):
        return codec.decode(self.pod(name)["spec"]["containers"][0]["env"][0]["value"], Plan, "the plan")

    async def result(self, folder):
        return await self.store.load(Artifacts(folder).result, Result)

    # What a node and a sidecar do.

    async def show(self, pod, phase, state, **status):
        containers = [{"name": each["name"], "state": state} for each in pod["spec"]["containers"]]
        pod = self.objects[PODS, pod["metadata"]["name"]]
        self.save(PODS, pod | {"status": {"phase": phase, "containerStatuses": containers} | status})
        await asyncio.sleep(0.1)

    async def start(self, name="r", **status):
        await self.show(self.pod(name), "Running", {"running": {"startedAt": timestamp(now())}}, **status)

    def commit(self, report, name="r"):
        plan = self.plan(name)
        self.store.objects.setdefault(Artifacts(plan.artifacts).report(plan.attempt), codec.encode(report))

    async def end(self, report=None, name="r", words=None, pod=None, **status):
        if report:
            self.commit(report, name)
        message = codec.encode(words or Termination(committed=bool(report))).decode()
        times = {"startedAt": timestamp(now() - 60), "finishedAt": timestamp(now())}
        state = {"terminated": {"exitCode": 0, "message": message} | times}
        await self.show(pod or self.pod(name), "Succeeded", state, **status)

    # The API server.

    def save(self, kind, item):
        item, version = copy.deepcopy(item), next(self._versions)
        born = {"namespace": "ns", "uid": f"{version:05x}-uid", "generation": 1}
        born["creationTimestamp"] = timestamp(now())
        metadata = item["metadata"] = born | item["metadata"] | {"resourceVersion": str(version)}
        item.setdefault("status", {})
        if "deletionTimestamp" in metadata and not metadata.get("finalizers"):
            metadata["deletionGracePeriodSeconds"] = 0
            self.objects.pop((kind, metadata["name"]))
            self.context.cache.remove(kind, item)
        else:
            self.objects[kind, metadata["name"]] = item
            self.context.cache.put(kind, copy.deepcopy(item))
        return item

    def remove(self, kind, name):
        item = self.objects[kind, name]
        going = {"deletionTimestamp": timestamp(now() + 30), "deletionGracePeriodSeconds": 30}
        return self.save(kind, item | {"metadata": going | item["metadata"]})

    async def get(self, kind, namespace, name):
        return self.objects.get((kind, name))

    async def create(self, kind, namespace, body):
        if kind in self.refuse:
            raise self.refuse[kind]
        if (kind, body["metadata"]["name"]) in self.objects:
            raise KubeError(409, "it exists")
        created = self.save(kind, body)
        self.created.append(created)
        self.wrote("create")
        return created

    async def patch(self, kind, namespace, name, body):
        item = self.objects[kind, name]
        return self.save(kind, item | {"metadata": item["metadata"] | body["metadata"]})

    async def delete(self, kind, namespace, name, options):
        with contextlib.suppress(KeyError):
            left = self.remove(kind, name)
            self.wrote("delete")
            return left
        return None

    async def send(self, method, path, params):
        if not self.kubelet_answers:
            raise KubeError(500, "cannot reach the kubelet")

    async def request(self, method, path, patch, content_type):
        parts = path.split("/")
        kind, name = (ROLLOUTS, parts[-2]) if parts[-1] == "status" else (PODS, parts[-1])
        if not (item := self.objects.get((kind, name))):
            raise KubeError(404, "it is gone")
        if kind == PODS:
            written = self.save(PODS, item | {"metadata": item["metadata"] | {"finalizers": []}})
        elif patch[0]["value"] == item["metadata"]["resourceVersion"]:
            written = self.save(ROLLOUTS, item | {"status": patch[1]["value"]})
        else:
            raise KubeError(409, "it has changed")
        self.wrote("patch")
        return written
