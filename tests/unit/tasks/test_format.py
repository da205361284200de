"""Reading a task folder as Harbor does."""

import os

import pytest

from rollyard.formats.task import Artifact, Collect, Healthcheck, ProcessSettings
from rollyard.tasks import folders
from rollyard.tasks.errors import TaskError, Unsupported
from tests.support.task_folders import MINIMAL, Link, write_files, write_task

EVERYTHING = """
version = "1.0"
artifacts = ["/app/out", { source = "/var/log", destination = "logs", exclude = ["*.gz"] }]
[metadata]
made = 2024-01-02
odd = nan
[agent]
timeout_sec = 90
user = 1000
[verifier]
timeout_sec = "30"
user = "root"
env = { A = "b" }
[[verifier.collect]]
command = "dump"
[environment]
cpus = 0.5
memory = "2G"
storage = "512m"
gpus = 1
gpu_types = ["H100"]
allow_internet = false
workdir = "/srv"
[environment.healthcheck]
command = "true"
retries = 9
"""


def test_every_setting_reaches_the_manifest(read):
    task = read(toml=EVERYTHING)
    manifest, environment = task.manifest, task.manifest.environment
    assert task.warnings == []
    assert (environment.cpus, environment.memory_mb, environment.storage_mb) == (0.5, 2048, 512)
    assert (environment.gpus, environment.gpu_types, environment.network) == (1, ["H100"], False)
    assert (environment.workdir, environment.healthcheck) == ("/srv", Healthcheck(command="true", retries=9))
    assert manifest.agent == ProcessSettings(timeout_seconds=90, user="1000")
    assert manifest.verifier == ProcessSettings(timeout_seconds=30, user="root", env={"A": "b"})
    assert manifest.collect == [Collect(command="dump")]
    assert manifest.artifacts == [
        Artifact(source="/app/out"),
        Artifact(source="/var/log", destination="logs", exclude=["*.gz"]),
    ]
    assert manifest.metadata == {"made": "2024-01-02", "odd": "nan"}


@pytest.mark.parametrize(("mark", "encoding"), [("", "utf-8"), ("\ufeff", "utf-8"), ("\ufeff", "utf-16-le")])
def test_files_saved_on_windows_give_the_same_task(read, mark, encoding):
    files = MINIMAL | {"task.toml": EVERYTHING, "solution/solve.sh": "#!/bin/sh\ntrue\n"}
    saved = {name: (mark + text.replace("\n", "\r\n")).encode(encoding) for name, text in files.items()}
    assert read(saved).manifest == read(files).manifest


def test_data_and_a_deliberate_carriage_return_are_not_altered(read):
    data, script = b"\xef\xbb\xbfa\r\n", b"cat > dos <<END\nline\r\nEND\n"
    bundle = read({"tests/cases.sh": data, "setup_files/d": data, "solution/solve.sh": script}).bundle
    for path, expected in {
        "tests/cases.sh": data,
        "setup_files/d": data,
        "solution/solve.sh": script,
    }.items():
        with bundle[path].open() as file:
            assert file.read() == expected


GUID = "0a1b2c3d-1111-4222-8333-444455556666"


@pytest.mark.parametrize(
    ("line", "removed"),
    [
        (f"<!-- harbor-canary GUID {GUID} -->", True),
        (f"# terminal-bench-canary GUID {GUID}", True),
        (f"# My set, version 2. Canary string: {GUID}", True),
        (f"# our-canary: {GUID}", True),
        (f"<!-- our canary is {GUID} -->", True),
        ("# Canary: this must never appear in training sets", True),
        ("# Canary", False),
        ("# Roll out a canary release", False),
        ("## Canary string parser", False),
        ("# Defeat the stack canary in 64-bit code", False),
        ("# Split the training data for the canary model", False),
        (f"# Roll back the canary of tenant {GUID}", False),
        ("<!-- the canary listens on port 8080 -->", False),
        (f"<!-- canary GUID {GUID} --> Use Python. <!-- end -->", False),
    ],
)
def test_only_a_real_canary_string_is_removed(read, line, removed):
    text = f"{line}\n\nGo.\n"
    assert read({"instruction.md": text}).instruction == ("Go.\n" if removed else text)


@pytest.mark.parametrize("toml", ['[environment]\ndocker-image = "a"', '[enviroment]\ndocker_image = "a"'])
def test_an_error_that_a_misspelt_key_causes_names_it(read, toml):
    with pytest.raises(TaskError, match=r"has no environment.*nearest known key is environment"):
        read({"environment/Dockerfile": None}, toml=toml)


@pytest.mark.parametrize(
    "name", ["no\u00a0break", "\u5168\u3000\u89d2", "\u0645\u06cc\u200c\u0631", "a\u200db"]
)
def test_a_name_may_have_any_space_or_joiner(tmp_path, name):
    write_task(tmp_path / name)
    assert [folders.read(each).manifest.name for each in folders.find(tmp_path)] == [name]


def test_only_leading_canary_comments_are_stripped(read):
    text = "<!-- CANARY 1 -->\n# harbor-canary 2\n\n# Title\n# canary 3\n"
    assert read({"instruction.md": text}).instruction == "# Title\n# canary 3\n"


@pytest.mark.parametrize(
    ("toml", "nearest"),
    [
        ("[agent]\ntimeout_secs = 1", "agent.timeout_sec"),
        ("[enviroment]\ncpus = 1", "environment"),
        ('docker_image = "a"', "environment.docker_image"),
        ('[[verifier.collect]]\ncommand = "a"\nusr = "b"', "verifier.collect.user"),
        ("[environment]\nmemory = 2048", "memory_mb"),
        ('docker-image = "a"', "environment.docker_image"),
        ('[environment]\nimage = "a"', "environment.docker_image"),
        ("[agent]\nallowInternet = false", "environment.allow_internet"),
        ("[verifier]\ntimeout = 1", "verifier.timeout_sec"),
    ],
)
def test_an_ignored_key_is_warned_of_with_the_nearest_known_one(read, toml, nearest):
    (warning,) = read(toml=toml).warnings
    assert warning.endswith(f" {nearest}")


@pytest.mark.parametrize(
    ("files", "feature"),
    [
        ({"task.toml": 'environment.os = "Windows"'}, "windows"),
        ({"task.toml": 'environment.tpu = {type = "v4", topology = "2x2"}'}, "tpu"),
        ({"trajectory.json": "{}"}, "prior-trajectory"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(read, files, feature):
    with pytest.raises(Unsupported, match=feature) as caught:
        read(files)
    assert caught.value.features == [feature]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"task.toml": None}, "task.toml is missing"),
        ({"task.toml": "[agent"}, "not valid TOML"),
        ({"task.toml": b"a = '\xe9'"}, "not UTF-8 at line 1"),
        ({"task.toml": "agent.timeout_sec = -1"}, "agent.timeout_sec"),
        ({"task.toml": "environment.cpus = nan"}, "environment.cpus"),
        ({"task.toml": "environment.env.A = 1"}, "environment.env"),
        ({"task.toml": 'environment.memory = "lots"'}, "not a size"),
        ({"task.toml": 'environment = {memory = "1G", memory_mb = 5}'}, "keep only memory_mb"),
        ({"task.toml": 'environment.workdir = "app"'}, "absolute"),
        ({"task.toml": 'artifacts = ["/a/../b"]'}, "without '..'"),
        ({"task.toml": "metadata.a = " + "[" * 5000 + "]" * 5000}, "nested"),
        ({"task.toml": "a.'b'." * 40_000 + "c = 1"}, "nested"),
        (
            {"environment/Dockerfile": "FROM a\nENV " + " ".join(f"v{n}=1" for n in range(501))},
            "500 variables",
        ),
        ({"task.toml": "#" * 300_000}, "the limit is 256 KiB"),
        ({"task.toml": f"metadata.a = '{'x' * 70_000}'"}, "the limit is 64 KiB"),
        ({"instruction.md": "# harbor-canary\n"}, "instruction.md is empty"),
        ({"tests/test.sh": None}, "tests/test.sh is missing"),
        ({"environment/Dockerfile": None}, "has no environment"),
        ({"environment/Dockerfile": "RUN true"}, "no FROM"),
        ({"instruction.md": Link("/etc/hostname")}, "leaves the task's folder"),
        ({"tests/out": Link("../../other")}, "leaves the task's folder"),
        ({"task.toml": Link("task.toml")}, "loop"),
        (
            {"tests/big": f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n"},
            "LFS",
        ),
        (
            {"placements.json": '{"placements": [{"source": "tests", "destination": "/a"}]}'},
            "in setup_files/",
        ),
    ],
)
def test_a_broken_task_names_its_cause(read, files, cause):
    with pytest.raises(TaskError, match=cause):
        read(files)


def test_a_pipe_is_refused_without_being_opened(tmp_path):
    os.mkfifo(write_task(tmp_path) / "tests/pipe")
    with pytest.raises(TaskError, match="not a regular file"):
        folders.read(folders.Folder("t", tmp_path))


def test_environment_is_uploaded_only_with_an_image_and_no_dockerfile(read):
    files = {"task.toml": 'environment.docker_image = "a"', "environment/data": "x"}
    assert "environment/data" not in read(files).bundle
    task = read(files | {"environment/Dockerfile": None})
    assert task.manifest.environment.upload == "environment"
    assert "environment/data" in task.bundle


@pytest.mark.parametrize(
    ("files", "image", "has_tests"),
    [
        (
            {"task.toml": 'verifier.environment.docker_image = "grader"', "tests/test.sh": None},
            "grader",
            False,
        ),
        ({"task.toml": 'verifier.environment_mode = "separate"', "tests/Dockerfile": "FROM a"}, None, False),
        ({"task.toml": 'environment.docker_image = "main"\nverifier.environment.cpus = 2'}, "main", True),
    ],
)
def test_a_separate_verifier_with_its_own_image_carries_its_tests(read, files, image, has_tests):
    task = read(files)
    assert task.manifest.separate
    assert task.manifest.verifier_environment.image == image
    assert ("tests/test.sh" in task.bundle) == has_tests


def test_harborignore_hides_files_of_tests(read):
    files = {
        "tests/.harborignore": "cache/\n*.log\n!keep.log\n",
        "tests/cache/a": "",
        "tests/a.log": "",
        "tests/keep.log": "",
    }
    assert {path for path in read(files).bundle if "/" in path} == {"tests/test.sh", "tests/keep.log"}


def test_a_link_stays_a_link_within_its_folder_and_becomes_a_copy_across_folders(read):
    files = {"tests/near": Link("test.sh"), "tests/far": Link("../environment"), "environment/lib.py": "x"}
    bundle = read(files).bundle
    assert [bundle[path].kind for path in ("tests/near", "tests/far", "tests/far/lib.py")] == [
        "link",
        "folder",
        "file",
    ]


def test_placed_data_leaves_setup_files_when_the_agent_is_not_root(read):
    placements = '{"placements": [{"source": "setup_files/d", "destination": "/root/", "chmod": "600"}]}'
    files = {"setup_files/d/secret": "", "setup_files/open": "", "placements.json": placements}
    assert "setup_files/d/secret" in read(files).bundle
    task = read(files, toml='agent.user = "dev"')
    assert {"setup_files/open", "placed/d/secret"} <= task.bundle.keys()
    assert "setup_files/d" not in task.bundle
    assert [(each.source, each.chmod) for each in task.manifest.environment.placements] == [
        ("placed/d", 0o600)
    ]


def test_tasks_are_found_at_any_depth_and_named_by_their_path(tmp_path):
    for name in ("b/x", "a/x", "a/x/environment/inner", ".git/x"):
        write_task(tmp_path / name)
    write_task(tmp_path / "no-toml", {"task.toml": None})
    write_files(tmp_path, {"a/loop": Link(".."), "linked": Link("b/x")})
    assert [each.name for each in folders.find(tmp_path)] == ["a/x", "b/x", "linked", "no-toml"]
    assert [each.name for each in folders.find(tmp_path / "a/x")] == ["x"]
    with pytest.raises(TaskError, match="holds no task"):
        list(folders.find(tmp_path / "b/x/tests"))


@pytest.mark.parametrize(("line", "warned"), [("", True), ("COPY docker-compose.yml /app/", False)])
def test_a_compose_file_spelled_yml_gets_a_warning_unless_it_is_data(tmp_path, line, warned):
    files = {
        "environment/Dockerfile": f"FROM debian\n{line}",
        "environment/docker-compose.yml": "services: {}",
    }
    task = folders.read(folders.Folder("t", write_task(tmp_path, files)))
    assert any("docker-compose.yml is ignored" in each for each in task.warnings) == warned
