"""The same tasks under Harbor itself, on Docker, and under Rollyard: the same values and the same rewards."""

import json
import shutil
import subprocess

import pytest

from hack.dev import images
from tests.cluster.harness import unique
from tests.real.harbor import agreement, engine
from tests.real.harbor.tasks import ENVIRONMENT_TASKS, VARIABLES
from tests.support.building import build_flags
from tests.support.feature_tasks import FEATURE_TASKS
from tests.support.task_folders import write_files, write_task

TASKS = ENVIRONMENT_TASKS | FEATURE_TASKS
EXPECTED = {
    agent: {name: getattr(task, agent) for name, task in TASKS.items()} for agent in ("oracle", "nop")
}
NETWORKS = [
    'environment.allow_internet = false\nverifier.network_mode = "public"',
    'agent = {network_mode = "allowlist", allowed_hosts = ["*.A.test.", "192.0.2.0/24", "2001:DB8:0::1"]}',
    'environment.network_mode = "no-network"\nverifier.environment.docker_image = "i"',
    'environment = {memory = "1.5G", storage = "512m", cpus = 2.0, gpus = 1}\nagent.user = 0',
]


@pytest.fixture(scope="module")
def tasks(tmp_path_factory):
    root, image = tmp_path_factory.mktemp("harbor") / "tasks", images.ensure("task")
    for name, task in TASKS.items():
        write_files(root / name, {path: text.replace("IMAGE", image) for path, text in task.files.items()})
    return root


def test_both_read_the_same_values(tasks, tmp_path):
    for number, toml in enumerate(NETWORKS):
        write_task(tmp_path / str(number), {"task.toml": toml})
    found = dict(agreement.compare(tasks)) | dict(agreement.compare(tmp_path))
    assert found == {name: {} for name in (*TASKS, *map(str, range(len(NETWORKS))))}


def test_harbor_gives_these_rewards(tasks, tmp_path, tested):
    harbor, rewards, logs = engine.harbor_python().with_name("harbor"), {}, []
    with engine.docker(images.build("task")) as env:
        env |= VARIABLES | {"HARBOR_TELEMETRY": "0", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}

        def run(*command):
            done = subprocess.run(command, env=env, capture_output=True, text=True, cwd=tmp_path)
            assert done.returncode == 0, done.stdout + done.stderr
            return done.stdout

        tested("Harbor", run(harbor, "--version"))
        tested("Docker Engine", run("docker", "version", "--format", "{{.Server.Version}}"))
        tested("Docker Compose", run("docker", "compose", "version"))
        for agent in EXPECTED:
            run(
                harbor,
                "run",
                "-p",
                tasks,
                "-a",
                agent,
                "-e",
                "docker",
                "-y",
                "-n",
                "6",
                "-o",
                tmp_path / agent,
            )
            trials = [json.loads(path.read_text()) for path in (tmp_path / agent).glob("*/*/result.json")]
            logs += [str(each["exception_info"])[:1500] for each in trials if each["exception_info"]]
            rewards[agent] = {
                each["task_name"]: ((each["verifier_result"] or {}).get("rewards") or {}).get("reward")
                for each in trials
            }
    logs += [path.read_text() for path in tmp_path.glob("oracle/*/*/verifier/test-stdout.txt")]
    assert rewards == EXPECTED, "\n".join(logs)


def test_rollyard_gives_the_same(cluster, tasks, tmp_path):
    copy, name = shutil.copytree(tasks, tmp_path / "tasks"), unique("harbor")
    cluster.cli("tasks", "build", copy, *build_flags(), timeout=900)
    cluster.apply({"kind": "Secret", "metadata": {"name": name}, "stringData": {"word": VARIABLES["WORD"]}})
    variables = f"--secret=WORD={name}/word", f"--env=PORT={VARIABLES['PORT']}"
    cluster.cli(
        "run", copy, "-a", "oracle", "-a", "nop", "--name", name, *variables, check=False, timeout=900
    )
    rollouts, rewards = cluster.list("Rollout", f"rollyard.dev/benchmark={name}"), {}
    for each in rollouts:
        task = each["spec"]["task"]["dataset"]["name"]
        rewards.setdefault(each["status"]["agent"], {})[task] = each["status"].get("reward")
    assert rewards == EXPECTED, [each["status"]["message"] for each in rollouts]
