"""Real git, against repositories that this file serves on loopback."""

import asyncio
import ssl
import subprocess
import threading

import pytest

from rollyard.helpers import importer
from tests.support.git_server import serve
from tests.support.repositories import git as run_git


def write_task(folder, toml=""):
    (folder / "tests").mkdir(parents=True)
    (folder / "instruction.md").write_text("Do it.")
    (folder / "tests/test.sh").write_text("true")
    (folder / "task.toml").write_text(f'[environment]\ndocker_image = "task"\n{toml}')


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    root = tmp_path_factory.mktemp("served")
    repository = root / "tasks"
    write_task(repository / "-suite/one", '[verifier.env]\nKEY = "${AWS_SECRET_ACCESS_KEY:-unset}"\n')
    (repository / "link").symlink_to("-suite")
    run_git(repository, "init", "-b", "main")
    run_git(repository, "add", ".")
    run_git(repository, "commit", "-m", "First")
    run_git(repository, "tag", "-a", "v1", "-m", "First")
    write_task(repository / "-suite/two")
    (repository / "-suite/two/instruction.md").unlink()
    (repository / "-suite/two/instruction.md").symlink_to("/proc/self/environ")
    run_git(repository, "add", ".")
    run_git(repository, "commit", "-m", "Second")
    run_git(repository, "checkout", "-b", "nested")
    for path in ("-suite/one/tests/vendor", "tools"):
        run_git(repository, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},{path}")
    run_git(repository, "commit", "-m", "Submodules")
    run_git(repository, "checkout", "main")
    server = serve(root, ("127.0.0.1", 0), token="s3cr:t/@")
    threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
    yield f"http://127.0.0.1:{server.server_port}", run_git(repository, "rev-parse", "main~", "main").split()
    server.shutdown()
    server.server_close()


@pytest.fixture
def run_import(served, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "the-stores-own-key")

    def run(area="public", secret=None, **fields):
        for folder in ("work", "secret"):
            (tmp_path / folder).mkdir()
        for key, value in (secret or {}).items():
            (tmp_path / "secret" / key).write_bytes(value.encode())
        given = {"url": f"{served[0]}/{area}/tasks", "secret": str(tmp_path / "secret") if secret else None}
        request = importer.ImportRequest(prefix=f"file://{tmp_path}/out", retry_seconds=0, **given | fields)
        return asyncio.run(importer.run(request, tmp_path / "work"))

    return run


@pytest.mark.parametrize(("ref", "commit"), [(None, 1), ("main", 1), ("v1", 0), ("refs/tags/v1", 0), (0, 0)])
def test_a_ref_is_pinned_to_its_commit(served, run_import, ref, commit):
    assert run_import(ref=served[1][0] if ref == 0 else ref).commit == served[1][commit]


def test_nothing_of_the_importers_environment_reaches_the_dataset(run_import, tmp_path):
    assert run_import(path="./-suite/").commit
    (manifest,) = (tmp_path / "out").rglob("manifests/*")
    assert "the-stores-own-key" not in manifest.read_text()
    assert '"name":"AWS_SECRET_ACCESS_KEY"' in manifest.read_text()
    (page,) = (tmp_path / "out").rglob("index/*")
    assert '"broken":[{"name":"two"' in page.read_text()


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"ref": "nope"}, "cannot fetch ref 'nope'"),
        ({"ref": "f" * 40}, "a whole commit id"),
        ({"ref": "--upload-pack=false"}, "cannot fetch ref '--upload-pack=false'"),
        ({"ref": "nested"}, "-suite/one/tests/vendor is a submodule"),
        ({"path": "nope"}, "has no folder 'nope'"),
        ({"path": "link"}, "has no folder 'link'"),
        ({"path": "*"}, "has no folder '*'"),
        ({"path": "-suite/one/tests"}, "holds no task"),
        ({"area": "private"}, "check git.url and git.secretRef"),
        ({"area": "private", "secret": {"password": "wrong-token"}}, "Authentication failed"),
        ({"area": "private", "secret": {"token": "x"}}, "has no `password`"),
        ({"url": "git@127.0.0.1:tasks"}, "`identity` and `known_hosts`"),
    ],
)
def test_a_failure_names_its_cause(run_import, fields, words):
    answer = run_import(**fields)
    assert answer.commit is None
    assert words in answer.error
    assert "wrong-token" not in answer.error


def test_a_token_works_as_people_save_it(served, run_import):
    assert run_import("private", {"password": "\ufeffs3cr:t/@\r\n"}).commit == served[1][1]


@pytest.mark.parametrize("trusted", [True, False])
def test_a_private_authority_is_trusted_only_when_the_secret_holds_it(run_import, tmp_path, trusted):
    write_task(tmp_path / "solo")
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Only"]):
        run_git(tmp_path / "solo", *arguments)
    request = (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out crt -subj /CN=test"
    )
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(["openssl", *request.split(), *names], cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "crt", tmp_path / "key")
    with serve(tmp_path, ("127.0.0.1", 0), token="t") as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        secret = {"password": "t"} | ({"ca.crt": (tmp_path / "crt").read_text()} if trusted else {})
        answer = run_import(url=f"https://127.0.0.1:{server.server_port}/private/solo", secret=secret)
        server.shutdown()
    if trusted:
        assert '"name":"solo"' in next((tmp_path / "out").rglob("manifests/*")).read_text()
    else:
        assert "certificate" in answer.error
