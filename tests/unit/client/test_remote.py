"""Real git, against repositories on this disk and on loopback."""

import json
import threading

import pytest

from rollyard.api.benchmark import Select
from rollyard.cli import task_source
from rollyard.client import remote
from rollyard.client.remote import RemoteFolder
from rollyard.util.errors import RollyardError
from tests.support.git_server import serve
from tests.support.repositories import commit_all, git
from tests.support.small_tasks import write_task


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served") / "tasks"
    write_task(folder / "easy/one", "image", instruction="First\n")
    first = commit_all(folder)
    git(folder, "tag", "-a", "v1", "-m", "First")
    write_task(folder / "easy/two", "image")
    return folder, first, commit_all(folder)


@pytest.fixture
def server(repository, monkeypatch, tmp_path):
    """Its URL. It stands for a host that the cluster can reach, and the user's git knows its token."""
    with serve(repository[0].parent, ("127.0.0.1", 0), token="t0ken") as served:
        threading.Thread(target=served.serve_forever, args=[0.01], daemon=True).start()
        helper = "!f() { echo username=u; echo password=t0ken; }; f"
        (tmp_path / "gitconfig").write_text(f'[credential]\nhelper = "{helper}"\n[core]\nautocrlf = true\n')
        monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
        monkeypatch.setattr(remote, "is_on_this_machine", lambda url: False)
        yield f"http://127.0.0.1:{served.server_port}"
        served.shutdown()


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("git+https://h/o/r.git", ("https://h/o/r.git", None, "")),
        ("git+https://h/o/r@feature/x#./sets/a/", ("https://h/o/r", "feature/x", "sets/a")),
        ("git+ssh://git@h:22/r#subdirectory=a", ("ssh://git@h:22/r", None, "a")),
        ("git+git@h:o/r.git@v1", ("git@h:o/r.git", "v1", "")),
        ("git+file:///srv/r@v1", ("file:///srv/r", "v1", "")),
    ],
)
def test_a_git_url_is_split(text, parts):
    assert remote.parse_git(text) == RemoteFolder(*parts)


@pytest.mark.parametrize("text", ["git+", "git+tasks", "git+https://h/r@", "https://h/r.git", "git@h:r"])
async def test_any_other_spelling_is_shown_the_form(text):
    with pytest.raises(RollyardError, match=r"as git\+URL"):
        await remote.find(text, None)


@pytest.mark.parametrize(
    ("url", "here"),
    [
        *(
            (url, True)
            for url in ("file:///r", "/r", "http://localhost:1/r", "git://[::1]/r", "http://127.1.0.1/r")
        ),
        *((url, False) for url in ("https://git.test/r", "git@git.test:r", "http://10.0.0.1/r")),
    ],
)
def test_which_urls_only_this_machine_can_read(url, here):
    assert remote.is_on_this_machine(url) is here


@pytest.mark.parametrize(("ref", "commit"), [("", 2), ("@main", 2), ("@v1", 1)])
async def test_the_cluster_imports_a_public_repository_at_a_commit(repository, server, ref, commit):
    source = await remote.for_cluster(await remote.find(f"git+{server}/public/tasks{ref}#easy", None), None)
    assert source.dump() == {"url": f"{server}/public/tasks", "ref": repository[commit], "path": "easy"}


async def test_a_name_becomes_a_benchmark_that_any_cluster_can_run(repository, server, tmp_path):
    listed = [
        {"name": name, "git_url": f"{server}/public/tasks", "path": f"easy/{name}"} for name in ("two", "one")
    ]
    (tmp_path / "r.json").write_text(json.dumps([{"name": "set", "version": "2.0", "tasks": listed}]))
    request = task_source.TaskRequest(["set"], Select(limit=1), registry=str(tmp_path / "r.json"))
    chosen = await task_source.choose(None, request)
    assert chosen.fields == {
        "git": {"url": f"{server}/public/tasks", "ref": repository[2], "path": "easy"},
        "select": {"names": ["one", "two"], "limit": 1},
    }
    assert chosen.tags == {"dataset": "set@2.0", "commit": repository[2]}


async def test_a_missing_ref_is_named_before_anything_starts(server):
    with pytest.raises(RollyardError, match="has no ref 'nope'"):
        await remote.for_cluster(await remote.find(f"git+{server}/public/tasks@nope", None), None)


async def test_a_private_repository_is_read_here_unless_a_secret_is_named(repository, server, tmp_path):
    tasks = await remote.find(f"git+{server}/private/tasks@v1", None)
    assert await remote.for_cluster(tasks, None) is None
    assert (await remote.for_cluster(tasks, "git")).dump().items() >= {
        "ref": repository[1],
        "secretRef": {"name": "git"},
    }.items()
    (folder,), (origin,) = await remote.check_out(tasks, tmp_path)
    assert (folder.name, origin.ref, origin.commit) == ("easy/one", "v1", repository[1])
    assert (folder.path / "instruction.md").read_bytes() == b"First\n"


async def test_a_password_in_the_url_stays_here(server, tmp_path):
    with_login = server.replace("://", "://u:t0ken@")
    tasks = await remote.find(f"git+{with_login}/private/tasks", None)
    assert await remote.for_cluster(tasks, None) is None
    assert (await remote.check_out(tasks, tmp_path))[1][0].url == f"{server}/private/tasks"
    with pytest.raises(RollyardError, match="cannot read") as caught:
        await remote.check_out(await remote.find(f"git+{with_login}/private/none", None), tmp_path)
    assert "t0ken" not in str(caught.value)


async def test_a_name_may_span_commits_and_local_folders(repository, tmp_path):
    folder, first, second = repository
    write_task(tmp_path / "beside", "image")
    listed = [
        {"name": "old", "git_url": f"file://{folder}", "git_commit_id": first, "path": "easy/one"},
        {"name": "new", "git_url": f"file://{folder}", "git_commit_id": "HEAD", "path": "easy/two"},
        {"name": "own", "path": "beside"},
    ]
    (tmp_path / "r.json").write_text(json.dumps([{"name": "mix", "version": "1", "tasks": listed}]))
    tasks = await remote.find("mix", str(tmp_path / "r.json"))
    assert await remote.for_cluster(tasks, None) is None
    found, origins = await remote.check_out(tasks, tmp_path)
    assert sorted(each.name for each in found if (each.path / "task.toml").exists()) == ["new", "old", "own"]
    assert {origin.commit for origin in origins} == {first, second}


async def test_one_folder_of_a_large_repository_is_fetched_alone_and_at_once(tmp_path):
    write_task(tmp_path / "all/wanted/one", "image")
    write_task(tmp_path / "all/other/two", "image", instruction="Never fetched.")
    commit_all(tmp_path / "all")
    git(tmp_path / "all", "config", "uploadpack.allowFilter", "true")
    (folder,), _ = await remote.check_out(
        await remote.find(f"git+file://{tmp_path}/all#wanted", None), tmp_path
    )
    assert (folder.path / "tests/test.sh").is_file()
    (fetched,) = tmp_path.glob("tmp*/git")
    assert len(list(fetched.glob("objects/pack/*.pack"))) == 2
    present = git(fetched, "cat-file", "--batch-all-objects", "--batch-check")
    assert git(tmp_path / "all", "rev-parse", "HEAD:other/two/instruction.md") not in present
