"""A loopback port that leads to a Service, as `kubectl port-forward` gives, but outliving the pod.

Each local connection gets a websocket of its own to whichever pod is ready at that moment, so the store's
restart costs only the connections that were open.
"""

import asyncio
import contextlib
from typing import Self

import aiohttp

from rollyard.api.settings import StoreService
from rollyard.kube.client import PODS, SERVICES, Kube, KubeError, Object
from rollyard.util.errors import RollyardError

_PROTOCOL = "v4.channel.k8s.io"
_DATA = b"\0"  # a frame's first byte is its channel; the other one carries errors
_CHUNK = 1 << 16


class PortForward:
    """Use it with `async with`. `url` is then the port's address."""

    def __init__(self, kube: Kube, service: StoreService) -> None:
        self._kube, self._service = kube, service
        self._backend: tuple[str, int] | None = None
        self._finding = asyncio.Lock()
        self._relays: set[asyncio.Task[None]] = set()
        self.fault: RollyardError | None = None  # why the latest connection failed, if it did

    async def __aenter__(self) -> Self:
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_: object) -> None:
        self._server.close()
        for relay in self._relays:
            relay.cancel()
        await asyncio.gather(*self._relays, return_exceptions=True)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        relay = asyncio.create_task(self._relay(reader, writer))
        self._relays.add(relay)
        relay.add_done_callback(self._relays.discard)
        relay.add_done_callback(lambda _: writer.close())

    async def _relay(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            socket = await self._dial()
            sending = asyncio.create_task(_send(reader, socket))
            try:
                await self._receive(socket, writer)
            finally:
                sending.cancel()
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(socket.close(), 0.2)
        except RollyardError as error:
            self._backend, self.fault = None, error
        except (aiohttp.ClientError, OSError):
            self._backend = None

    async def _dial(self) -> aiohttp.ClientWebSocketResponse:
        async with self._finding:
            pod, port = self._backend = self._backend or await self._find_backend()
        path = PODS.path(self._service.namespace, pod).lstrip("/") + "/portforward"
        try:
            return await self._kube.session.ws_connect(
                path, params={"ports": port}, protocols=[_PROTOCOL], max_msg_size=0
            )
        except aiohttp.WSServerHandshakeError as error:
            advice = ": ask for get and create on pods/portforward there" if error.status == 403 else ""
            where = f"pod {pod} in namespace {self._service.namespace}"
            raise KubeError(
                error.status, f"a port-forward to {where} was answered {error.status}{advice}"
            ) from error

    async def _find_backend(self) -> tuple[str, int]:
        namespace, name = self._service.namespace, self._service.name
        if service := await self._kube.get(SERVICES, namespace, name):
            labels = ",".join(f"{key}={value}" for key, value in service["spec"]["selector"].items())
            pods = [pod async for pod in self._kube.list(PODS, namespace, labels)]
            if backend := choose_backend(service, self._service.port, pods):
                return backend
        raise RollyardError(f"the bundled store, Service {name} in namespace {namespace}, has no ready pod")

    async def _receive(self, socket: aiohttp.ClientWebSocketResponse, writer: asyncio.StreamWriter) -> None:
        greeted: set[bytes] = set()  # each channel opens with the port's number
        async for frame in socket:
            if frame.type != aiohttp.WSMsgType.BINARY:
                return
            channel, data = frame.data[:1], frame.data[1:]
            if channel not in greeted:
                greeted.add(channel)
                data = data[2:]
            if data and channel != _DATA:
                raise RollyardError(f"the port-forward broke: {data.decode(errors='replace')[:300]}")
            if data:
                self.fault = None
                writer.write(data)
                await writer.drain()


async def _send(reader: asyncio.StreamReader, socket: aiohttp.ClientWebSocketResponse) -> None:
    with contextlib.suppress(aiohttp.ClientError, OSError):
        while data := await reader.read(_CHUNK):
            await socket.send_bytes(_DATA + data)
    await socket.close()


def choose_backend(service: Object, port: int, pods: list[Object]) -> tuple[str, int] | None:
    """A ready pod's name, and the port of it to which the Service's `port` leads."""
    targets = {entry["port"]: entry.get("targetPort", entry["port"]) for entry in service["spec"]["ports"]}
    target = targets.get(port, port)
    for pod in pods:
        conditions = {entry["type"]: entry["status"] for entry in pod["status"].get("conditions", [])}
        if conditions.get("Ready") != "True" or "deletionTimestamp" in pod["metadata"]:
            continue
        ports = [entry for container in pod["spec"]["containers"] for entry in container.get("ports", [])]
        named = {entry.get("name"): entry["containerPort"] for entry in ports}
        if number := named.get(target) if isinstance(target, str) else target:
            return pod["metadata"]["name"], number
    return None
