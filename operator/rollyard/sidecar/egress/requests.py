"""The head of a request to a proxy: where it wants to go, and what to send there."""

import re
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import urlsplit

_HOST = re.compile(r"[a-z0-9_][a-z0-9_.-]{0,252}|[0-9a-f:.]{2,45}")
_PORTS = {"http": 80, "https": 443}
_HOP_BY_HOP = ("host", "connection", "keep-alive", "proxy-connection", "proxy-authorization")


class ProxyRequest(NamedTuple):
    """`head` is empty for a tunnel."""

    host: str
    port: int
    head: bytes = b""
    tls: bool = False
    relayed: bool = False

    @property
    def authority(self) -> str:
        return authority(self.host, self.port)


def authority(host: str, port: int) -> str:
    """As in a URL."""
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def read_request(head: bytes, relays: Mapping[str, str]) -> ProxyRequest:
    """Raises ValueError. `relays` give the origin that each first segment of a path stands for.

    A plain request is rewritten for its one host, and ends its connection. So no later request on that
    connection, and no Host header, can name another.
    """
    first, *headers = head.decode("latin-1").removesuffix("\r\n\r\n").split("\r\n")
    method, target, version = first.split(" ")
    prefix = re.match(r"(?:http://127\.0\.0\.1:\d+)?/([\w-]+)", target)
    relayed = bool(prefix and prefix[1] in relays)
    if prefix and relayed:
        target = relays[prefix[1]] + target[prefix.end() :]
    url = urlsplit(f"//{target}" if method == "CONNECT" else target)
    host, port = (url.hostname or "").rstrip("."), url.port or _PORTS.get(url.scheme)
    if not (_HOST.fullmatch(host) and port) or any(
        "\n" in each or "\r" in each for each in (first, *headers)
    ):
        raise ValueError("it names no host and port")
    if method == "CONNECT":
        return ProxyRequest(host, port)
    kept = [each for each in headers if each.partition(":")[0].strip().lower() not in _HOP_BY_HOP]
    upgrades = any(each.lower().startswith("upgrade:") for each in kept)
    lines = [
        f"{method} {url.path or '/'}{'?' + url.query if url.query else ''} {version}",
        f"Host: {url.netloc.rpartition('@')[2]}",
        f"Connection: {'upgrade' if upgrades else 'close'}",
        *kept,
    ]
    return ProxyRequest(
        host, port, "\r\n".join([*lines, "", ""]).encode("latin-1"), url.scheme == "https", relayed
    )
