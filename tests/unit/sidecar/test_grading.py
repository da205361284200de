"""What a run of the tests shows, with a real runner."""

import sys
import tarfile

import pytest

from rollyard.attempts.classify import classify
from rollyard.formats.agent import Launch
from rollyard.formats.task import Artifact
from rollyard.sidecar import outputs
from tests.unit.sidecar.pod import PASS

FAIL = "echo 0 > $LOGS/reward.txt"


def names_in(pod):
    with tarfile.open(pod.attempt / "outputs.tar.gz") as archive:
        return {member.name for member in archive if member.isfile()}


async def test_both_scripts_run_by_their_shebang(pod):
    python = f"#!{sys.executable}\nimport os, shutil\n"
    files = {"solution/solve.sh": f"{python}open('answer', 'w').write('0.5')"}
    test = f"{python}shutil.copy('answer', os.environ['LOGS'] + '/reward.txt')"
    report = await pod.run("", test, files=files, launch=Launch(command=[], solution=True))
    assert (report.agent.exit_code, report.grading.reward) == (0, 0.5)


@pytest.mark.parametrize(
    ("test", "words"),
    [
        (f"#!/bin/bash -e\nfalse\n{PASS}", "exited with code 1"),
        (f"#!/no/ruby\n{PASS}", "'/no/ruby' was not found"),
    ],
)
async def test_a_shebang_can_keep_the_reward_from_being_written(pod, test, words):
    assert words in (await pod.run("true", test)).grading.failure.message


@pytest.mark.parametrize(
    ("test", "reward", "control"),
    [
        (f"no-such-tool --ctrf $LOGS/c.json; {FAIL}", None, True),
        (f"no-such-tool --junitxml=$LOGS/c.json | cat && {PASS}", None, True),
        (f"[ -f missing ] || {{ {FAIL}; exit; }}\nno-such-tool --ctrf $LOGS/c.json", None, True),
        (f"if false; then no-such-tool --ctrf $LOGS/c.json; fi; {PASS}", 1, False),
        (f"sh -c 'touch $1' --ctrf $LOGS/c.json; {FAIL}", 0, False),
    ],
)
async def test_a_reward_without_its_promised_report_is_not_taken_on_trust(pod, test, reward, control):
    report = await pod.run("touch $LOGS/c.json", test, files={"solution/solve.sh": "true"})
    verdict = classify(None, report)
    assert (verdict.reward, verdict.needs_control) == (reward, control)


async def test_tests_that_fail_once_are_repeated_beside_the_agents_processes(pod):
    test = f"[ -f warm ] || {{ touch warm; echo cold; exit 1; }}; kill -0 $(cat service) && {PASS}"
    verdict = classify(None, await pod.run("sleep 60 & echo $! > service", test))
    assert (verdict.reward, verdict.doubt.reason, verdict.doubt.reward) == (None, "FlakyTests", 1)
    assert (pod.attempt / "grader.log").read_text() == "cold\n"


@pytest.mark.parametrize(
    ("key", "outcome", "reward"), [(None, "NoRewardKey", None), ("right", "Completed", 0)]
)
async def test_no_reward_is_made_up_of_several_keys(pod, key, outcome, reward):
    plan = await pod.plan("true", """echo '{"right": 0, "tidy": 1}' > $LOGS/reward.json""")
    plan.reward_key = key
    report = await pod.follow(plan)
    verdict = classify(None, report)
    assert (verdict.outcome, verdict.reward, report.grading.rewards) == (
        outcome,
        reward,
        {"right": 0, "tidy": 1},
    )


async def test_the_images_own_files_are_kept_and_its_tests_are_as_before_the_agent(pod):
    for name in ("tests/data/expected", "solution/given", "setup_files/given", "agent_logs/given"):
        (pod.root / name).parent.mkdir(parents=True)
        (pod.root / name).write_text("image\n")
    script = "cd $ROOT; cat */given; echo agent | tee tests/data/expected > tests/conftest.py"
    await pod.run(script, f"cd $TESTS; ls; cat data/expected; {PASS}", files={"setup_files/more": ""})
    assert (pod.attempt / "agent.log").read_text() == "image\n" * 3
    assert (pod.attempt / "grader.log").read_text() == "data\ntest.sh\nimage\n"


async def test_the_agents_logs_and_every_destination_of_an_artifact_are_kept(pod):
    plan = await pod.plan("touch out $ROOT/agent_logs/session.jsonl")
    plan.task.artifacts = [Artifact(source="out", destination=name) for name in ("one", "two")]
    await pod.follow(plan)
    assert names_in(pod) == {"agent/session.jsonl", "artifacts/one", "artifacts/two", "verifier/reward.txt"}


async def test_every_file_that_is_left_out_is_counted(pod, monkeypatch):
    monkeypatch.setattr(outputs, "MAX_ENTRIES", 3)
    report = await pod.run("cd $ROOT/artifacts; touch a b; mkdir c; cd c; seq 20 | xargs touch")
    assert report.warnings == ["21 file(s) are not in outputs.tar.gz: see its OMITTED.txt"]
