"""Which processes are whose. Only the runner's own descendants are ever listed, and so ever signalled."""

import contextlib
import os
import signal
from collections import namedtuple
from collections.abc import Callable, Iterable

Process = namedtuple("Process", "pid started parent session ignored name stopped", defaults=[False])

_NOHUP = 1 << signal.SIGHUP - 1
_BACKGROUND = 1 << signal.SIGINT - 1 | 1 << signal.SIGQUIT - 1  # what a script's `&` leaves ignored


def descendants() -> list[Process]:
    """The living ones."""
    table = [process for name in os.listdir("/proc") if name.isdecimal() and (process := _read(int(name)))]
    if os.getpid() == 1:
        # A chain of parents can break while it is read. Only `kubectl exec` has a parent outside.
        visitors = families(table, lambda process: process.parent == 0 and process.pid != 1)
        return sorted(set(table) - set(visitors) - {process for process in table if process.pid == 1})
    return families(table, lambda process: process.parent == os.getpid())


def families(
    table: list[Process],
    is_root: Callable[[Process], bool],
    belongs: Callable[[Process], bool] = lambda _: True,
) -> list[Process]:
    """The roots, and their descendants through those that belong."""
    children: dict[int, list[Process]] = {}
    for process in table:
        if belongs(process) and not is_root(process):
            children.setdefault(process.parent, []).append(process)
    found = [process for process in table if is_root(process)]
    for process in found:
        found.extend(children.pop(process.pid, ()))
    return found


def foreground(table: list[Process], leader: int, known: Iterable[Process] = ()) -> list[Process]:
    """A job without the services that it started: those that left by `&`, `nohup`, `setsid` or a fork.

    `known` are members seen earlier, which remain so when their parent dies.
    """
    seen = {identity(process) for process in known}

    def attached(process: Process) -> bool:
        detached = process.ignored & _NOHUP or process.ignored & _BACKGROUND == _BACKGROUND
        return process.session == leader and not detached

    return families(table, lambda process: process.pid == leader or identity(process) in seen, attached)


def is_idling(process: Process) -> bool:
    """Whether it is the `sleep infinity` that ENTRYPOINT is given to run once it has done its work."""
    try:
        with open(f"/proc/{process.pid}/cmdline", "rb") as file:
            return file.read(100) == b"sleep\0infinity\0"
    except OSError:
        return False


def identity(process: Process) -> tuple[int, int]:
    """A number alone can be given out again."""
    return process.pid, process.started


def send(processes: Iterable[Process], number: int) -> None:
    for process in processes:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(process.pid, number)


def kill_all() -> None:
    if os.getpid() == 1:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(-1, signal.SIGKILL)  # in one step, which no chain of forks can outrun
    else:
        send(descendants(), signal.SIGKILL)


def _read(pid: int) -> Process | None:
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            head, _, tail = file.read().rpartition(b") ")
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return None
    fields = tail.split()
    if not fields or (fields[0] in b"ZX" and int(fields[17]) <= 1):  # other threads can outlive the first
        return None
    name = head.partition(b"(")[2].decode(errors="replace")
    return Process(
        pid, int(fields[19]), int(fields[1]), int(fields[3]), int(fields[30]), name, fields[0] == b"T"
    )
