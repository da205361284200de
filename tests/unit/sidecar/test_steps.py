"""A task's several steps, with a real runner."""

import json
import tarfile

from rollyard.attempts.result import make_result
from rollyard.formats.agent import Launch
from rollyard.formats.capture import Usage
from rollyard.formats.result import Provenance, Result

STEPS = "".join(f'[[steps]]\nname = "{name}"\n{{{name}}}\n' for name in "abc")


def task(a="", b=""):
    instructions = {f"steps/{name}/instruction.md": name for name in "abc"}
    return {"task.toml": STEPS.format(a=a, b=b, c=""), **instructions}


def scores(pod):
    words = dict.fromkeys(Result.__struct_fields__[1:10], "")
    draft = Result(**words, usage=Usage(), artifacts="", completion_time="", provenance=Provenance())
    result = make_result(draft, pod.verdict(), pod.report(), None, 0)
    return result.reward, [(step.outcome, step.reward) for step in result.steps]


async def test_each_step_has_its_own_instruction_tests_and_logs_in_one_sandbox(pod):
    files = task(b='healthcheck.command = "test -f ready"') | {
        "steps/c/tests/test.sh": "echo 0.25 > $LOGS/reward.txt",
        "steps/b/workdir/setup.sh": "echo setting up; mv given ready",
        "steps/b/workdir/given": "",
    }
    agent = "tee -a work; find $TESTS $LOGS $ROOT/artifacts -type f | xargs; touch $ROOT/artifacts/mine"
    await pod.run(agent, "cat work; echo 1 > $LOGS/reward.txt", files=files)
    assert scores(pod) == (0.75, [("Completed", 1), ("Completed", 1), ("Completed", 0.25)])
    assert (pod.attempt / "agent.log").read_text() == "".join(f"[rollyard: step {x}]\n{x}\n" for x in "abc")
    assert (pod.attempt / "grader.log").read_text().split("\n")[1::2] == ["a", "ab", ""]
    with tarfile.open(pod.attempt / "outputs.tar.gz") as archive:
        assert archive.extractfile("steps/b/setup.log").read() == b"setting up\n"
        assert archive.extractfile("steps/c/verifier/reward.txt").read() == b"0.25\n"
    steps = json.loads((pod.attempt / "trajectory.json").read_text())["steps"]
    assert [step["message"] for step in steps if step["source"] == "user"] == ["a", "b", "c"]


async def test_a_step_below_its_min_reward_is_the_last(pod):
    await pod.run(
        "true",
        files=task("min_reward = 1", "min_reward = 0.6")
        | {"steps/b/tests/test.sh": "echo 0.5 > $LOGS/reward.txt"},
    )
    assert scores(pod) == (0.75, [("Completed", 1), ("Completed", 0.5), (None, None)])


async def test_a_step_without_a_reward_is_the_last(pod):
    await pod.run("true", files=task() | {"steps/b/tests/test.sh": "exit 1"})
    assert scores(pod) == (None, [("Completed", 1), ("GraderFailed", None), (None, None)])


async def test_the_oracle_runs_each_steps_solution(pod):
    solutions = {f"steps/{name}/solution/solve.sh": f"echo -n {name} >> work" for name in "abc"}
    await pod.run("", files=task() | solutions, launch=Launch(command=[], solution=True))
    assert (pod.root / "app/work").read_text() == "abc"


async def test_a_failed_setup_is_named_with_its_step(pod):
    await pod.run("true", files=task() | {"steps/b/workdir/setup.sh": "echo no data; exit 4"})
    assert pod.verdict().message == "step b: setup.sh exited with code 4: no data"
    assert pod.verdict().needs_control


async def test_a_forgery_in_one_step_is_found_and_no_control_disturbs_the_next(pod):
    agent = "[ $(cat) = b ] && printf '#!/bin/sh\\n' > $ROOT/bin/grep && chmod +x $ROOT/bin/grep; cat runs; :"
    test = "echo run >> runs; if grep -q run runs; then echo 1; else echo 0; fi > $LOGS/reward.txt"
    (pod.root / "bin").mkdir()
    plan = await pod.plan(agent, test, files=task() | {"steps/c/tests/test.sh": "echo 0 > $LOGS/reward.txt"})
    plan.containers[0].environment.env["PATH"] = f"{pod.root}/bin:/usr/bin:/bin"
    await pod.follow(plan)
    assert scores(pod) == (None, [("Completed", 1), ("Tampered", None), ("Completed", 0)])
    assert (pod.attempt / "agent.log").read_text().endswith("step c]\nrun\nrun\n")
