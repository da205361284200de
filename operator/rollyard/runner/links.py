"""Where a symbolic link leads, worked out without opening anything, since its target may not exist yet."""

import os
import re

from rollyard.runner.protocol import is_within

_MAX_HOPS = 40  # as Linux
_PROCESS = r"/proc/[^/]+(/task/[^/]+)?"


def route(link: str) -> list[str]:
    """Every place that following a path passes, in order. A loop is followed as far as Linux would.

    What /proc shows depends on who looks, so a process's root is taken for /, and its other links stay.
    """
    places, place, hops = [], "/", 0
    parts = link.split("/")[::-1]
    while parts and hops <= _MAX_HOPS:
        step = os.path.normpath(os.path.join(place, parts.pop()))
        places.append(step)
        if is_within(step, "/proc"):
            place = "/" if re.fullmatch(f"{_PROCESS}/root", step) else step
        elif os.path.islink(step):
            target = os.readlink(step)
            place, hops = "/" if target.startswith("/") else place, hops + 1
            parts += target.split("/")[::-1]
        else:
            place = step
    return [*places, place]


def leads_into(link: str, folders: list[str]) -> bool:
    """Whether following a link passes through one of the folders."""
    return any(is_within(place, folder) for place in route(link) for folder in folders)


def leads_above(link: str, folders: list[str]) -> bool:
    """Whether a link ends at a folder that holds one of these."""
    end = route(link)[-1]
    return any(is_within(folder, end) for folder in folders)


def leads_to_reader(link: str) -> bool:
    """Whether a link leads to its reader's own open files, folder or arguments, as /dev/fd/3 does.

    `cmp expected answer` would find the expected file there. A /dev/stdin, and outputs, are let be.
    """
    if link.endswith("/dev/stdin"):
        return False
    own = rf"{_PROCESS}/(cwd|cmdline|environ|fd/(?![12]$)\d+)"
    return any(re.fullmatch(own, place) for place in route(link))
