"""An agent's folder, pushed to a store on disk. uv is real, and installs wheels that the tests write."""

import json
import re
import shutil
import subprocess
import sys

import pytest
from obstore.store import LocalStore

from rollyard.agents.prepare import prepare
from rollyard.client import agent_folder, agent_packages
from rollyard.formats.pod import AGENT_FOLDER
from rollyard.storage.store import Store
from rollyard.tasks import bundles
from rollyard.util.errors import RollyardError
from tests.support.wheels import write_wheel

SPEC = "command: [python, agent.py]\n"


class FolderStore(Store):
    def __init__(self, root):
        super().__init__()
        self._buckets["s3://bucket"] = LocalStore(root, mkdir=True)


class LocalConnection:
    def __init__(self, root):
        self.store = FolderStore(root)

    def dataset_uri(self, name):
        return f"s3://bucket/{name}"

    async def retried(self, call):
        return await call()


@pytest.fixture
def folder(tmp_path):
    def write(files):
        for path, content in ({"agent.yaml": SPEC, "agent.py": "print(1)\n"} | files).items():
            (tmp_path / "agent" / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "agent" / path).write_bytes(
                content if isinstance(content, bytes) else content.encode()
            )
        return tmp_path / "agent"

    return write


@pytest.fixture
def push(tmp_path, monkeypatch):
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "cache"))
    return lambda path, **overrides: agent_folder.push(LocalConnection(tmp_path / "store"), path, overrides)


def unpacked(tmp_path, digest):
    into = tmp_path / "unpacked"
    shutil.rmtree(into, ignore_errors=True)
    bundles.unpack(tmp_path / f"store/agents/bundles/{digest.removeprefix('sha256:')}.tar.gz", into, digest)
    [top] = into.iterdir()
    return {str(path.relative_to(top)): path for path in top.rglob("*") if path.is_file()}


async def test_the_digest_follows_the_files_and_neither_their_modes_nor_the_model(folder, push):
    first = (await push(path := folder({}))).folder.digest
    (path / "agent.py").chmod(0o600)
    moved = await push(path, model={"name": "m", "baseURL": "http://engine/v1"})
    assert (moved.folder.digest, moved.model.name) == (first, "m")
    assert (await push(folder({"agent.py": "print(2)\n"}))).folder.digest != first


async def test_keys_environments_tasks_and_ignored_files_stay_behind(folder, push, tmp_path):
    behind = [".env", "lib/.env.local", ".git/config", "env/pyvenv.cfg", "env/lib.py", "__pycache__/a.pyc"]
    behind += ["tasks/one/task.toml", "tasks/one/solution/solve.sh", "runs/1.json", "lib/notes.tmp"]
    sent = {
        ".gitignore": b"\xef\xbb\xbfruns/\r\n*.tmp\r\nbuilt.js\r\n",
        ".agentignore": "!built.js\n!.env.shared",
    }
    sent |= {"lib/.gitignore": "!keep.tmp"} | dict.fromkeys(["built.js", ".env.shared", "lib/keep.tmp"], "")
    spec = await push(folder(dict.fromkeys(behind, "") | sent))
    assert set(unpacked(tmp_path, spec.folder.digest)) == {"agent.py", *sent}


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (["python3", "./agent.py", "lib", "."], ["PYTHON", "F/agent.py", "lib", "."]),
        (
            ["agent.py", "lib/prompt.md", "answer.py"],
            ["PYTHON", "F/agent.py", "F/lib/prompt.md", "answer.py"],
        ),
        (["python", "-m", "lib"], ["PYTHON", "-m", "lib"]),
        (["./run"], ["F/run"]),
    ],
)
async def test_a_word_that_names_one_of_its_files_leads_to_it(folder, push, command, expected):
    path = folder({"agent.yaml": json.dumps({"command": command}), "lib/prompt.md": "", "run": "#!/bin/sh\n"})
    launch = prepare(await push(path), "agent", toolchain=True).launch
    python = launch.env["ROLLYARD_PYTHON"]
    assert [word.replace(python, "PYTHON").replace(AGENT_FOLDER, "F") for word in launch.command] == expected


async def test_files_saved_on_windows_work(folder, push, tmp_path):
    manifest = "kind: AgentSpec\r\nspec:\r\n  command: [./run]\r\n".encode("utf-16")
    spec = await push(folder({"agent.yaml": manifest, "run": b"\xef\xbb\xbf#!/bin/sh\r\ntrue\r\n"}))
    program = unpacked(tmp_path, spec.folder.digest)["run"]
    assert (program.read_bytes(), program.stat().st_mode & 0o777) == (b"#!/bin/sh\ntrue\n", 0o755)


async def test_dependencies_are_installed_once_for_each_kind_of_node(folder, push, tmp_path, monkeypatch):
    path = folder({"requirements.txt": "-r more.txt\n", "more.txt": "--no-index\n-f ../wheels\nfast\n"})
    for machine in ("x86_64", "aarch64"):
        write_wheel(tmp_path / "wheels", "fast", machine, tag=f"cp311-cp311-manylinux_2_28_{machine}")
    packages = (await push(path)).folder.packages
    texts = {name: unpacked(tmp_path, digest)["fast.py"].read_text() for name, digest in packages.items()}
    assert texts == {"x86_64": "x86_64", "aarch64": "aarch64"}

    monkeypatch.setattr(agent_packages, "install", lambda *_: pytest.fail("installed again"))
    key = agent_packages.requirements_key(path)
    assert (await push(folder({"agent.py": "edited = True\n"}))).folder.packages == packages
    assert agent_packages.requirements_key(folder({"more.txt": "slow\n"})) != key


async def test_a_pyproject_gives_the_dependencies_and_a_missing_wheel_rules_out_its_nodes(
    folder, push, tmp_path
):
    write_wheel(tmp_path / "wheels", "fast", "", tag="cp311-cp311-manylinux_2_28_x86_64")
    project = '[project]\nname = "a"\nversion = "1"\ndependencies = ["fast"]\n'
    path = folder({"pyproject.toml": project + '[tool.uv]\nno-index = true\nfind-links = ["../wheels"]\n'})
    assert list((await push(path)).folder.packages) == ["x86_64"]


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"agent.yml": SPEC}, "one agent.yaml"),
        ({"agent.yaml": ""}, "must hold an AgentSpec's spec"),
        ({"agent.yaml": "comand: [x]"}, "comand"),
        ({"agent.yaml": "preset: codex"}, "needs a model"),
        ({".gitignore": "agent.py"}, "would not be pushed"),
        ({"task.toml": ""}, "is a task"),
        ({"requirements.txt": "--no-index\nabsent\n"}, "absent"),
        ({"pyproject.toml": "[tool.poetry.dependencies]\nopenai = '*'"}, "no project.dependencies"),
        ({"pyproject.toml": "project = 1"}, "cannot read"),
    ],
)
async def test_a_folder_that_cannot_work_is_refused_with_the_reason(folder, push, files, words):
    with pytest.raises(RollyardError, match=re.escape(words)):
        await push(folder(files))


async def test_a_link_out_of_the_folder_is_refused(folder, push):
    (path := folder({})).joinpath("keys").symlink_to("../elsewhere")
    with pytest.raises(RollyardError, match="replace it with a copy"):
        await push(path)


async def test_a_lock_file_is_followed_and_a_stale_one_is_refused(folder, push, tmp_path):
    write_wheel(tmp_path / "wheels", "pure", "")
    project = '[project]\nname = "a"\nversion = "1"\nrequires-python = ">=3.11"\ndependencies = ["pure"]\n'
    project += '[tool.uv]\nno-index = true\nfind-links = ["../wheels"]\n'
    path = folder({"pyproject.toml": project})
    subprocess.run([sys.executable, "-m", "uv", "lock", "--python", sys.executable], cwd=path, check=True)
    assert "pure.py" in unpacked(tmp_path, (await push(path)).folder.packages["x86_64"])
    with pytest.raises(RollyardError, match="lock"):
        await push(folder({"pyproject.toml": project.replace('"pure"', '"pure>=0.5"')}))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
async def test_requirements_saved_on_windows_work(folder, push, tmp_path, encoding):
    write_wheel(tmp_path / "wheels", "pure", "")
    spec = await push(folder({"requirements.txt": "--no-index\r\n-f ../wheels\r\npure\r\n".encode(encoding)}))
    assert "pure.py" in unpacked(tmp_path, spec.folder.packages["x86_64"])
