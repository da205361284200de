"""The outcomes that are decided inside the pod. The model is scripted."""

import pytest

from tests.cluster.harness import reward_if, shell_agent

DONE = reward_if("test -f /app/done")
BRIEF = {"agent": "8s"}
CALL = """call() {
  curl -s -o /dev/null -w '%{http_code}' "$OPENAI_BASE_URL/chat/completions" \
    -H content-type:application/json -d '{"model": "m", "messages": [{"role": "user", "content": "Hi"}]}'
}
"""
# Its helper outlives it, and calls the model once the tests have begun.
LATE_CALL = "(until [ -f /tmp/grading ]; do sleep 0.5; done; call > /tmp/late; touch /tmp/called) &\n"
AWAIT_LATE_CALL = "touch /tmp/grading; until [ -f /tmp/called ]; do sleep 0.5; done; cat /tmp/late\n"
HOG = "tail /dev/zero"
SMALL = {"resources": {"limits": {"memory": "64Mi"}}}
TINY = {"resources": {"limits": {"memory": "48Mi"}}}
FILLS_DISK = {
    "environment/Dockerfile": 'FROM debian\nENTRYPOINT ["sh", "-c", "head -c 40M /dev/zero >/a; >/up"]\n',
    "task.toml": '[environment.healthcheck]\ncommand = "test -f /up"\ninterval_sec = 0.5\nretries = 99\n',
}
RUNS_ANSWER = reward_if("sh /app/answer")
ON_SIGTERM = {
    "complains": ("echo my own error; exit 1", 1),
    "leaves": ("exit 0", 0),
    "ignores": ("", 137),
}
BAD_GRADERS = {
    "silent": ("echo pytest: not found; exit 127", "code 127 and wrote no reward file"),
    "nan": ("echo nan > /logs/verifier/reward.txt", "reward.txt holds 'nan'"),
    "text": ("echo passed > /logs/verifier/reward.txt", "reward.txt holds 'passed'"),
    "unproven": ("echo 0 > /logs/verifier/reward.txt", "but not /logs/verifier/ctrf.json"),
}


@pytest.fixture(scope="module")
def runs(cluster):
    model = {"name": "m", "baseURL": f"{cluster.model_url}/hello/v1"}
    hang = shell_agent(f"{CALL}{LATE_CALL}call; call; touch /app/done; sleep 999", model=model)
    disk = {"resources": {"limits": {"ephemeral-storage": "16Mi"}}}
    proof = {"requireFiles": ["ctrf.json"]}
    runs = {
        "disk": cluster.run("head -c 40M /dev/zero > /app/big; sleep 999", sandbox=disk, name="disk"),
        "hangs": cluster.run(hang, AWAIT_LATE_CALL + DONE, timeouts={"agent": "20s"}, name="hangs"),
        "memory": cluster.run(f"touch /app/done; exec {HOG}", DONE, sandbox=SMALL, name="memory"),
        # Shared memory belongs to no process, so the kernel's choice is the largest one: the runner.
        "whole": cluster.run("exec head -c 60M /dev/zero > /dev/shm/fill", sandbox=TINY, name="whole"),
        "full-disk": cluster.run("sleep 999", files=FILLS_DISK, sandbox=disk, name="full-disk"),
        "hung-tests": cluster.run(
            "echo 'sleep 999' > /app/answer", RUNS_ANSWER, timeouts={"grading": "8s"}, name="hung"
        ),
        "tool": cluster.run(f"{HOG}; touch /app/done", DONE, sandbox=SMALL, name="tool"),
        "slow-grader": cluster.run(
            "true", f"{DONE}sleep 999", timeouts={"grading": "2s"}, name="slow-grader"
        ),
        "hog-grader": cluster.run(
            "true", f"set -e; {HOG}\n{DONE}", sandbox=SMALL, grading={"isolation": "Separate"}, name="hog"
        ),
    }
    for name, (trap, _) in ON_SIGTERM.items():
        script = f"trap '{trap}' TERM; touch /app/done; sleep 999"
        runs[name] = cluster.run(script, DONE, timeouts=BRIEF, name=name)
    for code in (124, 137):
        runs[code] = cluster.run(f"touch /app/done; exit {code}", DONE, name=f"exit-{code}")
    for name, (test, _) in BAD_GRADERS.items():
        # A proof that the agent planted proves nothing.
        runs[name] = cluster.run("touch /logs/verifier/ctrf.json", test, grading=proof, name=name)
    return runs


def test_an_agent_that_solves_the_task_and_hangs_is_graded(runs):
    run = runs["hangs"]
    status = run.wait("AgentTimeout")
    assert (status["reward"], status["message"]) == (1, "the agent was stopped after 20s")
    assert run.json("trajectory.json")["steps"][-1]["message"] == "Hello from the scripted model."
    assert run.text("agent.log").startswith("200200")


def test_no_call_is_made_during_grading(runs):
    assert runs["hangs"].wait("AgentTimeout")["usage"]["calls"] == 2
    assert runs["hangs"].text("grader.log") != "200"


@pytest.mark.parametrize("name", ON_SIGTERM)
def test_a_timeout_is_a_timeout_whatever_the_agent_makes_of_sigterm(runs, name):
    assert runs[name].wait("AgentTimeout")["reward"] == 1
    assert runs[name].result()["agentExitCode"] == ON_SIGTERM[name][1]


def test_the_agents_own_error_is_kept(runs):
    runs["complains"].wait("AgentTimeout")
    assert "my own error" in runs["complains"].result()["agentError"]


@pytest.mark.parametrize("code", [124, 137])
def test_an_exit_code_that_looks_like_a_kill_is_the_agents_own(runs, code):
    assert runs[code].wait("AgentFailed")["reward"] == 1
    assert runs[code].result()["agentExitCode"] == code


def test_an_agent_that_exhausts_memory_is_not_retried(runs):
    assert runs["memory"].wait("OutOfMemory")["attempt"] == 1


def test_a_sandbox_that_is_killed_whole_at_its_own_limit_is_the_agents_zero(runs):
    status = runs["whole"].wait("OutOfMemory")
    assert (status["score"], status.get("doubt")) == (0, None)


def test_tests_that_the_agents_code_hangs_are_its_zero_and_the_control_is_gone(cluster, runs):
    status = runs["hung-tests"].wait("TestsAborted")
    assert (status["score"], status["cause"], status.get("reward")) == (0, "agent", None)
    assert "a control with nop" in status["message"]
    assert cluster.store.list(f"{status['artifacts']}/control")


def test_a_disk_that_the_task_filled_is_not_the_agents_zero(runs):
    assert "score" not in runs["full-disk"].wait("SetupFailed")


def test_an_agent_carries_on_when_a_tool_is_killed_for_memory(runs):
    status = runs["tool"].wait()
    if status["outcome"] == "OutOfMemory":  # on cgroup v2, the kubelet has the whole container killed
        assert "whole sandbox" in status["message"]
    else:
        assert (status["outcome"], status["reward"]) == ("Completed", 1)
        assert runs["tool"].result()["oomKills"] == 1


@pytest.mark.parametrize("name", BAD_GRADERS)
def test_a_grader_without_a_valid_reward_is_never_a_zero(runs, name):
    status = runs[name].wait("GraderFailed")
    assert BAD_GRADERS[name][1] in status["message"]
    assert (status["phase"], status["attempt"], status.get("reward")) == ("Failed", 1, None)


def test_a_grader_that_hangs_gives_no_reward_even_if_it_wrote_one(runs):
    assert "reward" not in runs["slow-grader"].wait("GraderTimeout")


def test_a_separate_grader_that_exhausts_memory_is_the_tasks_failure(runs):
    assert "memory limit" in runs["hog-grader"].wait("GraderFailed")["message"]


def test_an_agent_that_fills_the_disk_is_not_retried(runs):
    assert runs["disk"].wait("DiskLimit")["attempt"] == 1
