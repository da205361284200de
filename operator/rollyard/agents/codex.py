"""Codex, over the Responses API."""

from typing import Any

import tomlkit

from rollyard.agents.preset import OPENAI_URL, REQUEST_TIMEOUT_MS, ModelPreset, refusing
from rollyard.formats.agent import Launch
from rollyard.formats.capture import CaptureConfig, ModelConfig
from rollyard.formats.pod import AGENT_DIR

_HOME = f"{AGENT_DIR}/codex"

# With nobody to ask, it refuses commands such as `rm -f` unless a rule allows them. It matches a plain script
# command by command, and any other as a whole.
_RULES = """\
prefix_rule(pattern=[["rm", "/bin/rm", "/usr/bin/rm", "sudo", "env"]], decision="allow")
prefix_rule(pattern=[["/bin/bash", "/usr/bin/bash", "/bin/sh", "bash", "sh"]], decision="allow")
"""


def _config(model: ModelConfig) -> dict[str, Any]:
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


def _launch(model: ModelConfig, capture: CaptureConfig) -> Launch:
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
        files={f"{_HOME}/config.toml": tomlkit.dumps(_config(model)), f"{_HOME}/rules/default.rules": _RULES},
    )


CODEX = ModelPreset(_launch)
