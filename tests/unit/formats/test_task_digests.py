"""A task's digest keys datasets, checks and baselines, so it must be what version 1 computed."""

from pathlib import Path

from rollyard.tasks import folders

TOML = """\
artifacts = ["/app/out", {source = "/var/log/app", destination = "logs", exclude = ["*.tmp"]}]
[metadata]
category = "sample"
[agent]
timeout_sec = 90
user = "dev"
[verifier]
timeout_sec = 30
env = {STRICT = "1"}
collect = [{command = "sync"}]
[environment]
docker_image = "registry.example/task:1"
workdir = "/app"
cpus = 2
memory_mb = 512
env = {LANG = "C.UTF-8"}
healthcheck = {command = "true"}
"""
FILES = {
    "task.toml": TOML,
    "instruction.md": "# Add\n\nWrite the sum to /app/out.\n",
    "tests/test.sh": "#!/bin/bash\ngrep -qx 3 /app/out && echo 1 > /logs/verifier/reward.txt\n",
    "solution/solve.sh": "#!/bin/bash\necho 3 > /app/out\n",
    "setup_files/numbers.txt": "1\n2\n",
}


def digest(folder):
    return folders.read(folders.Folder("sum", folder)).manifest.digest


def test_a_task_that_uses_every_part_of_the_manifest_keeps_its_digest(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    assert digest(tmp_path) == "sha256:9ee607dced6839c74d72ac5dcb91977ddb603414b33b0a01ab57ba2447551564"


def test_a_patched_task_keeps_its_digest():
    assert (
        digest(Path(__file__).parent / "v1/tasks/patched")
        == "sha256:9acbcca624c242f568fcf8f92f89f145afb7f7ae4f4183f54df02481b9e68ad1"
    )
