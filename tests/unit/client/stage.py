"""A stand-in for the API server that holds one Benchmark, whose results a test writes into a folder.

It is for the orders of events that a real cluster will not produce on demand.
"""

import asyncio
import json
from collections import Counter

from aiohttp import web
from kubernetes.aio.client import Configuration

from rollyard.api.benchmark import rollout_name
from rollyard.api.names import SLOT_ANNOTATION
from rollyard.api.settings import Tenant
from rollyard.client.batch import Batch
from rollyard.client.connection import Connection
from rollyard.formats.benchmark import Slot
from rollyard.kube.client import Kube
from rollyard.storage.store import Store, StoreError


class CountingStore(Store):
    def __init__(self):
        super().__init__()
        self.calls, self.failures = Counter(), 0

    async def get(self, uri):
        if self.failures:
            self.failures -= 1
            raise StoreError("the store is away")
        self.calls[uri.rpartition("/")[2]] += 1
        return await super().get(uri)

    async def folders(self, folder):
        self.calls["listings"] += 1
        return await super().folders(folder)


class Stage:
    def __init__(self, run):
        self.run, self.store = run, CountingStore()
        self.refusals = []  # the statuses with which the next reads are answered
        self.deleted = False
        self.pods = []  # the labels of each
        self.benchmark = {
            "metadata": {"name": "b", "namespace": "ns", "uid": "0123456789", "generation": 1},
            "spec": {"rolloutsPerTask": run.plan.rollouts_per_task},
            "status": {
                "observedGeneration": 1,
                "phase": "Running",
                "total": run.plan.total,
                "artifacts": run.uri,
            },
        }
        self._watches = {"benchmarks": asyncio.Queue(), "rollouts": asyncio.Queue()}

    async def start(self, stack):
        app = web.Application()
        app.router.add_get("/apis/rollyard.dev/v1alpha1/namespaces/ns/{plural}", self._watch)
        app.router.add_get("/apis/rollyard.dev/v1alpha1/namespaces/ns/benchmarks/b", self._get)
        app.router.add_get("/api/v1/namespaces/ns/pods", self._list_pods)
        runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.01)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        kube = Kube(Configuration(host=f"http://127.0.0.1:{runner.addresses[0][1]}"), "ns")
        await stack.enter_async_context(kube)
        connection = Connection(kube, Tenant(name="ns", store={"url": "s3://unused"}), self.store)
        self.batch = Batch(connection, self.benchmark, reattached=False)
        return self

    def end(self, slot, reward, outcome="Completed", *, heard=True):
        """Without `heard`, the Rollout was pruned before any watch saw it end."""
        self.run.end(slot, reward, outcome)
        if heard:
            metadata = {
                "name": rollout_name("b", self.run.plan.uid, Slot(*slot)),
                "annotations": {SLOT_ANNOTATION: Slot(*slot).name},
            }
            self._send("rollouts", "MODIFIED", {"metadata": metadata, "status": {"phase": "Succeeded"}})

    def set_status(self, **fields):
        self.benchmark["status"] |= fields
        self._send("benchmarks", "MODIFIED", self.benchmark)

    def retry(self):
        self.benchmark["spec"]["retryRound"] = 1
        self.benchmark["metadata"]["generation"] += 1

    def delete(self):
        self.deleted = True
        self._send("benchmarks", "DELETED", self.benchmark)

    def _send(self, plural, kind, resource):
        self._watches[plural].put_nowait(json.dumps({"type": kind, "object": resource}).encode() + b"\n")

    async def _get(self, request):
        if self.refusals or self.deleted:
            return web.json_response({"message": "no"}, status=self.refusals.pop() if self.refusals else 404)
        return web.json_response(self.benchmark)

    async def _list_pods(self, request):
        key, _, value = request.query["labelSelector"].partition("=")
        chosen = [labels for labels in self.pods if key in labels and value in ("", labels[key])]
        return web.json_response(
            {"metadata": {}, "items": [{"metadata": {"labels": each}} for each in chosen]}
        )

    async def _watch(self, request):
        response = web.StreamResponse()
        await response.prepare(request)
        while True:
            await response.write(await self._watches[request.match_info["plural"]].get())
