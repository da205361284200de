import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from rollyard.cli.main import build
from rollyard.storage.store import Store, StoreError
from rollyard.tasks import bundles, datasets
from rollyard.tasks.datasets import index
from rollyard.tasks.errors import TaskError
from rollyard.tasks.inline import push_inline
from tests.support.task_folders import write_task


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
    first = (await datasets.push(store, uri, root)).tasks[0]
    write_task(root / "a", {"task.toml": "agent.timeout_sec = 5"})
    await datasets.push(store, uri, root)
    assert sum("/bundles/" in each for each in store.written) == 4
    assert (await datasets.resolve(store, uri, "a")).agent.timeout_seconds == 5
    assert [each.name for each in (await datasets.push(store, uri, root / "b")).tasks] == ["b"]
    assert (await datasets.resolve(store, uri, "a", first.digest)).agent.timeout_seconds is None
    with pytest.raises(TaskError, match="is a version of task 'a'"):
        await datasets.resolve(store, uri, "b", first.digest)


async def test_merge_keeps_the_other_tasks(uri, root):
    await datasets.push(Store(), uri, root / "a")
    merged = await datasets.push(Store(), uri, root / "b", merge=True)
    assert [each.name for each in merged.tasks] == ["a", "b"]
    assert await datasets.read_index(Store(), uri) == merged


@pytest.mark.parametrize("writes", [0, 3, 6, 7])
async def test_a_push_that_dies_changes_nothing_and_the_next_goes_on(uri, root, writes):
    before = await datasets.push(Store(), uri, root)
    for name in "abc":
        write_task(root / name, {"instruction.md": "Changed."})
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
    write_task(root / "b", {"environment/docker-compose.yaml": ""})
    write_task(root / "d", {"task.toml": "["})
    listed = json.loads(cli("list", root, "-o", "json").stdout)
    assert [each["status"] for each in listed["tasks"]] == ["Ready", "Unsupported", "NeedsImage", "Broken"]
    printed = cli("list", root, "--strict")
    assert printed.exit_code == 1
    assert "unknown key [red]\\x1b[2J" in printed.stderr
    assert f"no image yet for 1 task (run `rollyard tasks build {root}`): c" in printed.stderr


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
    assert list(json.loads(manifest.read_text())["environment"]["env"].values()) == stored


def test_push_names_the_tasks_that_it_drops(uri, root):
    cli("push", root, "--to", uri)
    assert "(--merge keeps such tasks): b, c" in cli("push", root / "a", "--to", uri).stderr
