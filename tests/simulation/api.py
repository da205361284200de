"""A stand-in API server: versions, preconditions, finalizers, graceful deletion, garbage and watches."""

import asyncio
import itertools
from collections import defaultdict, deque

import msgspec

from rollyard.kube.client import BENCHMARKS, EVENTS, LEASES, PODS, ROLLOUTS, Kube, KubeError
from rollyard.util.timestamps import seconds, timestamp
from tests.simulation.clock import now

NAMESPACE = "ns"
GRACE = 30

_KINDS = {kind.plural: kind for kind in (BENCHMARKS, EVENTS, LEASES, PODS, ROLLOUTS)}


class ApiServer:
    """An object is never changed in place, so that watches and caches can share it."""

    def __init__(self, network):
        self._network = network
        self.objects = defaultdict(dict)  # by kind, then name
        self.listeners = []  # each takes a kind, an event's type and the object
        self.read_log = None  # takes a pod
        self._versions = itertools.count(1)
        self._uids, self._dependents = set(), defaultdict(dict)

    def create(self, kind, body):
        if body["metadata"]["name"] in self.objects[kind]:
            raise KubeError(409, "it exists")
        uid = f"{self._network.dice.getrandbits(64):016x}"
        born = {"namespace": NAMESPACE, "uid": uid, "generation": 1, "creationTimestamp": timestamp(now())}
        status = {"phase": "Pending"} if kind == PODS else {"observedGeneration": -1}
        self._uids.add(uid)
        return self.save(kind, body | {"metadata": body["metadata"] | born, "status": status}, "ADDED")

    def get(self, kind, name):
        if name not in self.objects[kind]:
            raise KubeError(404, "it is gone")
        return self.objects[kind][name]

    def save(self, kind, item, event="MODIFIED"):
        metadata = item["metadata"] | {"resourceVersion": str(next(self._versions))}
        item, name = item | {"metadata": metadata}, metadata["name"]
        if metadata.get("deletionGracePeriodSeconds") == 0 and not metadata.get("finalizers"):
            event = "DELETED"
            del self.objects[kind][name]
            self._uids.remove(metadata["uid"])
            for dependent in self._dependents.pop(metadata["uid"], ()):
                self._collect_soon(*dependent)
        else:
            self.objects[kind][name] = item
            for owner in metadata.get("ownerReferences", ()):
                self._dependents[owner["uid"]][kind, name] = None
                if owner["uid"] not in self._uids:
                    self._collect_soon(kind, name)
        for listener in list(self.listeners):
            listener(kind, event, item)
        return item

    def patch(self, kind, name, change):
        """A merge patch, one level deep."""
        item = self._at(kind, name, change.get("metadata", {}).get("resourceVersion"))
        merged = item | {part: item[part] | fields for part, fields in change.items()}
        if merged["spec"] != item["spec"]:
            merged["metadata"] = merged["metadata"] | {"generation": item["metadata"]["generation"] + 1}
        return item if merged == item else self.save(kind, merged)

    def delete(self, kind, name, grace=None, uid=None):
        item = self.get(kind, name)
        metadata = item["metadata"]
        if uid not in (None, metadata["uid"]):
            raise KubeError(409, "it is another object of that name")
        runs = (
            kind == PODS and "nodeName" in item["spec"] and item["status"]["phase"] in ("Pending", "Running")
        )
        grace = GRACE if runs and grace is None else 0
        earlier = metadata.get("deletionGracePeriodSeconds")
        if earlier is not None and earlier <= grace:
            return item
        asked_at = now() if earlier is None else seconds(metadata["deletionTimestamp"]) - earlier
        going = {"deletionTimestamp": timestamp(asked_at + grace), "deletionGracePeriodSeconds": grace}
        return self.save(kind, item | {"metadata": metadata | going})

    def handle(self, method, path, body):
        plural, name, part = [*path.partition(f"/namespaces/{NAMESPACE}/")[2].split("/"), "", ""][:3]
        kind = _KINDS.get(plural)
        match method, part:
            case "GET", "" if not name:
                items = list(self.objects[kind].values())
                return {"metadata": {"resourceVersion": str(next(self._versions))}, "items": items}
            case "GET", "log":
                return self.read_log(self.get(kind, name))
            case "GET", _:
                return self.get(kind, name)
            case "POST", _:
                return body if kind == EVENTS else self.create(kind, body)
            case "DELETE", _:
                return self.delete(kind, name, body["gracePeriodSeconds"], body["preconditions"]["uid"])
            case "PATCH", "status":
                values = {step["path"]: step["value"] for step in body}
                item = self._at(kind, name, values.get("/metadata/resourceVersion"))
                return self.save(kind, item | {"status": values["/status"]})
            case "PATCH", _ if "$deleteFromPrimitiveList/finalizers" in body.get("metadata", ()):
                return self.patch(kind, name, {"metadata": {"finalizers": []}})
            case _:
                return self.patch(kind, name, body)

    async def watch(self, namespaces, selectors, deliver):
        """In place of kopf's watches. Events come late and twice, and the watch ends or falls silent."""
        network, dice, events, past = self._network, self._network.dice, asyncio.Queue(), deque(maxlen=200)

        def listen(kind, event, item):
            if kind in selectors:
                events.put_nowait((kind, {"type": event, "object": item}))

        for kind in selectors:
            for item in self.objects[kind].values():
                listen(kind, None, item)
        self.listeners.append(listen)
        try:
            while True:
                past.append(await events.get())
                fault = dice.random() < network.fault_rate and dice.choices(
                    ("late event", "stale event", "error", "silence"), (20, 20, 1, 1)
                )
                if fault:
                    network.faults[f"watch: {fault[0]}"] += 1
                if fault == ["error"] or "api" in network.down:
                    raise KubeError(500, "the watch broke")
                if fault == ["silence"]:
                    await asyncio.Event().wait()
                if fault == ["late event"]:
                    await asyncio.sleep(dice.uniform(0, 10))
                deliver(*past[-1])
                if fault == ["stale event"]:
                    deliver(*dice.choice(past))
        finally:
            self.listeners.remove(listen)

    def _at(self, kind, name, version):
        item = self.get(kind, name)
        if version not in (None, item["metadata"]["resourceVersion"]):
            raise KubeError(409, "it has changed")
        return item

    def _collect_soon(self, kind, name):
        def collect():
            item = self.objects[kind].get(name)
            if item and not any(each["uid"] in self._uids for each in item["metadata"]["ownerReferences"]):
                self.delete(kind, name)

        asyncio.get_running_loop().call_later(self._network.dice.uniform(0, 3), collect)


class SimulatedKube(Kube):
    """The real client's calls, over one process's link in place of HTTP."""

    def __init__(self, server, link):
        self._server, self._link = server, link

    async def request(self, method, path, body=None, **_):
        sent = msgspec.json.decode(msgspec.json.encode(body))
        error = KubeError(self._link.network.dice.choice((0, 0, 500, 503)), "the API server did not answer")
        return await self._link.call("api", lambda: self._server.handle(method, path, sent), error)

    send = request
