"""What the viewer's server answers, and to whom."""

import asyncio
import contextlib
import os
import socket
from pathlib import Path

import aiohttp
import pytest
from yarl import URL

from rollyard.reports.viewer import guard
from rollyard.reports.viewer import run as viewed
from rollyard.reports.viewer.catalog import Catalog, shelves_in
from rollyard.reports.viewer.server import serving
from rollyard.storage.store import Store
from rollyard.util.errors import RollyardError
from tests.support.viewer import ATTACK, MARKUP, write_runs
from tests.unit.reports.runs import StoredRun

ATTEMPT = "/run/step-200/slots/t2-a0-n0/2"


@contextlib.asynccontextmanager
async def client_of(folder, *uris, store=None):
    catalog = Catalog([], folder)
    for uri in uris:
        catalog.add(store or Store(), uri, is_benchmark=True)
    async with serving(catalog, "here", 0) as viewer, aiohttp.ClientSession() as session:

        async def get(path, **headers):
            async with session.get(
                URL(viewer.url + path, encoded="%" in path or ".." in path), headers=headers
            ) as reply:
                return reply.status, await reply.text(errors="replace"), reply.headers

        async def page(path, holding='data-page="report"'):
            async with asyncio.timeout(120):
                while holding not in (found := await get(path))[1] and found[0] == 200:
                    await asyncio.sleep(0.05)
            return found

        get.page = page
        yield get


@pytest.fixture
async def get(tmp_path):
    _, newer = write_runs(tmp_path / "runs")
    async with client_of(tmp_path, newer.uri) as get:
        get.run = newer
        yield get


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example"},
        {"Host": "127.0.0.1.rebound.example:80"},
        {"Origin": "http://other.example"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "no-cors", "Sec-Fetch-Dest": "script"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Mode": "navigate", "Sec-Fetch-Dest": "iframe"},
    ],
    ids=str,
)
async def test_another_origin_is_refused(get, headers):
    for path in ("/", "/run/step-200", f"{ATTEMPT}/transcript"):
        assert (await get(path, **headers))[0] == 403


async def test_a_forwarded_port_and_a_link_from_elsewhere_work(get):
    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "navigate", "Sec-Fetch-Dest": "document"}
    for headers in ({"Host": "localhost:9000", "Origin": "http://localhost:9000"}, link):
        assert (await get("/run/step-200", **headers))[0] == 200


def test_the_owner_of_a_connection_is_found():
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.create_connection(server.getsockname()) as client,
    ):
        table, ports = Path("/proc/net/tcp").read_text(), (client.getsockname()[1], server.getsockname()[1])
        assert guard.socket_owner(table, "127.0.0.1", *ports) == os.geteuid()
        assert guard.socket_owner(table, "127.0.0.2", *ports) is None


async def test_another_user_of_the_machine_is_refused(get, monkeypatch):
    monkeypatch.setattr(guard, "socket_owner", lambda *_: os.geteuid() + 1)
    assert (await get(f"{ATTEMPT}/transcript"))[:2] == (
        403,
        "rollyard view answers only the user who started it",
    )


@pytest.mark.parametrize(
    "path",
    [
        "/run/step-100",
        "/run/step-200?baseline=step-100",
        "/several?run=step-200&run=step-100",
        "/run/..%2Fstep-100",
        "/run/step-200/slots/..%2F..%2Fstep-100%2Fslots%2Ft0-a0-n0/1/transcript",
        "/run/step-200/slots/t9-a0-n0",
        f"{ATTEMPT}/file?name=../../../../step-100/plan.json",
        f"{ATTEMPT}/file?name=%252e%252e/result.json",
        f"{ATTEMPT}/file?name=/etc/hostname",
        f"{ATTEMPT}/file?name=",
        f"{ATTEMPT}/preview?name=outputs.tar.gz/../../result.json",
    ],
)
async def test_nothing_outside_the_targets_is_served(get, path):
    assert (await get(path))[0] == 404


async def test_a_file_is_only_ever_a_download(get):
    status, text, headers = await get(f"{ATTEMPT}/file?name=outputs.tar.gz/artifacts/{MARKUP}.html")
    assert (status, text, headers["Content-Type"]) == (200, ATTACK, "application/octet-stream")
    assert headers["Content-Disposition"].startswith("attachment;")
    assert headers["X-Content-Type-Options"] == "nosniff"
    assert '"text":null' in (await get(f"{ATTEMPT}/preview?name=outputs.tar.gz/agent/core"))[1]


@pytest.mark.parametrize(
    ("file", "part"),
    [
        ("trajectory.json", "transcript"),
        ("report.json", "evidence"),
        ("calls/000001.jsonl.gz", "evidence"),
        ("outputs.tar.gz", "files"),
    ],
)
async def test_a_damaged_file_is_named_and_costs_nothing_else(get, file, part):
    get.run.write(f"slots/t2-a0-n0/attempt-2/{file}", b"\x1f\x8b{")
    status, text, _ = await get(f"{ATTEMPT}/{part}")
    assert (status, f"{file} is " in text) == (200, True)


async def test_a_damaged_result_is_counted_and_read_again_once_mended(get):
    get.run.write("slots/t0-a0-n0/result.json", "{")
    assert "1 damaged result left out" in (await get.page("/run/step-200"))[1]
    assert '"attempt":1' in (await get("/run/step-200/slots/t0-a0-n0"))[1]
    get.run.end((0, 0, 0), 1)
    assert "damaged result" not in (await get.page("/run/step-200", ">0.700<"))[1]


async def test_the_control_is_part_of_the_evidence(get):
    control = f"controls/{get.run.plan.tasks[0].digest.removeprefix('sha256:')}-r0"
    get.run.write(f"{control}/result.json", (get.run.folder / "slots/t1-a0-n0/result.json").read_bytes())
    get.run.write(f"{control}/attempt-1/grader.log", "the oracle passed")
    assert "the oracle passed" in (await get("/run/step-200/slots/t0-a0-n0/1/evidence"))[1]


async def test_a_request_that_cannot_be_met_says_why(get):
    status, text, _ = await get.page("/run/step-200?by=levle")
    assert (status, "no task has a value for metadata.levle" in text) == (400, True)
    assert (await get("/pair?run=step-200"))[:2] == (
        400,
        "choose exactly two runs to compare task by task, not 1",
    )
    assert (await get("/run/step-200/search?text=a&positions=6"))[0] == 400


class CountingStore(Store):
    def __init__(self):
        super().__init__()
        self.results_read, self.go_on = 0, asyncio.Event()

    async def find(self, uri):
        if uri.endswith("result.json"):
            if "/t9-" in uri:
                await self.go_on.wait()
            self.results_read += 1
        return await super().find(uri)


async def test_indexing_shows_progress_and_the_next_viewer_reads_only_what_is_new(tmp_path):
    run, store = StoredRun(tmp_path / "run", "0123456789"), CountingStore()
    run.fill([1] * 9 + [None])
    async with client_of(tmp_path, run.uri, store=store) as get:
        await get.page("/run/run", "Indexing: 9 of 10 results")
        store.go_on.set()
        _, _, headers = await get.page("/run/run")
        assert (await get("/run/run", **{"If-None-Match": headers["ETag"]}))[0] == 304
    run.end((9, 0, 0, 1), 0)
    async with client_of(tmp_path, run.uri, store=store) as get:
        await get.page("/run/run", ">0.900<")
    assert store.results_read == 10 + 2


@pytest.mark.parametrize("level", ["", "/benchmarks", "/benchmarks/ns"])
async def test_any_level_of_a_store_lists_its_runs(tmp_path, level):
    StoredRun(tmp_path / "store/benchmarks/ns/a-01234567", "x")
    (tmp_path / "store/benchmarks/ns/not-a-run").mkdir()
    catalog = Catalog(await shelves_in(Store(), f"file://{tmp_path}/store{level}"), tmp_path)
    await catalog.read_plans()
    assert [run.key for run in catalog.listed()] == ["a-01234567"]


def test_an_index_that_is_not_used_is_removed(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    folder = viewed.index_folder()
    for name in ("old.sqlite", "old.sqlite-wal", "new.sqlite", "notes.txt"):
        (folder / name).touch()
        os.utime(folder / name, None if name == "new.sqlite" else (0, 0))
    assert sorted(path.name for path in viewed.index_folder().iterdir()) == ["new.sqlite", "notes.txt"]
    assert folder.stat().st_mode & 0o777 == 0o700


async def test_a_port_that_is_taken_is_named(tmp_path):
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(RollyardError, match="another --port"),
    ):
        async with serving(Catalog([], tmp_path), "here", taken.getsockname()[1]):
            pass
