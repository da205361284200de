"""The real reconciler, cache and store layout, around a stand-in API server, on a virtual clock."""

import asyncio
import copy
import hashlib
import itertools

import obstore.store

from rollyard.api import names
from rollyard.api.settings import Settings
from rollyard.controller.benchmark import reconciler
from rollyard.controller.runtime.context import Context
from rollyard.formats import codec
from rollyard.formats.capture import Usage
from rollyard.formats.outcomes import RULES
from rollyard.formats.result import Provenance, Result
from rollyard.kube.client import BENCHMARKS, PODS, ROLLOUTS, KubeError
from rollyard.storage import layout
from rollyard.storage.store import Store, StoreError
from rollyard.tasks.datasets import index
from rollyard.util.timestamps import timestamp

DATASET = "s3://bucket/datasets/d"


def now():
    return 1_800_000_000 + asyncio.get_running_loop().time()


def entry(name, **fields):
    digest = f"sha256:{hashlib.sha256(name.encode()).hexdigest()}"
    return index.IndexedTask(**{"name": name, "digest": digest, "image": "task"} | fields)


class MemoryStore(Store):
    down = False
    reads = 0

    def _connect(self, root):
        return obstore.store.MemoryStore()

    async def get(self, uri):
        self.reads += 1
        return await super().get(uri)

    def _open(self, uri, *, writing=False):
        if self.down:
            raise StoreError("it is down")
        return super()._open(uri, writing=writing)


class Api:
    def __init__(self):
        self.objects = {}
        self.unseen = []  # watch events
        self.writes = []
        self.create_error = None  # a status of 0 is a lost reply: the object is made all the same
        self._versions = itertools.count(1)

    def save(self, kind, item):
        item, version = copy.deepcopy(item), next(self._versions)
        born = {"namespace": "ns", "uid": f"{version:05x}-uid", "generation": 1}
        item["metadata"] = born | item["metadata"] | {"resourceVersion": str(version)}
        item["metadata"].setdefault("creationTimestamp", timestamp(now()))
        item.setdefault("status", {"observedGeneration": -1})
        self.objects[kind, item["metadata"]["name"]] = item
        self.unseen.append(("put", kind, item))
        return item

    def drop(self, kind, name):
        self.unseen.append(("remove", kind, self.objects.pop((kind, name))))

    async def get(self, kind, namespace, name):
        return self.objects.get((kind, name))

    async def pages(self, kind, namespace, labels):
        items = [item for (of, _), item in self.objects.items() if of == kind]
        yield {"metadata": {"resourceVersion": str(next(self._versions))}, "items": items}

    async def create(self, kind, namespace, body):
        if (kind, body["metadata"]["name"]) in self.objects:
            raise KubeError(409, "it exists")
        if self.create_error and self.create_error.status:
            raise self.create_error
        self.writes.append(("create", kind, body["metadata"]["name"]))
        created = self.save(kind, body)
        if self.create_error:
            raise self.create_error
        return created

    async def patch(self, kind, namespace, name, body):
        if (kind, name) not in self.objects:
            raise KubeError(404, "it is gone")
        self.writes.append(("patch", kind, name))
        item = self.objects[kind, name]
        return self.save(kind, item | {"spec": item["spec"] | body["spec"]})

    async def delete(self, kind, namespace, name, options):
        self.writes.append(("delete", kind, name))
        if (kind, name) in self.objects:
            self.drop(kind, name)

    async def request(self, method, path, patch, content_type):
        assert path.endswith("/benchmarks/b/status")
        item = self.objects[BENCHMARKS, "b"]
        if patch[0]["value"] != item["metadata"]["resourceVersion"]:
            raise KubeError(409, "it has changed")
        self.writes.append(("status", BENCHMARKS, "b"))
        return self.save(BENCHMARKS, item | {"status": patch[1]["value"]})


class World:
    def __init__(self, keep_finished=200):
        self.api, self.store = Api(), MemoryStore()
        store = {"url": "s3://bucket", "secretName": "keys"}
        tenant = {"name": "ns", "store": store, "datasetPrefixes": ["s3://bucket/datasets"]}
        self.settings = Settings(
            image="ours", namespaces=[tenant], operator_namespace="ns", keep_finished=keep_finished
        )
        self.restart()

    def restart(self):
        self.context = Context(self.api, self.settings, {}, now)
        self.context.stores["ns"] = self.store
        self.reconciler = reconciler.BenchmarkReconciler(self.context)
        self.api.unseen = [("put", kind, item) for (kind, _), item in self.api.objects.items()]
        self.deliver()

    def deliver(self):
        events, self.api.unseen = self.api.unseen, []
        for verb, kind, item in events:
            getattr(self.context.cache, verb)(kind, item)

    async def push(self, tasks, uri=DATASET):
        rows = [entry(f"task-{n:05}") for n in range(tasks)] if isinstance(tasks, int) else tasks
        await index.commit(
            self.store, uri, {row.name: row for row in rows}, after=await index.latest(self.store, uri)
        )

    async def apply(self, tasks=4, agents=("a",), **spec):
        await self.push(tasks)
        source = {} if "git" in spec else {"dataset": {"uri": DATASET}}
        inline = {"agents": [{"name": name, "spec": {"preset": "nop"}} for name in agents]}
        self.api.save(BENCHMARKS, {"metadata": {"name": "b"}, "spec": source | inline | spec})
        return await self.settle()

    def edit(self, **spec):
        item = self.api.objects[BENCHMARKS, "b"]
        metadata = item["metadata"] | {"generation": item["metadata"]["generation"] + 1}
        self.api.save(BENCHMARKS, item | {"metadata": metadata, "spec": item["spec"] | spec})

    async def step(self, seconds=20):
        """One pass. An error that the work queue would retry is returned."""
        await asyncio.sleep(seconds)
        try:
            return await self.reconciler.reconcile("ns", "b")
        except (KubeError, StoreError) as error:
            return error

    async def settle(self):
        for _ in range(50):
            self.deliver()
            await self.step()
            if not self.api.unseen:
                return self.status
        raise AssertionError("it never stops writing")

    async def end(self, child, outcome="Completed", reward=1.0, fields=None, *, show=True):
        """What the Rollout reconciler does: result.json, and then the status."""
        slot = child["metadata"]["annotations"][names.SLOT_ANNOTATION]
        phase = "Cancelled" if outcome == "Cancelled" else "Failed" if reward is None else "Succeeded"
        result = Result(
            **{key: child["metadata"][key] for key in ("namespace", "name", "uid")},
            agent=agent_of(child),
            task=task_of(child),
            phase=phase,
            outcome=outcome,
            **{"cause": RULES[outcome].cause.value} | (fields or {}),
            message=f"it ended {outcome}",
            reward=reward,
            usage=Usage(),
            artifacts=layout.slot_folder(self.folder, slot),
            completion_time=timestamp(now()),
            provenance=Provenance(),
        )
        await self.store.put_if_absent(layout.Artifacts(result.artifacts).result, codec.encode(result))
        if show:
            self.api.save(ROLLOUTS, child | {"status": {"phase": phase}})

    async def run(self, ending=lambda child: ("Completed", 1.0)):
        """Ends every Rollout as it appears, until no more do."""
        await self.settle()
        while running := self.running:
            for child in running:
                await self.end(child, *ending(child))
            await self.settle()
        return self.status

    @property
    def folder(self):
        return layout.benchmark_folder(
            "s3://bucket", "ns", "b", self.api.objects[BENCHMARKS, "b"]["metadata"]["uid"]
        )

    @property
    def status(self):
        return self.api.objects[BENCHMARKS, "b"]["status"]

    @property
    def reason(self):
        return self.status["conditions"][0]["reason"]

    @property
    def rollouts(self):
        return [item for (kind, _), item in self.api.objects.items() if kind == ROLLOUTS]

    @property
    def pods(self):
        return [item for (kind, _), item in self.api.objects.items() if kind == PODS]

    @property
    def running(self):
        return [child for child in self.rollouts if "phase" not in child["status"]]

    @property
    def started(self):
        """The slot of every Rollout that was ever created, in order."""
        return [name.split("-", 2)[2] for *what, name in self.api.writes if what == ["create", ROLLOUTS]]


def agent_of(child):
    return child["metadata"]["annotations"][names.AGENT_ANNOTATION]


def task_of(child):
    return child["spec"]["task"]["dataset"]["name"]
