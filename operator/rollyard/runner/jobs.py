"""The programs that the runner started: their output, their ends, and stopping them."""

import contextlib
import os
import select
import signal
import time
from collections.abc import Callable

from rollyard.runner import ping, processes, protocol, servers
from rollyard.runner.channel import Channel
from rollyard.runner.processes import Process
from rollyard.runner.usage import Memory

_PIPE_READS = 17  # enough to empty the largest pipe, and few enough that a flood cannot hold the loop
_KILL_SECONDS = 10


class Output:
    """Passes the head on as it comes, so that it survives the sandbox. The tail waits for the job's end."""

    def __init__(self, job: int, channel: Channel) -> None:
        self._label, self._channel = job.to_bytes(4), channel
        self._room, self._tail, self._dropped = protocol.OUTPUT_HEAD, bytearray(), 0

    def add(self, data: bytes) -> None:
        head = data[: self._room]
        self._room -= len(head)
        if head:
            self._channel.send(protocol.OUTPUT, self._label + head)
        self._tail += data[len(head) :]
        if (excess := len(self._tail) - protocol.OUTPUT_TAIL) > 0:
            del self._tail[:excess]
            self._dropped += excess

    def flush(self) -> None:
        mark = f"\n[rollyard: truncated, {self._dropped} bytes left out]\n" if self._dropped else ""
        if self._tail:
            self._channel.send(protocol.OUTPUT, self._label + mark.encode() + self._tail)
        self._tail, self._dropped = bytearray(), 0


class Jobs:
    """A pipe is read until its last writer closes it, so a service that outlives its job never blocks."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self.memory = Memory()
        self._outputs: dict[int, Output] = {}
        self._running: dict[int, tuple[int, int, Output]] = {}  # by pid: the job, its pipe and its output
        self.leaders: dict[int, int] = {}  # each job's pid, which is also its session
        self._alarm, ring = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._poll = select.poll()
        self._poll.register(self._alarm, select.POLLIN)
        # The one handler. All that it can be made to do is look for children that have ended.
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(ring, warn_on_full_buffer=False)
        ping.unmark()
        ping.watch()

    def start(self, job: int, launch: Callable[[int], int], uid: int | None) -> None:
        """`launch` takes the descriptor to write to, and returns the pid of a process of that user's."""
        pipe, out = _open_pipe(uid)
        os.set_blocking(pipe, False)
        self._outputs[pipe] = Output(job, self._channel)
        self._poll.register(pipe, select.POLLIN)
        try:
            self.leaders[job] = launch(out)
        finally:
            os.close(out)
        self._running[self.leaders[job]] = job, pipe, self._outputs[pipe]

    def serve_until_request(self) -> None:
        self._poll.register(self._channel, select.POLLIN)
        while not self._serve(self.memory.pause()):
            if (percent := self.memory.sample()) is not None:
                self._channel.send(protocol.MEMORY, protocol.encode({"percent": percent}))
        self._poll.unregister(self._channel)

    def stop(self, job: int, grace: float, spare_servers: bool) -> None:
        """SIGTERM, then SIGKILL, for a job but not for what it detached."""
        members: list[Process] = []
        spared: set[tuple[int, int]] = set()

        def remaining() -> list[Process]:
            table = [each for each in processes.descendants() if processes.identity(each) not in spared]
            members[:] = processes.foreground(table, self.leaders[job], members)
            return members

        if self.leaders[job] in self._running:
            if spare_servers:
                spared.update(map(processes.identity, servers.find_servers(remaining(), self.leaders[job])))
            processes.send(remaining(), signal.SIGTERM)
            self._wait(remaining, grace, lambda: None)
            self._wait(remaining, _KILL_SECONDS, lambda: processes.send(members, signal.SIGKILL))

    def kill(self, find: Callable[[], list[Process]]) -> None:
        self._wait(find, _KILL_SECONDS, lambda: processes.send(find(), signal.SIGKILL))

    def kill_all(self) -> None:
        processes.kill_all()
        self._wait(processes.descendants, _KILL_SECONDS, processes.kill_all)

    def _wait(self, remaining: Callable[[], list[Process]], seconds: float, urge: Callable[[], None]) -> None:
        deadline, pause = time.monotonic() + seconds, 0.005
        while remaining() and time.monotonic() < deadline:
            urge()
            until = time.monotonic() + pause
            while (left := until - time.monotonic()) > 0:
                self._serve(left)
            pause = min(pause * 2, 0.1)
        self._reap()

    def _serve(self, seconds: float | None) -> bool:
        """Whether a request is waiting."""
        ready = [descriptor for descriptor, _ in self._poll.poll(seconds and seconds * 1000)]
        for pipe in ready:
            if pipe in self._outputs:
                self._read(pipe)
        if self._alarm in ready:
            os.read(self._alarm, 1 << 16)
            ping.unmark()
            self._reap()
        return self._channel.fileno() in ready

    def _read(self, pipe: int) -> bool:
        try:
            data = os.read(pipe, 1 << 16)
        except BlockingIOError:
            return False
        if data:
            self._outputs[pipe].add(data)
        else:
            del self._outputs[pipe]
            self._poll.unregister(pipe)
            os.close(pipe)
        return bool(data)

    def _reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] in self._running:
                    self._announce(*self._running.pop(ended[0]), os.waitstatus_to_exitcode(ended[1]))

    def _announce(self, job: int, pipe: int, output: Output, code: int) -> None:
        for _ in range(_PIPE_READS):
            if self._outputs.get(pipe) is not output or not self._read(pipe):
                break
        output.flush()
        ending = {"job": job, "code": code if code >= 0 else 128 - code}
        self._channel.send(protocol.EXIT, protocol.encode(ending))


def _open_pipe(uid: int | None) -> tuple[int, int]:
    """A pipe that a job can open again as /dev/stdout. gVisor cannot change its mode, so the job owns it."""
    own = os.geteuid()
    os.seteuid(own if uid is None else uid)
    try:
        pipe, out = os.pipe()
    finally:
        os.seteuid(own)
    with contextlib.suppress(OSError):
        os.fchmod(out, 0o666)  # for the users that the job switches to
    return pipe, out
