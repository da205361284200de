"""Claude Code and Codex, for real, in Tokens mode. The engine is the scripted model's stand-in for vLLM."""

import pytest

from tests.cluster.real_agents import DONE, SOLVE, Session, call

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
DRAW = {"reasoning": "First a picture.", "shell": f"echo {PIXEL} | base64 -d > /app/a.png"}
# For each agent, two calls at once: one that returns an image, and one that fails or is in a namespace.
LOOK = {
    "claude-code": [("Read", {"file_path": "/app/a.png"}), ("Bash", {"command": "exit 3"})],
    "codex": [("view_image", {"path": "/app/a.png"}), ("goals__get_goal", {})],
}


@pytest.fixture(scope="module")
def sessions(cluster):
    def start(preset):
        look = {"calls": [call(*each)["calls"][0] for each in LOOK[preset]]}
        script = {"engine": "vllm", "steps": [DRAW, look, SOLVE, DONE]}
        return Session(cluster, f"tokens-{preset}", script, preset=preset, capture={"mode": "Tokens"})

    return {preset: start(preset) for preset in LOOK}


@pytest.mark.parametrize("preset", LOOK)
def test_reasoning_parallel_calls_and_an_image_make_one_exact_sample(sessions, preset):
    session = sessions[preset]
    assert session.ending() == ("Completed", 1)
    assert [sample["calls"] for sample in session.samples()] == [[1, 2, 3, 4]]
    messages = session.requests()[-1]["body"]["messages"]
    assert messages[2]["reasoning_content"] == DRAW["reasoning"]
    results = [message["content"] for message in messages if message["role"] == "tool"]
    assert any(part["type"] == "image_url" for part in results[1] if isinstance(part, dict)), results
    assert "unsupported call" not in str(results)
