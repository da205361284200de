"""Harbor folders, pushed with the CLI and run from the store."""

import json

import pytest

from tests.cluster.harness import reward_if, unique
from tests.support.task_folders import Mode, write_files, write_task

ODD_NAME = "shard 1/=1+1 %2F?#é"
ORACLE = {"preset": "oracle"}


def windows(text):
    return "\ufeff" + text.replace("\n", "\r\n")


def tasks(image):
    toml = f'[environment]\ndocker_image = "{image}"\n'
    plain = {"task.toml": toml, "environment/Dockerfile": None}
    return {
        ODD_NAME: plain
        | {
            "setup_files/version": "first",
            "environment/uploaded.sh": Mode(0o755),
            "tests/test.sh": reward_if("test -x /app/uploaded.sh"),
        },
        "windows": plain
        | {
            "task.toml": windows(
                toml + 'workdir = "/srv/new"\n[solution.env]\nWORD = "${WORD_FOR_TEST:-crlf}"\n'
            ),
            "instruction.md": windows("# harbor-canary\n\nWrite the word.\n"),
            "setup_files/data.csv": b"a\r\n",
            "solution/solve.sh": windows('#!/bin/bash\nset -e\necho "$WORD" > word\n'),
            "tests/test.sh": windows(
                reward_if('[ "$(cat /srv/new/word)" = crlf ] && [ "$(wc -c < /setup_files/data.csv)" = 3 ]')
            ),
        },
        "entrypoint": {
            "task.toml": toml
            + '[environment.healthcheck]\ncommand = "test -f /app/seen"\ninterval_sec = 1\nretries = 60\n',
            "environment/Dockerfile": 'FROM debian\nENTRYPOINT ["/start.sh"]\nCMD ["ignored"]\n',
            "setup_files/start.sh": Mode(
                0o755, '#!/bin/sh\nrm /start.sh; echo "$*" > /app/seen; exec "$@"\n'
            ),
            "placements.json": '{"placements": [{"source": "setup_files/start.sh", "destination": "/"}]}',
        },
        "compose": plain | {"environment/docker-compose.yaml": "services: {main: {privileged: true}}\n"},
        "broken": plain | {"task.toml": "[agent\n"},
        "unbuilt": {"environment/Dockerfile": "FROM localhost/rollyard/missing\n"},
    }


@pytest.fixture(scope="module")
def pushed(cluster, tmp_path_factory):
    root = tmp_path_factory.mktemp("datasets") / unique("set")
    for name, files in tasks(cluster.task_image).items():
        write_task(root / name, files)
    first = cluster.cli("tasks", "push", root, "-o", "json")
    write_files(root / ODD_NAME, {"setup_files/version": "second"})
    second = cluster.cli("tasks", "push", root, "-o", "json")
    return root, json.loads(first.stdout), json.loads(second.stdout), second.stderr


@pytest.fixture(scope="module")
def runs(cluster, pushed):
    _, first, _, _ = pushed
    old = next(task["digest"] for task in first["tasks"] if task["name"] == ODD_NAME)

    def run(agent, name, **pin):
        return cluster.run(
            agent, name="dataset", task={"dataset": {"uri": first["uri"], "name": name, **pin}}
        )

    return {
        "by name": run("cat /setup_files/version", ODD_NAME),
        "by digest": run("cat /setup_files/version", ODD_NAME, digest=old),
        "windows": run(ORACLE, "windows"),
        "entrypoint": run("cat /app/seen; ls /setup_files", "entrypoint"),
        **{name: run("true", name) for name in ("compose", "broken", "unbuilt", "windoes")},
    }


def test_a_push_goes_to_the_first_prefix_and_uploads_only_what_changed(pushed):
    root, first, second, said = pushed
    assert first["uri"] == f"s3://rollyard/datasets/{root.name}"
    assert (first["uploaded"], second["uploaded"]) == (4, 1)
    assert "no image yet for 1 task" in said


@pytest.mark.parametrize(("way", "version"), [("by name", "second"), ("by digest", "first")])
def test_a_name_runs_the_current_version_and_a_digest_an_earlier_one(runs, way, version):
    assert runs[way].wait("Completed")["reward"] == 1
    assert runs[way].text("agent.log") == version


def test_a_task_saved_on_windows_runs_and_its_data_is_not_altered(runs):
    assert runs["windows"].wait("Completed")["reward"] == 1
    messages = [step["message"] for step in runs["windows"].json("trajectory.json")["steps"]]
    assert "Write the word.\n" in messages


def test_entrypoint_finds_its_placed_files_and_what_it_deletes_is_gone(runs):
    runs["entrypoint"].wait("Completed")
    assert runs["entrypoint"].text("agent.log") == "sh -c sleep infinity\n"


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("compose", "compose (services.main.privileged"),
        ("broken", "task.toml is not valid TOML"),
        ("unbuilt", "image"),
        ("windoes", "did you mean 'windows'"),
    ],
)
def test_a_task_that_cannot_run_is_refused_with_its_reason(runs, name, cause):
    assert cause in runs[name].wait("SetupFailed")["message"]
