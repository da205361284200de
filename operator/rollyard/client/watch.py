"""Hears of changes early. Nothing depends on a watch being complete: a plain read backs each one up."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable, Mapping

import aiohttp
import msgspec

from rollyard.api.rollout import TERMINAL_PHASES
from rollyard.client.connection import Connection
from rollyard.client.patience import Patience
from rollyard.client.targets import KINDS, KindName
from rollyard.kube.client import Kind, Object
from rollyard.util.errors import RollyardError

_WATCH_SECONDS = 240
_RECONNECT_SECONDS = 2
_READ_SECONDS = 20


class Deleted(RollyardError):
    """The resource was deleted while it was being waited for."""


class Watch:
    """Calls `changed(object, deleted)`, beginning after each reconnection with every object that exists."""

    def __init__(
        self,
        connection: Connection,
        kind: Kind,
        selector: Mapping[str, str],
        changed: Callable[[Object, bool], None],
    ) -> None:
        self._session, self._path = connection.kube.session, kind.path(connection.namespace).lstrip("/")
        self._params = {**selector, "watch": "true", "timeoutSeconds": str(_WATCH_SECONDS)}
        self._changed = changed
        self.connected = False

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        task = asyncio.create_task(self._run())
        try:
            yield
        finally:
            task.cancel()

    async def _run(self) -> None:
        while not self._session.closed:
            with contextlib.suppress(aiohttp.ClientError, TimeoutError, msgspec.DecodeError):
                await self._listen()
            self.connected = False
            await asyncio.sleep(_RECONNECT_SECONDS)

    async def _listen(self) -> None:
        timeout = aiohttp.ClientTimeout(sock_connect=10, sock_read=_WATCH_SECONDS + 15)
        async with self._session.get(self._path, params=self._params, timeout=timeout) as response:
            response.raise_for_status()
            self.connected = True
            rest = b""
            async for chunk in response.content.iter_any():  # an event can exceed aiohttp's line limit
                *lines, rest = (rest + chunk).split(b"\n")
                for event in map(msgspec.json.decode, lines):
                    if event["type"] in ("ADDED", "MODIFIED", "DELETED"):
                        self._changed(event["object"], event["type"] == "DELETED")


class Tracker:
    """Keeps `resource` current for as long as `watch` is running."""

    def __init__(self, connection: Connection, kind: KindName, resource: Object, patience: Patience) -> None:
        self._connection, self._kind, self._patience = connection, kind, patience
        self._name, self._uid = resource["metadata"]["name"], resource["metadata"]["uid"]
        self._read_due = 0.0
        self.resource = resource
        self.wake = asyncio.Event()
        self.watch = Watch(
            connection, KINDS[kind], {"fieldSelector": f"metadata.name={self._name}"}, self._heard
        )

    async def refresh(self, seconds: float = _RECONNECT_SECONDS) -> Object:
        """Waits up to `seconds` for news. The first call reads at once."""
        if time.monotonic() < self._read_due:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self.wake.wait(), min(seconds, _RECONNECT_SECONDS))
            if not self.watch.connected and not self.wake.is_set():
                self._read_due = 0
        self.wake.clear()
        if time.monotonic() >= self._read_due:
            kube, namespace = self._connection.kube, self._connection.namespace
            resource = await self._patience(lambda: kube.get(KINDS[self._kind], namespace, self._name))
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
    connection: Connection,
    kind: KindName,
    resource: Object,
    holds: Callable[[Object], object],
    patience: Patience,
) -> Object:
    tracker = Tracker(connection, kind, resource, patience)
    async with tracker.watch.running():
        while not holds(await tracker.refresh()):
            pass
    return tracker.resource
