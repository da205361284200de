"""The runner's end of the socket."""

import errno
import socket
import time
from collections.abc import Callable, Iterator

from rollyard.runner import protocol


class Closed(Exception):
    """The sidecar has gone, so there is nothing left to do."""


class Channel:
    def __init__(self, path: str, seconds: float) -> None:
        """Waits for the sidecar, whose container starts first but may not be listening yet."""
        deadline, pause = time.monotonic() + seconds, 0.01
        self._socket = socket.socket(socket.AF_UNIX)
        while problem := self._socket.connect_ex(path):
            if problem == errno.ECONNREFUSED:
                raise ConnectionRefusedError("the sidecar ended before this container started")
            if time.monotonic() > deadline:
                raise TimeoutError(f"no sidecar answered at {path} in {seconds:g}s")
            time.sleep(pause)
            pause = min(pause * 1.5, 0.2)

    def fileno(self) -> int:
        return self._socket.fileno()

    def send(self, kind: int, payload: bytes) -> None:
        try:
            self._socket.sendall(protocol.frame(kind, payload))
        except ConnectionError as error:
            raise Closed from error

    def receive(self) -> protocol.Frame:
        kind, size = protocol.HEADER.unpack(self._read(protocol.HEADER.size))
        return kind, self._read(size)

    def pass_incoming(self, write: Callable[[Iterator[protocol.Frame]], None]) -> None:
        """Hands `write` the frames up to the next END."""
        frames = self._incoming()
        try:
            write(frames)
        except (OSError, protocol.Refusal, RecursionError):
            for _ in frames:  # the sidecar listens only once it has sent them all
                pass
            raise

    def _incoming(self) -> Iterator[protocol.Frame]:
        while (frame := self.receive())[0] != protocol.END:
            yield frame

    def _read(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            try:
                chunk = self._socket.recv(size - len(data))
            except ConnectionError as error:
                raise Closed from error
            if not chunk:
                raise Closed
            data += chunk
        return data
