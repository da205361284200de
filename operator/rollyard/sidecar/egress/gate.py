"""The HTTP proxy on loopback that a task's proxy variables name. It lets through what the phase allows.

The pod's NetworkPolicy is what makes it the only way out: the pod reaches the chart's egress proxy and
nothing else, and only this container has that proxy's password.
"""

import asyncio
import base64
import contextlib
import logging
import ssl
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rollyard.formats.plan import EgressProxy
from rollyard.formats.pod import EGRESS_USER, PROXY_HOST
from rollyard.sidecar.egress import hosts
from rollyard.sidecar.egress.judge import JudgeCall, JudgeWatch
from rollyard.sidecar.egress.requests import ProxyRequest, authority, read_request
from rollyard.util.concurrency import first_of
from rollyard.util.retry import retry

log = logging.getLogger(__name__)

MAX_CONNECTIONS = 256  # so that one sandbox can use up neither our descriptors nor the shared proxy's
MAX_REFUSED_HOSTS = 50
_TIMEOUT = 60  # seconds for a request's head, and for a connection
_CHUNK = 1 << 16

Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class ProxyDown(OSError):
    """The chart's egress proxy cannot be reached, or refuses our password."""


@dataclass(frozen=True)
class Route:
    """The chart's proxy, and how long to wait out its absence."""

    proxy: EgressProxy
    password: str
    seconds: float = 30

    async def dial(self) -> Stream:
        """A connection to the proxy itself."""

        async def connect() -> Stream:
            async with asyncio.timeout(min(self.seconds, 10)):
                return await asyncio.open_connection(self.proxy.host, self.proxy.port)

        try:
            return await retry(connect, when=lambda error: isinstance(error, OSError), seconds=self.seconds)
        except OSError as error:
            raise ProxyDown(f"{self.proxy.host} cannot be reached: {error or 'no answer'}") from error

    async def tunnel(self, target: str) -> Stream:
        """A connection through the proxy. Raises OSError."""
        reader, writer = await self.dial()
        with contextlib.ExitStack() as unless_it_works:
            unless_it_works.callback(writer.transport.abort)
            login = base64.b64encode(f"{EGRESS_USER}:{self.password}".encode()).decode()
            writer.write(f"CONNECT {target} HTTP/1.0\r\nProxy-Authorization: Basic {login}\r\n\r\n".encode())
            status = (await reader.readuntil(b"\r\n\r\n")).partition(b" ")[2][:3]
            if status in (b"401", b"407"):
                raise ProxyDown(f"{self.proxy.host} refuses the password in the Secret {self.proxy.secret}")
            if status != b"200":
                raise ConnectionError("the egress proxy could not connect to it")
            unless_it_works.pop_all()
        return reader, writer


class Gate:
    """Without a route it connects directly, which serves to watch a judge from a pod that has a network."""

    def __init__(self, route: Route | None, local_names: Sequence[str]) -> None:
        self.refused: list[str] = []
        self.outage: str | None = None
        self.judge: JudgeWatch | None = None
        self._route, self._local_names = route, local_names
        self._allowed: Sequence[str] = ()
        self._open: dict[asyncio.Task[None], str | None] = {}  # each connection, and where it was let through
        self._turns = asyncio.Semaphore(MAX_CONNECTIONS)
        self._server: asyncio.Server | None = None

    async def start(self, port: int) -> int:
        """Returns the port, which it chooses if that is 0."""
        self._server = await asyncio.start_server(self._accept, PROXY_HOST, port, backlog=1024)
        return int(self._server.sockets[0].getsockname()[1])

    def allow(self, entries: Sequence[str]) -> None:
        """From now on. Connections that an earlier phase opened to other hosts are cut."""
        self._allowed = entries
        for task, host in self._open.items():
            if host and not hosts.allows(entries, host):
                task.cancel()

    def close(self) -> None:
        if self._server:
            self._server.close()
        for task in self._open:
            task.cancel()

    def is_local(self, host: str) -> bool:
        return hosts.is_local(host, self._local_names)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(self._open) >= 2 * MAX_CONNECTIONS:
            writer.transport.abort()
            return
        task = asyncio.create_task(self._serve((reader, writer)))
        self._open[task] = None
        task.add_done_callback(self._open.pop)
        task.add_done_callback(lambda _: writer.close())

    async def _serve(self, client: Stream) -> None:
        with contextlib.suppress(OSError, EOFError, asyncio.LimitOverrunError):
            async with asyncio.timeout(_TIMEOUT):
                head = await client[0].readuntil(b"\r\n\r\n")
            try:
                request = read_request(head, self.judge.relays if self.judge else {})
            except ValueError as error:
                await _answer(client, "400 Bad Request", f"this is an HTTP proxy, and {error}")
                return
            async with self._turns:
                await self._forward(client, request)

    async def _forward(self, client: Stream, request: ProxyRequest) -> None:
        judge = None if self.is_local(request.host) else self.judge
        call = judge.begin(request) if judge else None
        try:
            async with asyncio.timeout(_TIMEOUT):
                server = await self._connect(request)
        except (OSError, EOFError, UnicodeError, asyncio.LimitOverrunError) as error:
            self.outage = str(error) if isinstance(error, ProxyDown) else self.outage
            problem = f"cannot be reached: {error or 'no answer'}"
            if judge and not request.head:
                judge.unreachable = request.authority
            if call:
                call.problem = problem
            status = "403 Forbidden" if isinstance(error, _NotAllowed) else "502 Bad Gateway"
            return await _answer(client, status, f"{request.host} {problem}")
        try:
            server[1].write(request.head)
            client[1].write(b"" if request.head else b"HTTP/1.1 200 Connection established\r\n\r\n")
            await _exchange(client, server, call)
        finally:
            server[1].transport.abort()

    async def _connect(self, request: ProxyRequest) -> Stream:
        if not self._route or self.is_local(request.host):
            host = PROXY_HOST if self.is_local(request.host) and ":" not in request.host else request.host
            server = await asyncio.open_connection(host, request.port)
        else:
            target = await hosts.destination(self._allowed, request.host)
            if not (target and hosts.allows(self._allowed, target)):  # the phase may have changed meanwhile
                if request.host not in self.refused and len(self.refused) < MAX_REFUSED_HOSTS:
                    self.refused.append(request.host)
                raise _NotAllowed("the task's network settings do not allow it now")
            task = asyncio.current_task()
            assert task, "a task serves each connection"
            self._open[task] = target
            server = await self._route.tunnel(authority(target, request.port))
        if request.tls:
            await server[1].start_tls(ssl.create_default_context(), server_hostname=request.host)
        return server


class _NotAllowed(OSError):
    pass


async def _exchange(client: Stream, server: Stream, call: JudgeCall | None) -> None:
    """Until the server has finished. A client that has only finished sending is still answered."""

    async def send() -> None:
        with contextlib.suppress(OSError):
            await _pipe(client[0], server[1], call.sent.update if call else None)
            await asyncio.sleep(0 if call else _TIMEOUT)  # tests that hung up on their judge got no answer

    async def receive() -> None:
        with contextlib.suppress(OSError):
            await _pipe(server[0], client[1], call.heard if call else None)

    await first_of(send(), receive())


async def _pipe(
    source: asyncio.StreamReader, sink: asyncio.StreamWriter, see: Callable[[bytes], None] | None
) -> None:
    while data := await source.read(_CHUNK):
        if see:
            see(data)
        sink.write(data)
        await sink.drain()
    if sink.can_write_eof():
        sink.write_eof()


async def _answer(client: Stream, status: str, text: str) -> None:
    """Reads on for a moment, since closing on a body that is still coming would lose the answer."""
    body = f"rollyard: {text}\n".encode(errors="replace")
    client[1].write(
        f"HTTP/1.1 {status}\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n".encode() + body
    )
    client[1].write_eof()
    async with asyncio.timeout(1):
        while await client[0].read(_CHUNK):
            pass
