"""What `rollyard gc` keeps, on a store in a folder. A cluster test runs the command."""

import os
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
import typer

from rollyard.cli.gc import _age
from rollyard.client import garbage
from rollyard.formats import codec
from rollyard.formats.benchmark import BenchmarkPlan
from rollyard.kube.client import BENCHMARKS
from rollyard.storage.store import Store

BEFORE = datetime.now(UTC) - timedelta(days=30)


class Shelf:
    def __init__(self, root):
        self.root, self.live = root, {}

    def uri(self, name, kind="benchmarks"):
        return f"file://{self.root}/{kind}/ns/{name}-0123abcd"

    def write(self, path, text="", *, old=True):
        (file := self.root / path).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        os.utime(file, (0, 0) if old else None)

    def benchmark(self, name, source=None, *, old=True):
        names = dict.fromkeys(("namespace", "name", "uid", "created", "dataset"), name)
        plan = codec.encode(
            BenchmarkPlan(**names, agents=[], tasks=[], regrade_of=source and self.uri(source))
        ).decode()
        self.write(f"benchmarks/ns/{name}-0123abcd/plan.json", plan)
        self.write(f"benchmarks/ns/{name}-0123abcd/slots/t0-a0-n0/result.json", old=old)

    async def collect(self, started_meanwhile=None):
        async def live():
            return self.live | (started_meanwhile or {})

        folders = await garbage.survey(Store(), f"file://{self.root}", "ns")
        garbage.old_folders(folders, self.live, BEFORE)
        gone = [folder.uri async for folder in garbage.delete_old(Store(), folders, BEFORE, live)]
        return sorted(uri.rpartition("/")[2].removesuffix("-0123abcd") for uri in gone)

    def files(self):
        return {str(path.relative_to(self.root)) for path in self.root.rglob("*") if path.is_file()}


@pytest.fixture
def shelf(tmp_path):
    return Shelf(tmp_path)


async def test_only_this_namespaces_old_runs_go(shelf):
    others = ["datasets/d/index.json", "inline/ns/x", "images/x", "benchmarks/ns/my-notes/x"]
    for path in (*others, "benchmarks/ns2/a-0123abcd/plan.json"):
        shelf.write(path)
    shelf.benchmark("old-0123abcd-retried-lately", old=False)
    staying = shelf.files()
    shelf.benchmark("old")
    shelf.write("rollouts/ns/lone-0123abcd/attempt-1/agent.log")
    assert await shelf.collect() == ["lone", "old"]
    assert shelf.files() == staying


async def test_a_chain_of_regrades_stays_for_its_last_link(shelf):
    for name, source in (("first", None), ("second", "first"), ("base", None), ("unwanted", "base")):
        shelf.benchmark(name, source)
    shelf.benchmark("third", "second", old=False)
    assert await shelf.collect() == ["base", "unwanted"]


async def test_a_regrade_that_starts_after_the_listing_keeps_its_source(shelf):
    shelf.benchmark("first")
    shelf.benchmark("second", "first")
    assert await shelf.collect({shelf.uri("second"): "benchmark/third"}) == []


@pytest.mark.parametrize(("old", "gone"), [(False, ["lone"]), (True, ["damaged", "lone", "source"])])
async def test_a_damaged_plan_that_stays_may_name_any_benchmark(shelf, old, gone):
    shelf.benchmark("source")
    shelf.write("rollouts/ns/lone-0123abcd/result.json")
    shelf.write("benchmarks/ns/damaged-0123abcd/plan.json", "{", old=old)
    assert await shelf.collect() == gone


async def test_a_resource_keeps_its_own_folder_and_whatever_it_names(shelf):
    def item(name, spec=None, annotations=None, **status):
        metadata = {"name": name, "uid": "0123abcd-ffff", "annotations": annotations or {}}
        return {"metadata": metadata, "spec": spec or {}, "status": status}

    async def listed(kind, _):
        control = {garbage.names.CONTROL_ANNOTATION: f"{shelf.uri('controlled')}/controls/x"}
        benchmarks = [item("unseen"), item("again", {"regrade": {"source": shelf.uri("source") + "/"}})]
        rollouts = [
            item("orphan", artifacts=f"{shelf.uri('parent')}/slots/t0-a0-n0"),
            item("c", None, control),
        ]
        for each in benchmarks if kind is BENCHMARKS else rollouts:
            yield each

    tenant = SimpleNamespace(store=SimpleNamespace(url=f"file://{shelf.root}"))
    connection = SimpleNamespace(kube=SimpleNamespace(list=listed), tenant=tenant, namespace="ns")
    for name in ("unseen", "source", "parent", "controlled", "forgotten"):
        shelf.benchmark(name)
    shelf.live = await garbage.live_references(connection)
    assert await shelf.collect() == ["forgotten"]


def test_an_age_needs_its_unit():
    assert [_age(text).total_seconds() / 3600 for text in ("30d", "12h", "1d12h", "0s")] == [720, 12, 36, 0]
    for text in ("30", "", "d", "-1d", "1w", "1.5d"):
        with pytest.raises(typer.BadParameter, match="write it like 30d"):
            _age(text)
