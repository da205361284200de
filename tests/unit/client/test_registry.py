import functools
import json
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from rollyard.client import registry, remote
from rollyard.util.errors import RollyardError


def entry(version="1.0", name="suite", **fields):
    task = {"name": "a", "git_url": "https://git.test/r.git", "git_commit_id": "f" * 40, "path": "sets/a"}
    return {"name": name, "version": version, "description": "", "tasks": [task]} | fields


@pytest.fixture
def file(tmp_path):
    def write(rows, encoding="utf-8"):
        (tmp_path / "registry.json").write_text(json.dumps(rows, indent=1), encoding, newline="\r\n")
        return str(tmp_path / "registry.json")

    return write


@pytest.fixture
def url(tmp_path):
    with HTTPServer(
        ("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/registry.json"
        server.shutdown()


@pytest.mark.parametrize(
    ("versions", "chosen"),
    [(["2.0", "head", "10.0"], "head"), (["2.0", "10.0", "parity"], "10.0"), (["lite", "parity"], "parity")],
)
async def test_without_a_version_it_chooses_as_harbor_does(file, versions, chosen):
    assert (await registry.look_up(file([entry(each) for each in versions]), "suite", None)).version == chosen


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
async def test_a_registry_is_read_as_saved_and_beside_a_bad_entry(file, encoding):
    found = await remote.find("suite@1.0", file([{"name": "other"}, entry()], encoding))
    assert found.repositories == [remote.RemoteFolder("https://git.test/r.git", "f" * 40, "sets", {"a": "a"})]


@pytest.mark.parametrize(
    ("rows", "asked", "words"),
    [
        ([entry()], "suit", "no task set 'suit': it has suite"),
        ([entry("1.0"), entry("2.0")], "suite@2", "no version '2' of suite: it has 2.0, 1.0"),
        ({"datasets": []}, "suite", "must be a list"),
        ([entry(2.0)], "suite", r"Expected `str`.*version"),
        ([entry(tasks=[])], "suite", "lists no task"),
        ([entry(), entry(tasks=[])], "suite", "twice"),
        ([entry(tasks=[{"name": "a", "path": p} for p in "xy"])], "suite", "two tasks named 'a'"),
        ([entry(tasks=[{"name": "a", "git_url": "u", "path": "../x"}])], "suite", "leaves the repository"),
    ],
)
async def test_a_fault_is_named(file, rows, asked, words):
    with pytest.raises(RollyardError, match=words):
        await remote.find(asked, file(rows))


async def test_a_registry_on_a_server_is_the_default_when_no_folder_has_the_name(
    file, url, monkeypatch, tmp_path
):
    monkeypatch.setattr(registry, "HARBOR", url)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(RollyardError, match=r"there is no folder suite, and .* answers 404"):
        await remote.find("suite", None)
    file([entry(metrics=[{"type": "max"}])])
    found = await remote.find("suite", None)
    assert (found.label, found.warnings) == (
        "suite@1.0",
        ["suite@1.0 defines its score by max; ours is the mean"],
    )
    (tmp_path / "suite").mkdir()
    assert await remote.find("suite", None) is None
    assert await remote.find("./missing", None) is None


@pytest.mark.parametrize("source", [None, "file:///srv/private", "/srv/private"])
async def test_a_server_cannot_have_this_machines_files_pushed(file, url, source):
    file([entry(tasks=[{"name": "a", "git_url": source, "path": "a"}])])
    with pytest.raises(RollyardError, match="names files of this machine"):
        await remote.find("suite", url)
