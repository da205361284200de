"""The gate, between real sockets on loopback. A scripted proxy stands in for the chart's."""

import asyncio
import base64
import contextlib
import ssl
from types import SimpleNamespace

import httpx
import pytest

from rollyard.formats.plan import EgressProxy
from rollyard.sidecar.egress import hosts
from rollyard.sidecar.egress.gate import Gate, Route
from rollyard.sidecar.egress.judge import JudgeWatch
from tests.support import certificates

LOGIN = base64.b64encode(b"rollyard:password")


@pytest.fixture
async def rig():
    """The scripted proxy opens no connection: it notes each target, and answers for that host itself."""
    seen = SimpleNamespace(targets=[], requests=[])

    async def serve(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(EOFError, OSError):
            head = await reader.readuntil(b"\r\n\r\n")
            if LOGIN not in head:
                writer.write(b"HTTP/1.0 407 Who\r\n\r\n")
                return
            seen.targets.append(head.split()[1].decode())
            writer.write(b"HTTP/1.0 200 OK\r\n\r\n")
            while True:
                seen.requests.append(await reader.readuntil(b"\r\n\r\n"))
                writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi")

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        proxy, gates = EgressProxy(host="127.0.0.1", port=server.sockets[0].getsockname()[1], secret="s"), []

        async def start(allowed, password="password"):
            gates.append(gate := Gate(Route(proxy, password, seconds=0.2), []))
            gate.allow(allowed)
            return gate, await gate.start(0)

        seen.start, seen.server = start, server
        yield seen
        for gate in gates:
            gate.close()


async def get(port, url):
    async with httpx.AsyncClient(proxy=f"http://127.0.0.1:{port}", trust_env=False) as client:
        return await client.get(url)


async def send(port, data):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(data)
    return reader, writer, await reader.readuntil(b"\r\n\r\n")


@pytest.mark.parametrize(
    ("entry", "allowed", "refused"),
    [
        ("a.test", ["a.test"], ["b.a.test", "xa.test", "a.test.evil"]),
        ("*.a.test", ["b.a.test", "c.b.a.test"], ["a.test", "xa.test"]),
        ("192.0.2.0/24", ["192.0.2.9"], ["192.0.3.1", "::1", "192.0.2.9.test"]),
        ("2001:db8::1", ["2001:db8:0::1"], ["2001:db8::2"]),
        ("*.1", [], ["192.0.2.1"]),
    ],
)
def test_an_entry_allows_only_what_it_names(entry, allowed, refused):
    assert [host for host in allowed + refused if hosts.allows([entry], host)] == allowed


async def test_only_a_listed_host_is_reached_and_the_others_are_recorded(rig):
    gate, port = await rig.start(["a.test"])
    assert (await get(port, "http://A.test.:81/x?y")).text == "hi"
    assert (await get(port, "http://b.test/")).status_code == 403
    with pytest.raises(httpx.ProxyError, match="403"):
        await get(port, "https://c.test/")
    assert (rig.targets, gate.refused) == (["a.test:81"], ["b.test", "c.test"])
    assert rig.requests[0].startswith(b"GET /x?y HTTP/1.1\r\n")
    assert LOGIN not in rig.requests[0]


async def test_no_header_and_no_second_request_names_another_host(rig):
    _, port = await rig.start(["a.test"])
    reader, writer, _ = await send(port, b"GET http://b.test@a.test/ HTTP/1.1\r\nHost: b.test\r\n\r\n")
    writer.write(b"CONNECT b.test:443 HTTP/1.1\r\n\r\n")
    await reader.readuntil(b"\r\n\r\n")
    writer.close()
    assert rig.targets == ["a.test:80"]
    assert b"b.test" not in rig.requests[0]


@pytest.mark.parametrize(
    "line", [b"GET / HTTP/1.1", b"CONNECT a.test HTTP/1.1", b"CONNECT a.test:1\nX: y HTTP/1.1", b"\xff"]
)
async def test_a_request_that_names_no_host_is_turned_down(rig, line):
    _, port = await rig.start(["*"])
    _, writer, head = await send(port, line + b"\r\n\r\n")
    writer.close()
    assert (head.split()[1], rig.targets) == (b"400", [])


async def test_the_next_phase_cuts_a_tunnel_that_it_would_not_open(rig):
    gate, port = await rig.start(["*"])
    kept, cut = [
        await send(port, b"CONNECT %s:443 HTTP/1.1\r\n\r\n" % host) for host in (b"a.test", b"b.test")
    ]
    gate.allow(["a.test"])
    assert await cut[0].read() == b""
    kept[1].write(b"GET / HTTP/1.1\r\n\r\n")
    assert await kept[0].readuntil(b"hi")
    for _, writer, _ in (kept, cut):
        writer.close()


@pytest.mark.parametrize("trusted", [True, False])
async def test_a_judges_tls_is_checked_and_spoken_by_the_gate(rig, tmp_path, monkeypatch, trusted):
    certificates.issue(tmp_path)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / ("ca.pem" if trusted else "none")))
    (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(
        tmp_path / "server.pem", tmp_path / "server.key"
    )

    async def echo(reader, writer):
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n" + await reader.readuntil(b"body"))
        writer.close()

    gate, port = await rig.start([])
    async with await asyncio.start_server(echo, "127.0.0.1", 0, ssl=context) as server:
        origin = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        gate.judge = JudgeWatch([], relays={"judge-1": f"https://{origin}"})
        async with httpx.AsyncClient(trust_env=False, verify=False) as client:
            reply = await client.post(f"http://127.0.0.1:{port}/judge-1/v1?a", content="body")
    expected = f"POST /v1?a HTTP/1.1\r\nHost: {origin}\r\n" if trusted else "CERTIFICATE_VERIFY_FAILED"
    assert expected in reply.text


async def test_a_proxy_that_refuses_us_or_is_gone_is_an_outage(rig):
    gate, port = await rig.start(["*"], password="stale")
    assert (await get(port, "http://a.test/")).status_code == 502
    assert "refuses the password" in gate.outage
    rig.server.close()
    await get(port, "http://a.test/")
    assert ("cannot be reached" in gate.outage, gate.refused) == (True, [])
