"""Which processes are servers. A task's tests may need one that a stopped agent had not detached."""

import contextlib
import os
from collections.abc import Iterator

from rollyard.runner import kernel
from rollyard.runner.processes import Process, families

_OURS = "/rollyard/"  # where an agent's toolchain is mounted
# For each table of /proc/net: the column and the value that mean listening, and the column of the inode.
_LISTENING = {
    **dict.fromkeys(("tcp", "tcp6"), (3, "0A", 9)),
    **dict.fromkeys(("udp", "udp6"), (3, "07", 9)),
    "unix": (3, "00010000", 6),
}


def find_servers(table: list[Process], leader: int) -> list[Process]:
    """Those that listen on a socket, with their descendants. Never the leader, nor an agent's own program."""
    sockets = set(_listening_sockets())
    found = [each for each in table if sockets and each.pid != leader and _holds_any(each.pid, sockets)]
    return families(table, lambda process: process in found)


def _listening_sockets() -> Iterator[str]:
    for name, (column, value, inode) in _LISTENING.items():
        with contextlib.suppress(OSError), open(f"/proc/net/{name}", errors="replace") as file:
            rows = (line.split() for line in file)
            yield from (f"socket:[{row[inode]}]" for row in rows if len(row) > inode and row[column] == value)


def _holds_any(pid: int, sockets: set[str]) -> bool:
    with contextlib.suppress(OSError), _as_owner_of(f"/proc/{pid}"):
        if not os.readlink(f"/proc/{pid}/exe").startswith(_OURS):
            return any(_target(f"/proc/{pid}/fd/{name}") in sockets for name in os.listdir(f"/proc/{pid}/fd"))
    return False


def _target(link: str) -> str:
    try:
        return os.readlink(link)
    except FileNotFoundError:
        return ""


@contextlib.contextmanager
def _as_owner_of(path: str) -> Iterator[None]:
    """Without CAP_SYS_PTRACE, even root reads only the descriptors of processes with its own ids."""
    owner, group = os.stat(path), os.getegid()
    if os.geteuid() or (owner.st_uid, owner.st_gid) == (0, group):
        yield
        return
    try:
        os.setegid(owner.st_gid)
        os.seteuid(owner.st_uid)
        yield
    finally:
        os.seteuid(0)
        os.setegid(group)
        kernel.harden()  # a change of user resets it
