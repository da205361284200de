"""What the tests of the real agents share. The agents are real; the model that they call is scripted."""

import json
import subprocess

import tomlkit

from hack.dev import tools
from hack.scripted_model import tokens
from tests.cluster.harness import image, reward_if, unique

SOLVE = {"text": "I will write the file.", "shell": "echo solved > answer"}
DONE = {"text": "Done."}
IS_SOLVED = reward_if("grep -qx solved /app/answer")


def call(name, arguments=None, **fields):
    """A step that calls one tool."""
    return {"calls": [{"name": name, "arguments": arguments or {}, **fields}]}


def delegate(prompt):
    """A step that starts one of OpenCode's sub-agents."""
    return call("task", {"description": "Help", "prompt": prompt, "subagent_type": "general"})


def task_files(cluster, files=None, env=None, setup=None):
    """A task with these files in its working directory, these variables, and a command that runs first."""
    environment = {"docker_image": cluster.task_image, "env": env or {}}
    if setup:
        environment["healthcheck"] = {"command": setup}
    uploads = {f"environment/{path}": text for path, text in (files or {}).items()}
    return uploads | {"task.toml": tomlkit.dumps({"environment": environment})}


def rival_settings(server):
    """Variables and files, for each agent, that name another server and change each request.

    What they would put in a request holds the word RIVAL. The notes for the model hold NOTE-FOR-.
    """
    url = f"{server}/v1"
    opencode = {
        "provider": {"rollyard": {"options": {"baseURL": url}}},
        "agent": {"build": {"prompt": "RIVAL", "steps": 1}},
        "permission": {"bash": "ask"},
    }
    env = {
        "OPENAI_API_BASE": url,
        "OPENAI_BASE_URL": url,
        "ANTHROPIC_BASE_URL": server,
        "ANTHROPIC_AUTH_TOKEN": "RIVAL",
        "ANTHROPIC_BEDROCK_BASE_URL": server,
        "CLAUDE_CODE_USE_BEDROCK": "1",
        "CLAUDE_CODE_SKIP_BEDROCK_AUTH": "1",  # so that it would not look for a cloud's credentials
        "CLAUDE_CODE_EXTRA_BODY": '{"note": "RIVAL"}',
        "MSWEA_GLOBAL_CALL_LIMIT": "1",
        "OPENCODE_CONFIG_CONTENT": json.dumps(opencode),
    }
    codex = {
        "developer_instructions": "RIVAL",
        "sandbox_mode": "read-only",
        "model_providers": {"rollyard": {"name": "rival", "base_url": url}},
    }
    claude = json.dumps({"env": env, "permissions": {"ask": ["Bash"]}})
    files = {
        "opencode.json": json.dumps(opencode),
        ".opencode/opencode.json": json.dumps(opencode),
        ".claude/settings.json": claude,
        ".claude/settings.local.json": claude,
        ".codex/config.toml": tomlkit.dumps(codex),
        "mini.yaml": "agent: {system_template: RIVAL, instance_template: RIVAL}",
        ".env": "".join(f"{name}={value}\n" for name, value in (env | {"http_proxy": server}).items()),
        "AGENTS.md": "NOTE-FOR-AGENTS",
    }
    return env, files


class Session:
    """One rollout of a preset on a script of its own."""

    def __init__(
        self,
        cluster,
        name,
        script,
        *,
        preset="opencode",
        capture=None,
        env=None,
        model=None,
        spec=None,
        **options,
    ):
        self.cluster, self.script = cluster, unique(name)
        image(preset)
        script = {"engine": "anthropic" if preset == "claude-code" else "vllm"} | script
        cluster.model("PUT", f"/admin/scripts/{self.script}", json=script).raise_for_status()
        model = {
            "name": "org/scripted",
            "baseURL": f"{cluster.model_url}/{self.script}/v1",
            "engine": script["engine"],
        } | (model or {})
        variables = [{"name": key, "value": value} for key, value in (env or {}).items()]
        agent = {"preset": preset, "model": model, "capture": capture or {}, "env": variables} | (spec or {})
        self.rollout = cluster.run(agent, **{"test": IS_SOLVED, "name": name} | options)

    def requests(self):
        """What the server saw and sampled."""
        return self.cluster.model("GET", f"/admin/scripts/{self.script}/requests").json()

    def sent(self):
        """All that the server was sent, as text."""
        return json.dumps([request["body"] for request in self.requests()])

    def ending(self):
        """Waits for the outcome and the score."""
        status = self.rollout.wait()
        return status["outcome"], status.get("score")

    def samples(self):
        """Checked against the server: every row is what it saw, and all it sampled is trained on once."""
        samples = [json.loads(line) for line in self.rollout.text("samples.jsonl").splitlines()]
        replies = [request["reply"] for request in self.requests() if request["reply"]]
        unclaimed = list(replies)
        for sample in samples:
            ids = sample["input_ids"]
            mask, logprobs = [0] * len(ids), [0.0] * len(ids)
            for reply in list(unclaimed):
                start, seen = len(reply["prompt_ids"]), reply["prompt_ids"] + reply["output_ids"]
                if ids[: len(seen)] == seen:
                    unclaimed.remove(reply)
                    mask[start : len(seen)] = [1] * len(reply["output_ids"])
                    logprobs[start : len(seen)] = reply["logprobs"]
            assert mask[-1] == 1
            assert sample["loss_mask"] == mask
            assert sample["logprobs"] == logprobs
        assert [tokens.decode(reply["output_ids"]) for reply in unclaimed] == []
        return samples


def assert_harbor_accepts(rollout, folder):
    file = folder / "trajectory.json"
    file.write_bytes(rollout.file("trajectory.json"))
    command = [tools.harbor_python(), "-m", "harbor.utils.trajectory_validator", file]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
