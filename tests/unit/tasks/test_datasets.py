import asyncio
import json
import random
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from rollyard.cli.main import build
from rollyard.formats import variables
from rollyard.storage.store import Store, StoreError, StoreRefused
from rollyard.tasks import bundles, datasets, folders
from rollyard.tasks.datasets import index
from rollyard.tasks.datasets.changes import WouldLoseTasks
from rollyard.tasks.errors import TaskError
from rollyard.tasks.inline import push_inline
from tests.support.s3_server import scripted_s3
from tests.support.task_folders import write_task

MERGE = datasets.PushPolicy(merge=True)


class Watched(Store):
    """A store on disk that remembers its writes, and can fail from one of them on."""

    def __init__(self, fail_after=None):
        super().__init__()
        self.written, self.fail_after = [], fail_after

    async def put(self, uri, data):
        if self.fail_after is not None and len(self.written) >= self.fail_after:
            raise StoreError("down")
        self.written.append(uri)
        await super().put(uri, data)


@pytest.fixture
def uri(tmp_path):
    return f"file://{tmp_path}/dataset"


@pytest.fixture
def root(tmp_path):
    for name in ("a", "b", "c"):
        write_task(tmp_path / "tasks" / name)
    return tmp_path / "tasks"


async def test_every_pushed_version_stays_resolvable(uri, root):
    store = Watched()
    first = (await datasets.push(store, uri, root)).index.tasks[0]
    write_task(root / "a", {"task.toml": "agent.timeout_sec = 5"})
    await datasets.push(store, uri, root)
    assert sum("/bundles/" in each for each in store.written) == 4
    assert (await datasets.resolve(store, uri, "a")).agent.timeout_seconds == 5
    assert [each.name for each in (await datasets.push(store, uri, root / "b")).index.tasks] == ["b"]
    assert (await datasets.resolve(store, uri, "a", first.digest)).agent.timeout_seconds is None
    with pytest.raises(TaskError, match="is a version of task 'a'"):
        await datasets.resolve(store, uri, "b", first.digest)


async def test_merge_keeps_the_other_tasks(uri, root):
    await datasets.push(Store(), uri, root / "a")
    merged = (await datasets.push(Store(), uri, root / "b", policy=MERGE)).index
    assert [each.name for each in merged.tasks] == ["a", "b"]
    assert await datasets.read_index(Store(), uri) == merged


@pytest.mark.parametrize("writes", [0, 3, 6])
async def test_a_push_that_dies_changes_nothing_and_the_next_goes_on(uri, root, writes):
    before = (await datasets.push(Store(), uri, root)).index
    for name in "abc":
        write_task(root / name, {"instruction.md": "Changed.", "task.toml": 'environment.docker_image = "i"'})
    with pytest.raises(StoreError):
        await datasets.push(Watched(writes), uri, root, concurrency=1)
    assert await datasets.read_index(Store(), uri) == before
    store = Watched()
    await datasets.push(store, uri, root)
    assert sum("/bundles/" in each for each in store.written) == 3 - min(writes // 2, 3)


async def test_odd_names_work_and_broken_tasks_are_recorded_across_pages(uri, root, monkeypatch):
    monkeypatch.setattr(index, "_PAGE_SIZE", 2)
    odd = ["=1+1", "%2e%2e", "a b?#", "é/x..", "A"]
    for name in [*odd, "line\nbreak", "latin\udce9"]:
        write_task(root / name)
    write_task(root / "b", {"task.toml": "["})
    await datasets.push(Store(), uri, root)
    found = await datasets.read_index(Store(), uri)
    assert [each.name for each in found.broken] == ["b", "latin\\udce9", "line\\nbreak"]
    assert [(await datasets.resolve(Store(), uri, name)).name for name in odd] == odd
    with pytest.raises(TaskError, match=r"cannot run: task\.toml is not valid"):
        await datasets.resolve(Store(), uri, "b")
    with pytest.raises(TaskError, match=r"did you mean 'é/x\.\.'"):
        await datasets.resolve(Store(), uri, "x..")


async def test_a_missing_dataset_says_how_to_make_one(uri):
    with pytest.raises(TaskError, match="rollyard tasks push"):
        await datasets.resolve(Store(), uri, "a")


async def test_an_inline_task_is_stored_once_and_unpacks(uri, tmp_path):
    store, files = (
        Watched(),
        {"./tests/test.sh": "true\r\n", "task.toml": 'environment.docker_image = "other"'},
    )
    manifests = [
        await push_inline(store, uri, image="mine", instruction="Go.", files=files) for _ in range(2)
    ]
    assert (manifests[0].environment.image, len(store.written)) == ("mine", 2)
    digest = manifests[1].digest
    bundles.unpack(Path(datasets.bundle_uri(uri, digest).removeprefix("file://")), tmp_path / "out", digest)
    assert (tmp_path / "out/tests/test.sh").read_bytes() == b"true\n"


@pytest.mark.parametrize("name", ["../x", "/x", "tests", "tests/test.sh/x", "instruction.md", ""])
async def test_an_inline_file_with_a_bad_path_is_refused(uri, name):
    with pytest.raises(TaskError, match=r"unsafe path|clashes"):
        await push_inline(Store(), uri, image="a", instruction="Go.", files={"tests/test.sh": "", name: ""})


def cli(*arguments):
    arguments = ["tasks", *map(str, arguments)]
    return CliRunner().invoke(build(arguments), arguments)


def test_list_gives_each_task_a_status_and_keeps_its_text_as_text(root):
    write_task(root / "a", {"task.toml": 'environment.docker_image = "a"\n"[red]\\u001b[2J" = 1'})
    write_task(root / "b", {"environment/docker-compose.yaml": "services: {main: {privileged: true}}"})
    write_task(root / "d", {"task.toml": "["})
    listed = json.loads(cli("list", root, "-o", "json").stdout)
    assert [each["status"] for each in listed["tasks"]] == ["Ready", "Unsupported", "NeedsImage", "Broken"]
    printed = cli("list", root, "--strict")
    assert printed.exit_code == 1
    assert "unknown key [red]\\x1b[2J" in printed.stderr
    assert f"no image yet for 1 task (run `rollyard tasks build {root}`, " in printed.stderr


@pytest.mark.parametrize(
    ("flags", "stored"),
    [([], ["", ""]), (["--env", "COLOUR=a=b"], ["a=b", ""]), (["--env", "MY_KEY"], ["", "k"])],
)
def test_push_stores_only_the_variables_that_it_was_allowed(uri, root, tmp_path, monkeypatch, flags, stored):
    monkeypatch.setenv("COLOUR", "red")
    monkeypatch.setenv("MY_KEY", "k")
    write_task(root / "a", {"task.toml": 'environment.env = {A = "${COLOUR:-}", B = "${MY_KEY:-}"}'})
    assert cli("push", root / "a", "--to", uri, *flags).exit_code == 0
    (manifest,) = (tmp_path / "dataset/manifests").iterdir()
    assert (
        list(variables.settle(json.loads(manifest.read_text())["environment"]["env"], {}).values()) == stored
    )


def names_in(uri):
    return [task.name for task in asyncio.run(datasets.read_index(Store(), uri)).tasks]


def test_a_dataset_follows_its_own_folder_and_says_what_changed(uri, root):
    cli("push", root, "--to", uri)
    shutil.rmtree(root / "b")
    write_task(root / "c", {"instruction.md": "New."})
    said = cli("push", root, "--to", uri).stderr
    assert "(--merge keeps such tasks): b" in said
    assert "replaced by a new version: c" in said
    assert names_in(uri) == ["a", "c"]


def test_tasks_from_elsewhere_go_only_when_told(uri, root, tmp_path):
    cli("push", root, "--to", uri)
    assert "would drop b, c" in str(cli("push", root / "a", "--to", uri).exception)
    other = write_task(tmp_path / "other/a", {"instruction.md": "Another."}).parent
    assert "would replace a" in str(cli("push", other, "--to", uri, "--merge").exception)
    assert names_in(uri) == ["a", "b", "c"]
    summary = json.loads(cli("push", other, "--to", uri, "--overwrite", "-o", "json").stdout)
    assert (summary["removed"], summary["replaced"], names_in(uri)) == (["b", "c"], ["a"], ["a"])
    assert asyncio.run(datasets.resolve(Store(), uri, "b", summary["earlierDigests"]["b"])).name == "b"


def test_a_push_of_refused_tasks_does_not_empty_a_dataset(uri, root):
    cli("push", root, "--to", uri)
    for name in "abc":
        write_task(root / name, {"task.toml": 'environment.os = "windows"'})
    assert "leave no task" in str(cli("push", root, "--to", uri).exception)
    cli("push", root, "--to", uri, "--merge")
    assert names_in(uri) == ["a", "b", "c"]


class Jittery(Store):
    """Lets other pushes run before and after each write, and can die there."""

    def __init__(self, seed, dies=0):
        super().__init__()
        self.random, self.dies = random.Random(seed), dies

    async def _turn(self):
        await asyncio.sleep(self.random.random() / 100)
        if self.random.random() < self.dies:
            raise StoreError("killed")

    async def put(self, uri, data):
        await self._turn()
        await super().put(uri, data)
        await self._turn()

    async def put_if_absent(self, uri, data):
        await self._turn()
        return await super().put_if_absent(uri, data)


@pytest.mark.parametrize("seed", range(6))
async def test_every_merge_that_ends_well_is_in_the_dataset(uri, tmp_path, seed):
    tasks = [write_task(tmp_path / f"t{number}") for number in range(8)]
    stores = [Jittery(seed * 10 + number, dies=0.1 * (number % 2)) for number in range(8)]
    pushes = (
        datasets.push(store, uri, task, policy=MERGE) for store, task in zip(stores, tasks, strict=True)
    )
    ends = await asyncio.gather(*pushes, return_exceptions=True)
    succeeded = {task.name for task, end in zip(tasks, ends, strict=True) if not isinstance(end, Exception)}
    assert {"t0", "t2", "t4", "t6"} <= succeeded
    assert succeeded <= {task.name for task in (await datasets.read_index(Store(), uri)).tasks}


async def test_of_two_mirrors_at_once_one_wins_and_the_other_is_told(uri, root):
    pushes = (
        datasets.push(
            Jittery(name), uri, root / name, policy=datasets.PushPolicy(folders.locator(root / name, []))
        )
        for name in "ab"
    )
    ends = await asyncio.gather(*pushes, return_exceptions=True)
    (won,) = [end for end in ends if not isinstance(end, WouldLoseTasks)]
    assert await datasets.read_index(Store(), uri) == won.index


async def test_a_stale_copy_of_the_index_hides_no_push(uri, root, tmp_path):
    await datasets.push(Store(), uri, root / "a")
    stale = (tmp_path / "dataset/index.json").read_bytes()
    await datasets.push(Store(), uri, root / "b", policy=MERGE)
    (tmp_path / "dataset/index.json").write_bytes(stale)
    assert (await datasets.resolve(Store(), uri, "b")).name == "b"


def test_a_damaged_index_is_replaced_only_when_told(uri, root, tmp_path):
    cli("push", root, "--to", uri)
    next((tmp_path / "dataset/index").iterdir()).write_text("{")
    assert "--overwrite" in str(cli("push", root, "--to", uri).exception)
    cli("push", root, "--to", uri, "--overwrite")
    assert names_in(uri) == ["a", "b", "c"]


async def test_nothing_is_pushed_to_a_store_that_ignores_conditional_writes(root):
    with scripted_s3() as server:
        server.conditional = False
        with pytest.raises(StoreRefused, match="ignores conditional writes"):
            await datasets.push(server.store(), "s3://bucket/set", root)
        assert len(server.objects) == 1
