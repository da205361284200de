"""What every reconciler works with."""

import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

from rollyard.api.settings import Settings, Tenant
from rollyard.controller.runtime.cache import Cache, owner_of
from rollyard.controller.runtime.events import Events
from rollyard.controller.runtime.metrics import Metrics
from rollyard.controller.runtime.queue import WorkQueue
from rollyard.kube.client import AGENT_SPECS, BENCHMARKS, ROLLOUTS, Kind, Kube, Object
from rollyard.storage.store import Store


class Key(NamedTuple):
    """An object to reconcile."""

    kind: str
    namespace: str
    name: str


_RECONCILED = {ROLLOUTS: "Rollout", BENCHMARKS: "Benchmark"}


class Context:
    """The API server, the stores, the cache, the queue and the clock.

    `now` gives seconds since the epoch, for whatever is compared with a timestamp or written as one. Pauses
    and intervals use the event loop's time. Tests replace both, and so run on virtual time.
    """

    def __init__(
        self,
        kube: Kube,
        settings: Settings,
        store_options: Mapping[str, str],
        now: Callable[[], float] = time.time,
    ) -> None:
        self.now = now
        self.kube = kube
        self.settings = settings
        self.tenants: dict[str, Tenant] = {tenant.name: tenant for tenant in settings.namespaces}
        self.stores = {
            # The operator's objects are small, and a store that hangs must not hold its workers for long.
            name: Store({"timeout": "30s", **tenant.store.options, **store_options})
            for name, tenant in self.tenants.items()
        }
        self._checked_stores: set[str] = set()
        self.queue: WorkQueue[Key] = WorkQueue()
        self.cache = Cache(self._changed)
        self.events = Events(kube, now)
        self.metrics = Metrics(self.tenants)
        self.address: tuple[str, int] | None = None  # where pods can reach us; None outside the cluster
        self.unwatched: dict[tuple[Kind, str], float] = {}  # since when a change awaits its watch's word
        self.uninstalling = False  # everything that has not ended is then treated as cancelled

    async def check_store(self, namespace: str) -> None:
        """Raises StoreError unless the store honours conditional writes, on which every commit rests."""
        if namespace not in self._checked_stores:
            await self.stores[namespace].check_conditional_writes(self.tenants[namespace].store.url)
            self._checked_stores.add(namespace)

    async def create(self, kind: Kind, namespace: str, body: Object) -> Object:
        """Creates an object, and shows it in the cache at once."""
        created = await self.kube.create(kind, namespace, body)
        self.cache.put(kind, created)
        return created

    async def refresh(self, kind: Kind, namespace: str, name: str) -> Object | None:
        """Asks the API server for an object, for a step that must not rest on a stale cache."""
        if item := await self.kube.get(kind, namespace, name):
            self.cache.put(kind, item)
        return item

    async def delete(self, kind: Kind, item: Object, *, grace: int | None = None) -> None:
        """Deletes this very object, never a later one of its name, and shows that in the cache at once."""
        metadata = item["metadata"]
        options = {"preconditions": {"uid": metadata["uid"]}, "gracePeriodSeconds": grace}
        left = await self.kube.delete(kind, metadata["namespace"], metadata["name"], options)
        remains = (left or {}).get("metadata", {})
        if left and (remains.get("finalizers") or remains.get("deletionGracePeriodSeconds")):
            self.cache.put(kind, left)
        else:
            self.cache.remove(kind, item)

    def _changed(self, kind: Kind, item: Object) -> None:
        namespace = item["metadata"]["namespace"]
        self.unwatched.setdefault((kind, namespace), self.now())
        if kind in _RECONCILED:
            self.queue.add(Key(_RECONCILED[kind], namespace, item["metadata"]["name"]))
        if (owner := owner_of(item)) and owner[0] in _RECONCILED.values():
            self.queue.add(Key(owner[0], namespace, owner[1]))
        if kind == AGENT_SPECS:
            for waiting, label in _RECONCILED.items():
                for other in self.cache.all(waiting, namespace):
                    if other["status"].get("phase") in ("Pending", "Suspended"):
                        self.queue.add(Key(label, namespace, other["metadata"]["name"]))
