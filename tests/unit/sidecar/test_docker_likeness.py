"""What a task can take for granted under Docker, with a real runner."""

import sys
import tarfile

import pytest

from rollyard.formats.agent import Launch
from rollyard.formats.task import Artifact, Healthcheck
from tests.unit.sidecar.pod import PASS

LISTENS = """
import os, socket, sys, time
server = socket.socket(getattr(socket, sys.argv[1]))
server.bind(("127.0.0.1", 0) if sys.argv[1] == "AF_INET" else "socket")
server.listen()
with open(sys.argv[1], "w") as file:
    file.write(str(os.getpid()))
time.sleep(60)
"""


def entrypoint(script, **more):
    return {"entrypoint": ["sh", "-c", script, "start", "sh", "-c", "sleep infinity"], **more}


async def test_a_solution_reads_nothing_and_its_files_are_fresh(pod):
    files = {"solution/solve.sh": "cat; find $ROOT/solution/solve.sh -mmin +10"}
    await pod.run("", files=files, launch=Launch(command=[], solution=True))
    assert (pod.attempt / "agent.log").read_text() == ""


async def test_the_runner_is_not_found_by_a_search_for_python(pod):
    await pod.run("cat /proc/$PPID/comm; tr -d '\\0' < /proc/$PPID/cmdline")
    assert (pod.attempt / "agent.log").read_text() == "init\ninit"


async def test_servers_outlive_an_agent_that_is_stopped(pod, monkeypatch):
    async def once_listening(*_):
        await pod.until_exists("app/AF_INET")
        await pod.until_exists("app/AF_UNIX")
        return True

    monkeypatch.setattr("rollyard.sidecar.phases.agent._runs_out", once_listening)
    serve = f"{sys.executable} -S $ROOT/setup_files/listen.py"
    plan = await pod.plan(
        f"sleep 60 | {serve} AF_INET | {serve} AF_UNIX", files={"setup_files/listen.py": LISTENS}
    )
    plan.phases = [phase for phase in plan.phases if phase.kind != "verify"]
    report = await pod.follow(plan)
    assert report.warnings[0].startswith("2 process(es) outlived the agent: python")


async def test_an_artifact_that_is_a_link_to_a_folder_brings_its_contents(pod):
    plan = await pod.plan("mkdir v1; touch v1/page; ln -s v1 live; ln -s /proc/self kernel")
    plan.task.artifacts = [Artifact(source=name, destination=name) for name in ("live", "kernel")]
    await pod.follow(plan)
    with tarfile.open(pod.attempt / "outputs.tar.gz") as archive:
        assert [name for name in archive.getnames() if "live" in name or "kernel" in name] == [
            "artifacts/live",
            "artifacts/live/page",
        ]


async def test_what_the_tests_publish_is_kept(pod):
    await pod.run("true", f"touch {pod.paths.artifacts}/plot; {PASS}")
    with tarfile.open(pod.attempt / "outputs.tar.gz") as archive:
        assert archive.getmember(f"artifacts{pod.paths.artifacts}/plot").isfile()


async def test_tests_can_read_their_own_output(pod):
    report = await pod.run("true", f"echo 3 passed >&2; grep -q passed $LOGS/test-stdout.txt && {PASS}")
    assert (report.grading.reward, (pod.attempt / "grader.log").read_text()) == (1, "3 passed\n")


async def test_the_agent_waits_until_the_entrypoint_runs_its_arguments(pod, monkeypatch):
    monkeypatch.setattr("rollyard.sidecar.phases.health._SETTLE_SECONDS", 600)
    report = await pod.run("cat up", environment=entrypoint('sleep 0.2; touch up; exec "$@"'))
    assert report.agent.exit_code == 0


@pytest.mark.parametrize(
    "more", [{}, {"image_healthcheck": Healthcheck(command="false", retries=99, interval_seconds=0.05)}]
)
async def test_an_entrypoint_that_fails_is_the_tasks_fault(pod, more):
    await pod.run("true", environment=entrypoint("echo not the first process; exit 100", **more))
    assert pod.verdict().outcome == "SetupFailed"
    assert "ENTRYPOINT exited with code 100 (not the first process)" in pod.verdict().message


@pytest.mark.parametrize(("end", "doubt"), [("exit 3", "EntrypointFailed"), ("kill $$", None)])
async def test_an_entrypoint_that_fails_under_the_agent_casts_doubt_unless_it_was_killed(pod, end, doubt):
    script = f"echo $$ > pid; until [ -f go ]; do sleep 0.02; done; {end}"
    healthy = Healthcheck(command="test -s pid", interval_seconds=0.02, retries=999)
    agent = "touch go; while kill -0 $(cat pid); do sleep 0.02; done"
    await pod.run(agent, environment=entrypoint(script, healthcheck=healthy))
    assert (pod.verdict().doubt and pod.verdict().doubt.reason) == doubt
