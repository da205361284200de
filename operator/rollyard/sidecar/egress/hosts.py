"""Whether an allowlist lets a host through."""

import asyncio
import ipaddress
import socket
from collections.abc import Sequence

from rollyard.formats.task import ANY_HOST

Address = ipaddress.IPv4Address | ipaddress.IPv6Address


def is_local(host: str, names: Sequence[str] = ()) -> bool:
    """Whether it is the pod itself. `names` are those of its services."""
    address = _address(host)
    own = host in ("localhost", socket.gethostname(), *names)
    return own or bool(address and (address.is_loopback or address.is_unspecified))


def allows(entries: Sequence[str], host: str) -> bool:
    """`*.example.com` matches every name below example.com, and not that name itself."""
    if ANY_HOST in entries or host in entries:
        return True
    if address := _address(host):
        return any(address in each for each in _ranges(entries))
    return any(each.startswith("*.") and host.endswith(each[1:]) for each in entries)


async def destination(entries: Sequence[str], host: str) -> str | None:
    """Where to connect, or None if it is refused.

    A name that only its address lets through is replaced by that address, so that a second lookup cannot
    lead elsewhere.
    """
    if allows(entries, host):
        return host
    if _address(host) or not _ranges(entries):
        return None
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        return None
    return next((address for each in found if allows(entries, address := str(each[4][0]))), None)


def _address(host: str) -> Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def _ranges(entries: Sequence[str]) -> list[ipaddress.IPv4Network | ipaddress.IPv6Network]:
    return [ipaddress.ip_network(each, strict=False) for each in entries if _address(each.partition("/")[0])]
