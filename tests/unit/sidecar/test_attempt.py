"""An attempt's course, with a real runner."""

import asyncio
import tarfile
import time

import pytest
from msgspec.structs import replace

from rollyard.capture.recording import Recording
from rollyard.formats.agent import Envelope, Launch
from rollyard.formats.capture import ModelConfig
from rollyard.formats.task import Placement
from rollyard.sidecar import outputs
from tests.unit.sidecar.pod import PASS

ALIVE = 'alive() { grep -qs "^State:.[^Z]" /proc/$(cat $1)/status; }\n'


async def test_the_tests_arrive_only_after_the_agent(pod):
    files = {"solution/solve.sh": "true"}
    report = await pod.run(
        "cat; find $TESTS $ROOT/solution -type f 2>/dev/null; exit 3", f"ls $TESTS; {PASS}", files=files
    )
    assert (report.agent.exit_code, report.agent.error, report.grading.reward) == (3, "Do it.", 1)
    assert (pod.attempt / "grader.log").read_text() == "test.sh\n"
    assert list(report.timings) == ["setup", "agent", "grading", "upload"]
    assert pod.last_words().committed
    assert pod.runner.wait(30) == 0


async def test_a_timeout_stops_the_agent_and_its_commands_but_not_its_services(pod):
    script = """
        sleep 60 & echo $! > background
        (sleep 60 & echo $! > orphan)
        sh -c 'trap "" TERM; echo $$ > command; exec sleep 60'; true
    """
    test = f"{ALIVE}alive background && alive orphan && ! alive command && {PASS}"
    report = await pod.run(script, test, agent=2, grace=0.1)
    assert (report.agent.timed_out, report.agent.exit_code, report.grading.reward) == (True, 143, 1)
    assert report.warnings == ["2 process(es) outlived the agent: sleep"]


async def test_the_clock_stops_while_a_call_is_held(pod, monkeypatch):
    began = time.monotonic()
    monkeypatch.setattr(Recording, "held_seconds", property(lambda _: (time.monotonic() - began) * 1000))
    report = await pod.run("sleep 0.3", agent=0.01)
    assert (report.agent.timed_out, report.agent.exit_code) == (False, 0)


async def test_the_proxy_can_halt_the_agent(pod, monkeypatch):
    async def halt(recording, secrets):
        recording.halted.set()

    monkeypatch.setattr(Recording, "start", halt)
    report = await pod.run("sleep 60")
    assert (report.agent.timed_out, report.agent.exit_code, report.grading.reward) == (False, 143, 1)


async def test_an_agent_can_take_the_instruction_inside_a_document(pod):
    envelope = Envelope(path=str(pod.attempt.parent / "task.json"), before='{"task": ', after="}")
    await pod.run("", launch=Launch(command=["cat"], envelope=envelope))
    assert (pod.attempt / "agent.log").read_text() == '{"task": "Do it."}'


async def test_the_tasks_settings_for_an_agents_program_are_withheld_from_it_but_not_from_the_tests(pod):
    show = "echo ${ROOT:+task} ${LOGS:+task} $LOG_LEVEL"
    launch = Launch(command=["sh", "-c", show], env={"LOG_LEVEL": "ours"}, withheld=["LOG*"])
    await pod.run("", f"{show}; {PASS}", launch=launch)
    assert (pod.attempt / "agent.log").read_text() == "task ours\n"
    assert (pod.attempt / "grader.log").read_text() == "task task\n"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"launch": Launch(command=[], solution=True)}, "the oracle needs solution/solve.sh"),
        ({"launch": Launch(command=["true"], check=["sh", "-c", "echo no AVX; false"])}, "image: no AVX"),
        ({"environment": {"entrypoint": ["/no/such"]}}, "ENTRYPOINT failed: the program '/no/such' was not"),
        ({"environment": {"upload": "../dataset"}}, "'../dataset', which is not in its bundle"),
        ({"environment": {"placements": [Placement(source="/etc", destination="/x")]}}, "not in its bundle"),
    ],
)
async def test_what_goes_wrong_before_the_agent_is_the_tasks_fault(pod, options, words):
    report = await pod.run("true", **options)
    assert (pod.verdict().outcome, report.agent, report.grading) == ("SetupFailed", None, None)
    assert words in pod.verdict().message


@pytest.mark.parametrize(
    ("shell", "words"), [("\x7fELF", "for another CPU"), ("#!/bin/sh\nexit 1", "even an empty command")]
)
async def test_a_shell_that_never_worked_is_not_the_agents_doing(pod, shell, words):
    (pod.root / "bash").write_text(shell)
    (pod.root / "bash").chmod(0o755)
    plan = await pod.plan("", launch=Launch(command=[]))
    plan.task.environment.env["PATH"] = str(pod.root)
    report = await pod.follow(plan)
    assert (pod.verdict().outcome, report.agent) == ("SetupFailed", None)
    assert words in pod.verdict().message


async def test_a_bundle_that_does_not_match_its_digest_is_refused(pod):
    plan = await pod.plan("true")
    report = await pod.follow(replace(plan, task=replace(plan.task, digest="sha256:other")))
    assert report.failure.outcome == "SetupFailed"
    assert pod.runner.wait(30) == 0


async def test_a_runner_that_never_connects_is_a_start_failure_that_can_recover(pod):
    await pod.start(await pod.plan("true", start=0.05))
    assert (pod.report().failure.outcome, pod.report().failure.recoverable) == ("StartFailed", True)


async def test_plain_files_beside_the_reward_stay_as_in_harbor(pod):
    script = "cd $LOGS; echo 0.5 > input; echo 1 > reward.txt; ln reward.txt twin; mkfifo ctrf.json"
    report = await pod.run(script, "ls $LOGS; cp $LOGS/input $LOGS/reward.txt")
    assert (report.grading.reward, (pod.attempt / "grader.log").read_text()) == (0.5, "input\n")


async def test_a_reward_that_is_no_file_is_no_reward(pod):
    report = await pod.run("sleep 60 &", "mkfifo $LOGS/reward.txt")
    assert (report.failure, report.grading.failure.outcome) == (None, "GraderFailed")
    assert report.grading.failure.message.endswith("reward.txt: it is not a regular file")


async def test_outputs_over_the_limit_are_left_out_and_named(pod, monkeypatch):
    monkeypatch.setattr(outputs, "MAX_BYTES", 10)
    report = await pod.run("true", f"seq 100 > $LOGS/long; {PASS}")
    with tarfile.open(pod.attempt / "outputs.tar.gz") as archive:
        assert "verifier/reward.txt" in archive.getnames()
        assert b"long: its 292 bytes are over the limit" in archive.extractfile("OMITTED.txt").read()
    assert report.warnings == ["1 file(s) are not in outputs.tar.gz: see its OMITTED.txt"]


async def test_secrets_and_escape_codes_are_not_passed_on(pod):
    # The file's copy lies across two chunks.
    spill = "printf '\\033[2Jmodel-key-1 store-key-2'"
    plan = await pod.plan(
        f"{spill}; exit 1", f"(head -c 131060 /dev/zero; {spill}) > $LOGS/model-key-1; {PASS}"
    )
    plan.agent.model = ModelConfig(name="m", base_url="http://unused/v1", mounted=["key"])
    pod.paths.model_key.mkdir()
    (pod.paths.model_key / "key").write_text("model-key-1\n")
    report = await pod.follow(plan, AWS_SESSION_TOKEN="store-key-2")
    assert report.agent.error == "\\x1b[2J[redacted] [redacted]"
    assert (pod.attempt / "agent.log").read_text() == "\x1b[2J[redacted] [redacted]"
    with tarfile.open(pod.attempt / "outputs.tar.gz") as archive:
        assert (
            archive.extractfile("verifier/[redacted]").read()
            == bytes(131060) + b"\x1b[2J[redacted] [redacted]"
        )


async def test_the_socket_takes_one_connection(pod):
    pod.start_runner()
    sidecar = pod.start(await pod.plan("touch $ROOT/started; until [ -f $ROOT/go ]; do sleep 0.05; done"))
    await pod.until_exists("started")
    with pytest.raises(FileNotFoundError):
        await asyncio.open_unix_connection(pod.paths.sandbox_socket)
    (pod.root / "go").touch()
    await sidecar
