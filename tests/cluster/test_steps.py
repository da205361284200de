"""A task's several steps in a real pod: users, a separate grader, and an agent that calls its model."""

import pytest

from tests.cluster.harness import reward_if

MIXED = """
artifacts = ["/tmp/out"]
[[steps]]
name = "draft"
min_reward = 1
verifier.environment_mode = "separate"
[[steps]]
name = "shared"
agent.user = "nobody"
[[steps]]
name = "tidy"
verifier.environment_mode = "separate"
"""
FILES = {
    "task.toml": MIXED,
    "steps/draft/instruction.md": "touch /tmp/out /tmp/private; chmod 666 /tmp/out",
    "steps/draft/tests/test.sh": reward_if("[ -f /tmp/out -a ! -e /tmp/private ]"),
    "steps/shared/instruction.md": "id -un > /tmp/out",
    "steps/shared/tests/test.sh": reward_if(
        "grep nobody /tmp/out && [ $(grep -c llm_call_count /logs/agent/trajectory.json) = 1 ]"
    ),
    "steps/tidy/instruction.md": "rm /tmp/out; [ -e /tests/test.sh ] || touch /logs/artifacts/clean",
    "steps/tidy/tests/test.sh": reward_if("[ ! -e /tmp/out -a -f /logs/artifacts/clean ]"),
}
ASKS_THEN_OBEYS = """
curl -sf $OPENAI_BASE_URL/chat/completions -d '{"messages": [{"role": "user", "content": "Go."}]}' && sh
"""


@pytest.fixture(scope="module")
def run(cluster):
    cluster.model("PUT", "/admin/scripts/steps", json={"steps": [{"text": "Done."}]}).raise_for_status()
    model = {"name": "m", "baseURL": f"{cluster.model_url}/steps/v1"}
    return cluster.run({"command": ["sh", "-c", ASKS_THEN_OBEYS], "model": model}, files=FILES, name="steps")


def test_every_step_is_graded_where_it_asks_to_be(run):
    status = run.wait("Completed")
    names = ("draft", "shared", "tidy")
    assert status["steps"] == [{"name": name, "outcome": "Completed", "reward": 1} for name in names]
    assert (status["reward"], [step["calls"] for step in run.result()["steps"]]) == (1, [1, 1, 1])
