"""The runner makes an unchanged image into the task's environment."""

import io
import tarfile

import pytest

from tests.cluster.harness import image, reward_if

ORACLE = {"preset": "oracle"}
SOLUTION = {"solution/solve.sh": "echo solved > answer\n"}
SOLVED = reward_if('[ "$(cat answer)" = solved ]')

FURNISHED = """
artifacts = ["/tmp/kept", {source = "/srv/work/out", destination = "renamed", exclude = ["*.tmp"]}]
[agent]
user = "nobody"
[verifier]
user = "daemon"
env = {FOR_TESTS = "tests"}
collect = [{command = "echo collected > /tmp/kept"}, {command = "exit 3"}]
[environment]
workdir = "/srv/work"
env = {FOR_ALL = "all $(HOME)"}
"""
SURVEY = """
echo "user=$(id -un) home=$HOME cwd=$PWD env=$FOR_ALL,$FOR_TESTS" > /dev/stdout
echo "stdin=$(cat) file=$(cat "$ROLLYARD_INSTRUCTION_FILE")"
echo "setup=$(cat /setup_files/deep/data.txt) upload=$(cat uploaded.txt)"
mkdir out; echo a > out/a.txt; echo b > out/b.tmp; echo c > /logs/artifacts/c.txt
"""
SERVICE = {
    "environment/Dockerfile": 'FROM debian\nENTRYPOINT ["sh", "-c", "sleep 2; echo up | tee /tmp/up"]\n',
    "task.toml": '[environment.healthcheck]\ncommand = "test -f /tmp/up"\ninterval_sec = 0.5\nretries = 99\n',
}
SICK = '[environment.healthcheck]\ncommand = "echo no database; false"\ninterval_sec = 0.1\nretries = 2\n'


@pytest.fixture(scope="module")
def runs(cluster):
    furniture = {
        "task.toml": FURNISHED,
        "setup_files/deep/data.txt": "given",
        "environment/uploaded.txt": "sent",
    }
    survey_tests = 'echo "user=$(id -un) env=$FOR_TESTS"; echo 1 > /logs/verifier/reward.txt\n'
    windows = {"solution/solve.sh": "\ufeff#!/bin/bash\r\necho solved > answer\r\n"}
    busybox, nonroot = image("busybox"), image("nonroot")
    occupied, given = image("occupied"), "cat /logs/given /setup_files/given /solution/given /tests/given"
    as_root = {"task.toml": '[agent]\nuser = "root"\n', "setup_files/more": ""}
    return {
        "occupied": cluster.run("rm /tests/given", given + f"\n{SOLVED}", image=occupied, name="occupied"),
        "occupied-root": cluster.run(
            "true", given + f"\n{SOLVED}", files=as_root, image=occupied, name="root"
        ),
        "closed": cluster.run(files={"setup_files/more": ""}, image=occupied, name="closed"),
        "oracle": cluster.run(ORACLE, SOLVED.replace("\n", "\r\n"), files=windows, name="oracle"),
        "nop": cluster.run({"preset": "nop"}, SOLVED, files=SOLUTION, name="nop"),
        "busybox": cluster.run(ORACLE, SOLVED, files=SOLUTION, image=busybox, name="busybox"),
        "nonroot": cluster.run("id -u; echo solved > answer", SOLVED, image=nonroot, name="nonroot"),
        "variables": cluster.run({"command": ["env"]}, image=busybox, name="variables"),
        "furnished": cluster.run(SURVEY, survey_tests, files=furniture, instruction="é $x", name="furnished"),
        "service": cluster.run("cp /tmp/up /app", reward_if("test -f up"), files=SERVICE, name="service"),
        "sick": cluster.run(files={"task.toml": SICK}, name="sick"),
        "missing": cluster.run({"command": ["no-such-agent"]}, name="missing"),
    }


def outputs(rollout):
    with tarfile.open(fileobj=io.BytesIO(rollout.file("outputs.tar.gz"))) as archive:
        return {member.name: archive.extractfile(member).read() for member in archive if member.isfile()}


@pytest.mark.parametrize(("name", "reward"), [("oracle", 1), ("nop", 0), ("busybox", 1), ("nonroot", 1)])
def test_it_is_graded(runs, name, reward):
    status = runs[name].wait("Completed")
    assert (status["phase"], status["reward"]) == ("Succeeded", reward)
    assert runs[name].json("report.json")["warnings"] == []


def test_the_agent_is_the_images_user(runs):
    assert runs["nonroot"].wait("Completed")["attempt"] == 1
    assert runs["nonroot"].text("agent.log") == "1000\n"


@pytest.mark.parametrize("name", ["occupied", "occupied-root"])
def test_an_image_keeps_what_it_has_in_the_tasks_folders(runs, name):
    runs[name].wait("Completed")
    assert runs[name].text("grader.log").split()[:4] == ["/logs", "/setup_files", "/solution", "/tests"]


def test_the_runner_leaks_no_variable(runs):
    runs["variables"].wait("Completed")
    names = {line.partition("=")[0] for line in runs["variables"].text("agent.log").splitlines()}
    assert names - {"PATH", "HOME", "HOSTNAME"} == {
        f"ROLLYARD_{end}" for end in ("INSTRUCTION_FILE", "REPLICATE", "SEED")
    }


def test_users_variables_and_files_are_the_tasks(runs):
    run = runs["furnished"]
    run.wait("Completed")
    assert run.text("agent.log").splitlines() == [
        "user=nobody home=/nonexistent cwd=/srv/work env=all $(HOME),",
        "stdin=é $x file=é $x",
        "setup=given upload=sent",
    ]
    assert run.text("grader.log") == "user=daemon env=tests\n"


def test_artifacts_are_taken_after_the_collect_hooks(runs):
    run = runs["furnished"]
    run.wait("Completed")
    assert outputs(run) == {
        "artifacts/logs/artifacts/c.txt": b"c\n",
        "artifacts/tmp/kept": b"collected\n",
        "artifacts/renamed/a.txt": b"a\n",
        "verifier/reward.txt": b"1\n",
    }
    assert run.result()["warnings"] == ["the collect hook `exit 3` exited with code 3"]


def test_the_agent_waits_until_the_entrypoint_is_healthy(runs):
    run = runs["service"]
    assert run.wait("Completed")["reward"] == 1
    assert outputs(run)["sandbox-entrypoint.log"] == b"up\n"
    assert run.json("report.json")["warnings"] == []


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("sick", "failed 2 times (exit code 1): no database"),
        ("missing", "'no-such-agent' was not found"),
        ("closed", "cannot add setup_files/ to the image's /setup_files"),
    ],
)
def test_a_task_that_cannot_be_set_up_says_why(runs, name, words):
    status = runs[name].wait("SetupFailed")
    assert words in status["message"]
    assert "reward" not in status
