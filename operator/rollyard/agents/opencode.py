"""OpenCode, over Chat Completions."""

import json
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

from rollyard.agents.preset import BUN_SETTINGS, OPENAI_URL, PLACEHOLDER_KEY, ModelPreset, output_limit
from rollyard.agents.tools import header_templates
from rollyard.formats.agent import Launch
from rollyard.formats.capture import CaptureConfig, ModelConfig, Pin
from rollyard.formats.pod import AGENT_DIR
from rollyard.formats.task import McpServer

_HOME = f"{AGENT_DIR}/opencode"
_PROVIDER = "rollyard"

# The date is rendered afresh for every call, so a session that crosses midnight would change its prefix.
_DATE = Pin(name="date", pattern=r"^  Today's date: \w{3} \w{3} \d{2} \d{4}$", required=True)

# OpenCode installs its plugin package from npm at start, unless its config folder seems to hold it.
_PLUGIN_LOCK = {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}

_FOLDERS = {f"XDG_{kind.upper()}_HOME": f"{_HOME}/{kind}" for kind in ("config", "data", "state", "cache")}
# No config of the task's or of its image is read, since any could name another server, limit the steps or ask
# for permission. The plugin takes these back once the config is loaded, so that AGENTS.md still counts.
_OWN_CONFIG_ONLY = {
    "OPENCODE_DISABLE_PROJECT_CONFIG": "1",
    "OPENCODE_TEST_HOME": f"{_HOME}/home",
    "OPENCODE_TEST_MANAGED_CONFIG_DIR": f"{_HOME}/managed",
}
_PLUGIN = (files(__package__) / "opencode_plugin.js").read_text()


def _mcp_server(server: McpServer) -> dict[str, Any]:
    if server.transport == "stdio":
        return {"type": "local", "command": [server.command, *server.args]}
    headers = header_templates(server, "{env:NAME}")
    return {"type": "remote", "url": server.url, "headers": headers, "oauth": False}


def _config(model: ModelConfig, capture: CaptureConfig, servers: Sequence[McpServer]) -> dict[str, Any]:
    described: dict[str, Any] = {}
    if model.context_window:
        described["limit"] = {"context": model.context_window, "output": output_limit(model.context_window)}
    timeouts = dict.fromkeys(("timeout", "headerTimeout", "chunkTimeout"), False)
    return {
        "small_model": f"{_PROVIDER}/{model.name}",
        "enabled_providers": [_PROVIDER],
        "provider": {
            _PROVIDER: {
                "npm": "@ai-sdk/openai-compatible",
                "options": {"baseURL": OPENAI_URL, "apiKey": PLACEHOLDER_KEY} | timeouts,
                "models": {model.name: described},
            }
        },
        "mcp": {server.name: _mcp_server(server) for server in servers},
        "permission": "allow",
        "compaction": {"auto": capture.on_overflow == "PassThrough", "prune": False},
        "autoupdate": False,
        "share": "disabled",
        "snapshot": False,
        "lsp": False,
        "formatter": False,
    }


def _launch(model: ModelConfig, capture: CaptureConfig, servers: Sequence[McpServer]) -> Launch:
    return Launch(
        # A title given here saves the model call that would make one up.
        command=[
            "opencode",
            "run",
            "--format",
            "json",
            "--title",
            "rollout",
            f"--model={_PROVIDER}/{model.name}",
        ],
        # Starts only the runtime inside it, which takes milliseconds and shows that it suits this node.
        check=["sh", "-c", "BUN_BE_BUN=1 exec opencode --version"],
        env=_FOLDERS
        | _OWN_CONFIG_ONLY
        | {
            "OPENCODE_DISABLE_MODELS_FETCH": "1",
            "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
            "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
            # Its catalogue of hosted models, its file index and its file watcher serve interactive use.
            # Without them it starts in about half the CPU time and memory.
            "OPENCODE_MODELS_PATH": f"{_HOME}/models.json",
            "OPENCODE_DISABLE_FFF": "1",
            "OPENCODE_EXPERIMENTAL_DISABLE_FILEWATCHER": "1",
        },
        withheld=["OPENCODE_*", *BUN_SETTINGS],
        files={
            f"{_HOME}/models.json": "{}",
            f"{_HOME}/config/opencode/opencode.json": json.dumps(_config(model, capture, servers)),
            f"{_HOME}/config/opencode/package-lock.json": json.dumps(_PLUGIN_LOCK),
            f"{_HOME}/config/opencode/node_modules/.keep": "",
            f"{_HOME}/config/opencode/plugins/rollyard.js": _PLUGIN,
        },
    )


OPENCODE = ModelPreset(
    _launch, token_pins=(_DATE,), skills=True, skills_home=f"{_HOME}/config/opencode/skills"
)
