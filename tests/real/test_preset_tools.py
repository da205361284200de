"""Each real agent with a task's MCP servers and skills, and with a prompt template. The model is scripted."""

import pytest
import tomlkit

from hack.dev.shell import ROOT
from tests.cluster.harness import reward_if
from tests.cluster.real_agents import DONE, Session, call

HEADERS = {"X-Key": "open sesame"}
SERVERS = {
    "stdio": {"transport": "stdio", "command": "python3", "args": ["/app/server.py"]},
    "http": {"transport": "streamable-http", "url": "http://127.0.0.1:8123/mcp", "headers": HEADERS},
    "sse": {"transport": "sse", "url": "http://127.0.0.1:8123/sse", "headers": HEADERS},
}
# The transports that each takes, and how its model calls a server's tool.
CLIENTS = {
    "opencode": (SERVERS, lambda server: call(f"{server}_stamp")),
    "claude-code": (SERVERS, lambda server: call(f"mcp__{server}__stamp")),
    "codex": (["stdio", "http"], lambda server: call("stamp", namespace=f"mcp__{server}")),
    "qwen-code": (SERVERS, lambda server: call(f"mcp__{server}__stamp")),
    "openhands": (SERVERS, lambda server: call(f"{server}_stamp")),
}


def task(cluster, servers, **more):
    start = "pgrep -f 'server[.]py.8123' || (cd /app; setsid python3 server.p? 8123 >/dev/null 2>&1 &)"
    environment = {
        "docker_image": cluster.task_image,
        "mcp_servers": [{"name": name} | SERVERS[name] for name in servers],
        "healthcheck": {"command": f"{start}; curl -s 127.0.0.1:8123", "interval_sec": 1, "retries": 60},
    }
    return {
        "task.toml": tomlkit.dumps({"environment": environment | more}),
        "environment/server.py": (ROOT / "tests/support/mcp_server.py").read_text(),
        "environment/know how/repaint/SKILL.md": "---\nname: repaint\ndescription: For walls\n---\nGo.\n",
    }


@pytest.mark.parametrize("preset", CLIENTS)
def test_the_model_calls_each_server_and_is_told_of_the_skills(cluster, preset):
    servers, stamp = CLIENTS[preset]
    session = Session(
        cluster,
        "tools",
        {"steps": [*map(stamp, servers), DONE]},
        preset=preset,
        spec={"promptTemplate": "Be brief. {{ instruction }}"},
        files=task(cluster, servers, skills_dir="/app/know how"),
        test=reward_if(" && ".join(f"test -e /tmp/stamp-{name}" for name in servers)),
        timeouts={"agent": "3m"},
    )
    assert session.ending() == ("Completed", 1), session.rollout.describe()
    assert [words in session.sent() for words in ("repaint", "Be brief. Do the task.")] == [True] * 2


@pytest.mark.parametrize(("preset", "skills"), [("mini-swe-agent", False), ("terminus-2", True)])
def test_an_agent_with_only_a_shell_is_told_where_things_are(cluster, preset, skills):
    files = task(cluster, ["stdio"], **({"skills_dir": "/app/know how"} if skills else {}))
    session = Session(cluster, "told", {"steps": [DONE]}, preset=preset, files=files)
    assert session.ending() == ("Completed", 0), session.rollout.describe()
    assert ("python3 /app/server.py" in session.sent(), "repaint" in session.sent()) == (True, skills)


def test_what_a_preset_cannot_use_starts_no_pod_and_is_no_zero(cluster):
    session = Session(cluster, "refused", {"steps": [DONE]}, preset="codex", files=task(cluster, ["sse"]))
    status = session.rollout.wait()
    assert ("score" in status, "the transport sse" in status["message"]) == (False, True), status
    assert session.rollout.pods() == []
