"""Each real agent, from its toolchain, finishes a task with tools. The model is scripted."""

import re

import pytest
import yaml

from hack.dev import releases
from hack.dev.shell import ROOT
from tests.cluster.harness import image, reward_if, unique
from tests.cluster.real_agents import DONE, SOLVE, Session, assert_harbor_accepts

# Between them: no root, and no libc, bash, Python or /etc/passwd.
RUNS = [(preset, base) for preset in releases.toolchains() for base in ("nonroot", "busybox")]
RUNS.remove(("claude-code", "busybox"))

INSTRUCTION = "--help is not a flag here. Write \"solved\" to 'answer'; $HOME and `id` stay as they are: é"
LOOK = {"reasoning": "Look around first.", "shell": "echo found-$((6 * 7)); env | grep ^XDG_ || true"}
# Nothing of the agent's own may be left in the working directory.
ONLY_THE_ANSWER = reward_if('grep -qx solved /app/answer && test "$(ls -A /app)" = answer')


@pytest.fixture(scope="module")
def example(cluster):
    """examples/rollout.yaml under names of its own, since the demo may have applied it already."""
    image("task")
    image("opencode")
    agent, rollout = yaml.safe_load_all((ROOT / "examples/rollout.yaml").read_text())
    agent["metadata"]["name"] = rollout["spec"]["agentRef"]["name"] = unique("example")
    rollout["metadata"]["name"] = unique("example")
    cluster.kubectl("apply", "-f", "-", input=yaml.safe_dump_all([agent, rollout]))
    task = rollout["spec"]["task"]
    return {
        "opencode": cluster.rollout(rollout["metadata"]["name"]),
        **{preset: cluster.run({"preset": preset}, name=preset, task=task) for preset in ("oracle", "nop")},
    }


@pytest.fixture(scope="module")
def sessions(cluster, example):
    options = {"instruction": INSTRUCTION, "test": ONLY_THE_ANSWER}
    script = {"steps": [LOOK, SOLVE, DONE]}
    return {
        (preset, base): Session(cluster, preset, script, preset=preset, image=image(base), **options)
        for preset, base in [*RUNS, ("claude-code", "busybox")]
    }


@pytest.mark.usefixtures("sessions")
def test_opencode_solves_the_example_with_several_tool_calls(example, tmp_path):
    rollout = example["opencode"]
    status = rollout.wait("Completed")
    assert (status["phase"], status["reward"], status["usage"]["calls"]) == ("Succeeded", 1, 4)
    assert "4 passed" in rollout.text("grader.log")
    steps = [step for step in rollout.json("trajectory.json")["steps"] if step.get("tool_calls")]
    assert [step["tool_calls"][0]["function_name"] for step in steps] == ["bash"] * 3
    assert "'FizzBuzz'" in steps[-1]["observation"]["results"][0]["content"]
    assert rollout.result()["provenance"]["servedModel"] == "scripted-model"
    assert_harbor_accepts(rollout, tmp_path)


@pytest.mark.parametrize(("preset", "reward"), [("oracle", 1), ("nop", 0)])
def test_the_example_tells_its_solution_from_nothing(example, preset, reward, tmp_path):
    status = example[preset].wait("Completed")
    assert (status["phase"], status["reward"]) == ("Succeeded", reward)
    assert_harbor_accepts(example[preset], tmp_path)


@pytest.mark.parametrize(("preset", "base"), RUNS)
def test_a_real_agent_finishes_a_task_with_tools(sessions, preset, base, tmp_path):
    rollout = sessions[preset, base].rollout
    status = rollout.wait("Completed")
    assert (status["reward"], status["usage"]["calls"]) == (1, 3), rollout.describe()
    assert rollout.result()["provenance"]["agentVersion"] == pinned_version(preset)

    steps = rollout.json("trajectory.json")["steps"]
    assert any(INSTRUCTION in str(step["message"]) for step in steps if step["source"] == "user")
    look = next(step for step in steps if step["source"] == "agent")
    assert look["reasoning_content"] == LOOK["reasoning"]
    assert look["metrics"]["completion_tokens"] == len(
        sessions[preset, base].requests()[0]["reply"]["output_ids"]
    )
    seen = str(look["observation"]["results"][0]["content"])
    assert "found-42" in seen
    assert "XDG_" not in seen
    assert_harbor_accepts(rollout, tmp_path)


def test_claude_code_in_an_image_without_bash_is_a_setup_failure_and_not_a_zero(sessions):
    status = sessions["claude-code", "busybox"].rollout.wait("SetupFailed")
    assert "bash" in status["message"]
    assert "reward" not in status


def pinned_version(preset):
    """The header of each Dockerfile tags the image with its version."""
    return re.findall(rf"REGISTRY/{preset}:(\S+)", (ROOT / "images" / preset / "Dockerfile").read_text())[0]
