"""Codex, over the Responses API."""

from collections.abc import Sequence
from typing import Any

import tomlkit

from rollyard.agents.preset import OPENAI_URL, REQUEST_TIMEOUT_MS, ModelPreset, refusing
from rollyard.formats.agent import Launch
from rollyard.formats.capture import CaptureConfig, ModelConfig
from rollyard.formats.pod import AGENT_DIR
from rollyard.formats.task import McpServer

_HOME = f"{AGENT_DIR}/codex"

# With nobody to ask, it refuses commands such as `rm -f` unless a rule allows them. It matches a plain script
# command by command, and any other as a whole.
_RULES = """\
prefix_rule(pattern=[["rm", "/bin/rm", "/usr/bin/rm", "sudo", "env"]], decision="allow")
prefix_rule(pattern=[["/bin/bash", "/usr/bin/bash", "/bin/sh", "bash", "sh"]], decision="allow")
"""


def _mcp_server(server: McpServer) -> dict[str, Any]:
    # Unless one is required, Codex starts without it, and the model then fails for want of its tools.
    waits = {"required": True, "startup_timeout_sec": 120}
    if server.transport == "stdio":
        return waits | {"command": server.command, "args": server.args}
    return waits | {"url": server.url, "env_http_headers": server.headers}


def _config(model: ModelConfig, servers: Sequence[McpServer]) -> dict[str, Any]:
    window = {"model_context_window": model.context_window} if model.context_window else {}
    return window | {
        "model": model.name,
        "model_provider": "rollyard",
        "approval_policy": "never",
        "sandbox_mode": "danger-full-access",  # the pod is the sandbox
        "web_search": "disabled",
        "check_for_update_on_startup": False,
        "analytics": {"enabled": False},
        "allow_login_shell": False,  # /etc/profile would replace the PATH that the task's image sets
        "features": dict.fromkeys(("plugins", "apps", "shell_snapshot"), False),
        "mcp_servers": {server.name: _mcp_server(server) for server in servers},
        "model_providers": {
            "rollyard": {
                "name": "rollyard",
                "base_url": OPENAI_URL,
                "env_key": "OPENAI_API_KEY",
                "wire_api": "responses",
                "stream_idle_timeout_ms": REQUEST_TIMEOUT_MS,
            }
        },
    }


def _launch(model: ModelConfig, capture: CaptureConfig, servers: Sequence[McpServer]) -> Launch:
    return Launch(
        command=[
            "codex",
            "exec",
            "--json",
            "--skip-git-repo-check",
            "-",
        ],
        check=["sh", "-c", refusing("/etc/codex/*.toml") + "exec codex --version"],
        env={"CODEX_HOME": _HOME},
        withheld=["CODEX_*"],
        files={
            f"{_HOME}/config.toml": tomlkit.dumps(_config(model, servers)),
            f"{_HOME}/rules/default.rules": _RULES,
        },
    )


CODEX = ModelPreset(
    _launch, mcp_transports=("stdio", "streamable-http"), skills=True, skills_home=f"{_HOME}/skills"
)
