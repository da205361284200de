"""The sidecar's end of a runner's socket. Every wait and every buffer has a limit."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from pathlib import Path

from rollyard.runner import protocol
from rollyard.runner.protocol import Fields, Frame
from rollyard.sidecar.errors import RunnerError, RunnerExited, RunnerRefused, RunnerUnresponsive
from rollyard.util.durations import format_duration

REQUEST_TIMEOUT = 60.0  # seconds, for a request that takes a healthy runner no time
TRANSFER_TIMEOUT = 5 * REQUEST_TIMEOUT

_DRAFT = ".new"
_MAX_OUTPUT = protocol.OUTPUT_HEAD + protocol.OUTPUT_TAIL + 1024

Sink = Callable[[Frame], Awaitable[None]]


def listen(path: Path) -> socket.socket:
    """The socket appears only once it is ready, so a runner that is refused knows that we have gone."""
    listener, draft = socket.socket(socket.AF_UNIX), path.with_name(f"{path.name}{_DRAFT}")
    listener.bind(str(draft))
    draft.chmod(0o666)  # the image chooses the runner's user
    listener.listen(1)
    listener.setblocking(False)
    draft.rename(path)
    return listener


async def accept(listener: socket.socket, name: str) -> "RunnerClient":
    """Takes one connection and removes the socket, before anything but the runner exists to connect."""
    with listener:
        connection, _ = await asyncio.get_running_loop().sock_accept(listener)
        Path(listener.getsockname().removesuffix(_DRAFT)).unlink()
    return RunnerClient(name, *await asyncio.open_unix_connection(sock=connection))


class Job:
    """A program in a runner's container."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.output = bytearray()
        self.exit_code: int | None = None
        self.over = asyncio.Event()  # also when the runner is lost

    def last_words(self, limit: int) -> str:
        return self.output[-limit:].decode(errors="replace").strip()


class RunnerClient:
    """Sends one request at a time to a runner, and keeps up with its jobs."""

    def __init__(self, name: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.name = name
        self._reader, self._writer = reader, writer
        self._jobs: list[Job] = []
        self._answers: asyncio.Queue[Frame | None] = asyncio.Queue(8)
        self._lost: RunnerError | None = None
        self.memory_percent = 0  # of the container's limit, as last heard
        self._listening = asyncio.create_task(self._listen())

    def new_job(self) -> Job:
        self._jobs.append(Job(len(self._jobs)))
        return self._jobs[-1]

    def check(self) -> None:
        if self._lost:
            raise self._lost

    def close(self) -> None:
        """The runner then exits, and its container's processes end with it."""
        self._listening.cancel()
        self._writer.transport.abort()

    async def ask(self, verb: str, *, allow: float = 0, **arguments: object) -> Fields:
        """`allow` is how long the request should take by its nature."""
        async with self._within(REQUEST_TIMEOUT + allow):
            await self._request(verb, arguments)
            return await self._reply(None)

    async def fetch(self, verb: str, sink: Sink, **arguments: object) -> Fields:
        async with self._within(TRANSFER_TIMEOUT):
            await self._request(verb, arguments)
            return await self._reply(sink)

    async def send(self, verb: str, frames: Iterable[Frame], **arguments: object) -> None:
        async with self.sending(verb, **arguments) as send:
            for frame in frames:
                await send(frame)

    @contextlib.asynccontextmanager
    async def sending(self, verb: str, **arguments: object) -> AsyncIterator[Sink]:
        async with self._within(TRANSFER_TIMEOUT):
            await self._request(verb, arguments)
            yield self._send
            await self._send((protocol.END, b""))
            await self._reply(None)

    @contextlib.asynccontextmanager
    async def _within(self, seconds: float) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(seconds):
                yield
        except TimeoutError:
            raise RunnerUnresponsive(
                f"the {self.name}'s runner did not answer in {format_duration(seconds)}"
            ) from None

    async def _request(self, verb: str, arguments: Fields) -> None:
        await self._send((protocol.REQUEST, protocol.encode({"verb": verb, **arguments})))

    async def _send(self, frame: Frame) -> None:
        self.check()
        self._writer.write(protocol.frame(*frame))
        try:
            await self._writer.drain()
        except ConnectionError:
            raise self._gone() from None

    async def _reply(self, sink: Sink | None) -> Fields:
        while frame := await self._answers.get():
            if frame[0] == protocol.REPLY:
                reply = protocol.decode(frame[1])
                if "error" in reply:
                    raise RunnerRefused(reply["error"])
                return reply
            if sink:
                await sink(frame)
        raise self._lost or self._gone()

    async def _listen(self) -> None:
        try:
            while True:
                kind, size = protocol.HEADER.unpack(await self._reader.readexactly(protocol.HEADER.size))
                if size > protocol.MAX_PAYLOAD:
                    raise ValueError(f"a frame of {size} bytes")
                await self._dispatch(kind, await self._reader.readexactly(size))
        except (EOFError, ConnectionError):
            self._lost = self._gone()
        except (ValueError, LookupError, TypeError) as error:
            self._lost = RunnerUnresponsive(f"the {self.name}'s runner broke the protocol ({error})")
        for job in self._jobs:
            job.over.set()
        await self._answers.put(None)

    async def _dispatch(self, kind: int, payload: bytes) -> None:
        if kind == protocol.OUTPUT:
            output = self._jobs[int.from_bytes(payload[:4])].output
            output += payload[4 : 4 + _MAX_OUTPUT - len(output)]
        elif kind == protocol.EXIT:
            ending = protocol.decode(payload)
            job = self._jobs[ending["job"]]
            job.exit_code = int(ending["code"])
            job.over.set()
        elif kind == protocol.MEMORY:
            self.memory_percent = int(protocol.decode(payload)["percent"])
        else:
            await self._answers.put((kind, payload))

    def _gone(self) -> RunnerExited:
        return RunnerExited(f"the {self.name}'s runner ended unexpectedly")
