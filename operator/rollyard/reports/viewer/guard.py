"""Who may ask the viewer anything: its own pages, in a browser of the user who started it.

It reads the store with that user's keys. Loopback alone would leave it open to every web site that they
visit, and to everyone else who is logged in to the machine.
"""

import os
import re
import sys
from collections.abc import Awaitable, Callable, Mapping
from ipaddress import IPv4Address
from pathlib import Path

from aiohttp import web

# Any port, so that a forwarded one works. A name that merely resolves to loopback may be anyone's.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
_SOCKET_TABLES = (Path("/proc/net/tcp"), Path("/proc/net/tcp6"))
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


def is_own_origin(headers: Mapping[str, str]) -> bool:
    """Another site may link to a page, since it cannot read what then opens."""
    host = headers.get("Host", "")
    linked = (headers.get("Sec-Fetch-Mode"), headers.get("Sec-Fetch-Dest")) == ("navigate", "document")
    return (
        _OWN_HOST.fullmatch(host) is not None
        and headers.get("Origin") in (None, f"http://{host}")
        and (linked or headers.get("Sec-Fetch-Site") in (None, "none", "same-origin"))
    )


def socket_owner(table: str, address: str, port: int, server_port: int) -> int | None:
    """The uid of the client's end of a connection, from one of Linux's tables of sockets."""
    ours = f"{int.from_bytes(IPv4Address(address).packed, sys.byteorder):08X}:{port:04X}"
    for fields in (line.split() for line in table.splitlines() if ours in line):
        if fields[1].endswith(ours) and fields[2].endswith(f":{server_port:04X}"):
            return int(fields[7])
    return None


def _is_own_user(request: web.Request) -> bool:
    """Only Linux says whose a connection is. Root may ask, as it could read the keys anyway."""
    if request.transport is None:
        return False
    (address, port), (_, own_port) = map(request.transport.get_extra_info, ("peername", "sockname"))
    tables = (path.read_text() for path in _SOCKET_TABLES if path.exists())
    owners = (socket_owner(table, address, port, own_port) for table in tables)
    owner = next((uid for uid in owners if uid is not None), None)
    return owner is None or owner in (0, os.geteuid())


@web.middleware
async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Refuses everyone else."""
    if not is_own_origin(request.headers):
        raise web.HTTPForbidden(text="rollyard view answers only its own pages, at 127.0.0.1 or localhost")
    if not _is_own_user(request):
        raise web.HTTPForbidden(text="rollyard view answers only the user who started it")
    return await handler(request)


async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
    """Keeps a reply from being stored, framed, or read as another type."""
    response.headers.update(_HEADERS)
