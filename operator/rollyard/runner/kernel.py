"""What the runner asks of Linux about itself and its container."""

import ctypes
import os
import resource
import signal

_SET_DUMPABLE, _SET_NAME, _SET_CHILD_SUBREAPER = 4, 15, 36
_NAME = b"init"
_ARGUMENTS = slice(45, 47)  # where they start and end in memory, among the fields of stat after the name


def image_environment() -> dict[str, str]:
    """Not `os.environ`, to which Python adds a locale. The kubelet's own variables are left out too."""
    with open("/proc/self/environ", "rb") as file:
        pairs = [os.fsdecode(item).partition("=") for item in file.read().split(b"\0")]
    injected = ("KUBERNETES_SERVICE_", "KUBERNETES_PORT")
    return {name: value for name, _, value in pairs if name and not name.startswith(injected)}


def harden() -> None:
    """Puts the runner out of reach of root in its own container.

    The first process of a container gets only the signals that it handles, and nobody without
    CAP_SYS_PTRACE can open the memory or the descriptors of a process that is not dumpable.
    """
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    prctl = ctypes.CDLL(None, use_errno=True).prctl
    # As a subreaper it keeps its orphans even where it is not the first process.
    for option, value in ((_SET_DUMPABLE, 0), (_SET_CHILD_SUBREAPER, 1)):
        if prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))):
            raise OSError(ctypes.get_errno(), "prctl failed")


def rename() -> None:
    """Replaces the runner's name and command line, so that a task's `pgrep -f python` does not find it."""
    ctypes.CDLL(None).prctl(_SET_NAME, _NAME, *map(ctypes.c_ulong, (0, 0, 0)))
    with open("/proc/self/stat", "rb") as file:
        start, end = map(int, file.read().rpartition(b") ")[2].split()[_ARGUMENTS] or (0, 0))
    if end - start > len(_NAME):
        ctypes.memmove(start, _NAME.ljust(end - start, b"\0"), end - start)


def inheritance() -> list[object]:
    """What another process can change in the runner, and every later child would inherit."""
    limits = [getattr(resource, name) for name in dir(resource) if name.startswith("RLIMIT_")]
    return [*map(resource.getrlimit, limits), os.getpriority(os.PRIO_PROCESS, 0), os.sched_getscheduler(0)]
