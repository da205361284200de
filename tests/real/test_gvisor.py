"""Rollouts in gVisor's sandbox. runsc is real; runsc_as_runc.py stands in for its containerd shim."""

import functools
import shlex
import sys
from pathlib import Path

import pytest

from hack.dev import nodes, tools
from hack.dev.shell import run
from tests.cluster.harness import reward_if
from tests.cluster.real_agents import DONE, SOLVE, Session

POD = {"runtimeClassName": "gvisor"}
IS_DONE = reward_if("test -f /app/done")


@pytest.fixture(scope="module", autouse=True)
def runtime_class(tmp_path_factory, tested):
    # Later suites rebuild it with a Go under which it crashes.
    runsc = tools.debian_unpacked("trixie", "runsc") / "usr/bin/runsc"
    tested("gVisor", run(runsc, "--version"))
    native, program = nodes.Native(), tmp_path_factory.mktemp("gvisor") / "runtime"
    adapter = Path(__file__).with_name("runsc_as_runc.py")
    command = [sys.executable, "-I", "-S", adapter, runsc, native.kubelet_folder]
    program.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
    program.chmod(0o755)
    native.control("runtime", "gvisor", program)


@pytest.fixture(scope="module")
def sandboxed(cluster, runtime_class):
    return functools.partial(cluster.run, pod=POD, name="gvisor")


def test_an_agent_runs_on_gvisors_kernel_and_is_graded(sandboxed):
    rollout = sandboxed("dmesg; echo said >/dev/stdout; touch /app/done", IS_DONE)
    assert rollout.wait("Completed")["reward"] == 1
    assert "Starting gVisor" in rollout.text("agent.log")
    assert "said" in rollout.text("agent.log")


def test_a_task_user_who_is_not_root_can_write_to_dev_stdout(sandboxed, cluster):
    toml = f'[agent]\nuser = "nobody"\n[environment]\ndocker_image = "{cluster.task_image}"\n'
    rollout = sandboxed(
        "id -un >/dev/stdout && touch /tmp/done", reward_if("test -f /tmp/done"), files={"task.toml": toml}
    )
    assert rollout.wait("Completed")["reward"] == 1
    assert "nobody" in rollout.text("agent.log")


def test_a_separate_grader_gets_the_work_and_the_agent_never_sees_its_socket(sandboxed):
    agent = "test ! -e /rollyard/grader && touch /app/done /tmp/stray"
    test = reward_if("test -f /app/done && test ! -e /tmp/stray")
    assert sandboxed(agent, test, grading={"isolation": "Separate"}).wait("Completed")["reward"] == 1


def test_an_agent_that_runs_out_of_time_is_stopped_and_its_service_is_kept(sandboxed):
    agent = "setsid nohup python3 -m http.server 8099 >/dev/null 2>&1 & sleep 600"
    rollout = sandboxed(agent, reward_if("curl -sf 127.0.0.1:8099"), timeouts={"agent": "20s"})
    assert rollout.wait("AgentTimeout")["reward"] == 1


def test_root_in_the_sandbox_cannot_change_the_runner_or_read_the_sidecars_keys(sandboxed):
    agent = """
    touch /rollyard/runner/planted && echo could-write
    grep -als AWS_SECRET /proc/[0-9]*/environ && echo could-read
    head -c 1 /proc/1/mem 2>&1 | grep -qi 'denied\\|not permitted\\|no such' || echo could-open
    touch /app/done
    """
    rollout = sandboxed(agent, IS_DONE)
    assert rollout.wait("Completed")["reward"] == 1
    assert "could-" not in rollout.text("agent.log")


def test_killing_the_runner_which_gvisor_allows_gains_a_policy_nothing(sandboxed):
    rollout = sandboxed("touch /app/done; kill -KILL 1; sleep 60", IS_DONE, grading={"doubtful": "Count"})
    status = rollout.wait("SandboxLost")
    assert (status["score"], status["attempt"]) == (0, 1)


def test_a_planted_reward_does_not_count(sandboxed):
    rollout = sandboxed("echo 1 >/logs/verifier/reward.txt", IS_DONE)
    assert rollout.wait("Completed")["reward"] == 0


@pytest.mark.parametrize("preset", ["opencode", "mini-swe-agent"])
def test_a_real_agent_finishes_a_task(cluster, preset):
    """The model is scripted."""
    session = Session(cluster, preset, {"steps": [SOLVE, DONE]}, preset=preset, pod=POD)
    assert session.rollout.wait("Completed")["reward"] == 1


def test_an_agent_that_passes_the_memory_limit_gets_no_reward_above_zero(sandboxed):
    resources = {"requests": {"memory": "300Mi"}, "limits": {"memory": "300Mi"}}
    agent = "python3 -c 'b = b\"x\" * (3 << 30)' && touch /app/done"
    status = sandboxed(agent, IS_DONE, sandbox={"resources": resources}, retries=0).wait()
    assert not status.get("reward"), status
