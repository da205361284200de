"""Keeps one Rollout or Benchmark current: a watch brings news early, and a plain read backs it up."""

import asyncio
import contextlib
import time
from collections.abc import Callable

from rollyard.api.rollout import TERMINAL_PHASES
from rollyard.client.connection import Connection
from rollyard.client.targets import KINDS, KindName
from rollyard.kube.client import Object
from rollyard.kube.watch import RECONNECT_SECONDS, Watch
from rollyard.util.errors import RollyardError

_READ_SECONDS = 20


class Deleted(RollyardError):
    """The resource was deleted while it was being waited for."""


class Tracker:
    """Keeps `resource` current for as long as `watch` is running."""

    def __init__(self, connection: Connection, kind: KindName, resource: Object) -> None:
        self._connection, self._kind = connection, kind
        self._name, self._uid = resource["metadata"]["name"], resource["metadata"]["uid"]
        self._read_due = 0.0
        self.resource = resource
        self.wake = asyncio.Event()
        path, selector = KINDS[kind].path(connection.namespace), f"metadata.name={self._name}"
        self.watch = Watch(connection.kube, path, {"fieldSelector": selector}, self._heard)

    async def refresh(self, seconds: float = RECONNECT_SECONDS) -> Object:
        """Waits up to `seconds` for news. The first call reads at once."""
        if time.monotonic() < self._read_due:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self.wake.wait(), min(seconds, RECONNECT_SECONDS))
            if not self.watch.connected and not self.wake.is_set():
                self._read_due = 0
        self.wake.clear()
        if time.monotonic() >= self._read_due:
            kube, namespace = self._connection.kube, self._connection.namespace
            resource = await self._connection.retried(
                lambda: kube.get(KINDS[self._kind], namespace, self._name)
            )
            if resource is None or resource["metadata"]["uid"] != self._uid:
                raise Deleted(f"{self._kind}/{self._name} was deleted; what had ended is still in the store")
            self._read_due = time.monotonic() + _READ_SECONDS
            self.resource = resource
        return self.resource

    def _heard(self, resource: Object, deleted: bool) -> None:
        if deleted or resource["metadata"]["uid"] != self._uid:
            self._read_due = 0
        elif resource["metadata"]["generation"] >= self.resource["metadata"]["generation"]:
            self.resource = resource
        self.wake.set()


def has_ended(resource: Object) -> bool:
    """A phase from before the latest change of the spec, such as a retry, does not count."""
    status = resource.get("status") or {}
    return status.get("phase") in TERMINAL_PHASES and (
        status.get("observedGeneration") == resource["metadata"]["generation"]
    )


async def until(
    connection: Connection, kind: KindName, resource: Object, holds: Callable[[Object], object]
) -> Object:
    """Waits until something holds of a resource, and returns the resource as it is then."""
    tracker = Tracker(connection, kind, resource)
    async with tracker.watch.running():
        while not holds(await tracker.refresh()):
            pass
    return tracker.resource
