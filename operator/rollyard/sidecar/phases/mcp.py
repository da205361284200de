"""Waits for the task's MCP servers, since most agents go on without one that is down, and get a 0 for it."""

import asyncio
import ipaddress
import socket
from urllib.parse import urlsplit

from rollyard.formats.plan import Phase
from rollyard.formats.report import PhaseResult
from rollyard.sidecar.attempt import Attempt
from rollyard.sidecar.errors import RunnerRefused
from rollyard.util.durations import format_duration

_PAUSE_SECONDS = 0.2


async def await_servers(attempt: Attempt, phase: Phase, _: PhaseResult) -> None:
    """Each must take a connection. One that only a proxy leads to cannot be tried from here."""
    if not attempt.plan.agent.model:
        return
    container = attempt.containers[phase.container]
    direct = phase.network and not any(name.lower().endswith("_proxy") for name in container.env)
    for server in container.environment.mcp_servers:
        url = urlsplit(server.url or "")
        if url.hostname and "$" not in url.netloc and (direct or await _is_in_pod(url.hostname)):
            try:
                async with asyncio.timeout(phase.seconds):
                    await _connect(url.hostname, url.port or (443 if url.scheme == "https" else 80))
            except (TimeoutError, ValueError):
                raise RunnerRefused(
                    f"the task's MCP server {server.name!r} took no connection at {url.hostname} in "
                    f"{format_duration(phase.seconds)}: check its url, and that something starts it"
                ) from None


async def _is_in_pod(host: str) -> bool:
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        return False
    return all(ipaddress.ip_address(each[4][0]).is_loopback for each in found)


async def _connect(host: str, port: int) -> None:
    while True:
        try:
            (await asyncio.open_connection(host, port))[1].close()
        except OSError:
            await asyncio.sleep(_PAUSE_SECONDS)
        else:
            return
