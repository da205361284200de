"""Keeps `ping` working without CAP_NET_RAW.

Distributions mark the program as needing that capability, and Linux refuses to start it where the container
lacks it. Without the mark it uses the unprivileged ICMP sockets that the pod allows.
"""

import contextlib
import fcntl
import os
import signal

_FOLDERS = ("/usr/bin", "/bin")


def watch() -> None:
    """Has SIGCHLD, which wakes the runner, sent whenever a package manager marks a program."""
    for folder in _FOLDERS if os.getpid() == 1 and os.geteuid() == 0 else ():
        with contextlib.suppress(OSError):
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGCHLD)
            fcntl.fcntl(descriptor, fcntl.F_NOTIFY, fcntl.DN_ATTRIB | fcntl.DN_CREATE | fcntl.DN_MULTISHOT)


def unmark() -> None:
    """Removes the mark, if this is a container's runner and it may."""
    for folder in _FOLDERS if os.getpid() == 1 else ():
        with contextlib.suppress(OSError):
            os.getxattr(path := f"{folder}/ping", "security.capability")  # or the overlay would copy the file
            os.removexattr(path, "security.capability")
