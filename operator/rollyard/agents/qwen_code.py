"""Qwen Code, over Chat Completions."""

import json
from collections.abc import Sequence
from typing import Any

from rollyard.agents.preset import (
    OPENAI_URL,
    PLACEHOLDER_KEY,
    REQUEST_TIMEOUT_MS,
    ModelPreset,
    needing_bash,
    output_limit,
    refusing,
)
from rollyard.agents.tools import header_templates
from rollyard.formats.agent import Launch
from rollyard.formats.capture import CaptureConfig, ModelConfig
from rollyard.formats.pod import AGENT_DIR, INSTRUCTION_FILE
from rollyard.formats.task import McpServer

_HOME = f"{AGENT_DIR}/qwen-code"
_WAITING_TOOLS = ["monitor", "loop_wakeup"]
_WEB_TOOLS = ["web_search", "web_fetch"]

# In a prompt it takes a leading / for a command and @word for a file, and it turns a@b into `a @b`.
# What a command of ours reads from the instruction's file goes to the model as it is.
_COMMAND = "rollyard-task"
_READ_INSTRUCTION = f"!{{cat {INSTRUCTION_FILE}}}"

# It reads the working directory's settings whatever it is told, unless it is also to ask for each permission.
_CHECK = (
    needing_bash("Qwen Code")
    + refusing(".qwen/settings.json", ".qwen/.env")
    + """
if grep -qs '^\\(export \\)\\{0,1\\}QWEN_' .env; then
  echo ".env would override the preset's settings: remove its QWEN_ variables" >&2
  exit 1
fi
exec qwen --version
"""
)


def _mcp_server(server: McpServer) -> dict[str, Any]:
    if server.transport == "stdio":
        return {"command": server.command, "args": server.args}
    field = "url" if server.transport == "sse" else "httpUrl"
    return {field: server.url, "headers": header_templates(server, "${NAME}")}


def _settings(model: ModelConfig, capture: CaptureConfig, servers: Sequence[McpServer]) -> dict[str, Any]:
    generation: dict[str, Any] = {"timeout": REQUEST_TIMEOUT_MS, "streamIdleTimeoutMs": 0}
    if model.context_window:
        generation["contextWindowSize"] = model.context_window
    return {
        "general": {"enableAutoUpdate": False, "preventSystemSleep": False},
        "privacy": {"usageStatisticsEnabled": False},
        "model": {"generationConfig": generation},
        # Clearing old tool results rewrites the history.
        "context": {
            "clearContextOnIdle": {"toolResultsThresholdMinutes": -1, "toolResultsTotalCharsThreshold": -1}
        },
        # Each of these calls the model after the work is done, to prepare for a session that never comes.
        "memory": dict.fromkeys(
            ("enableManagedAutoMemory", "enableManagedAutoDream", "enableAutoSkill"), False
        ),
        "agents": {"crossSessionMessaging": False},
        "tools": {"disabled": [*_WAITING_TOOLS, *([] if capture.network else _WEB_TOOLS)]},
        "mcpServers": {server.name: _mcp_server(server) for server in servers},
    }


def _launch(model: ModelConfig, capture: CaptureConfig, servers: Sequence[McpServer]) -> Launch:
    env = {
        "QWEN_HOME": _HOME,
        "QWEN_CODE_SYSTEM_SETTINGS_PATH": f"{_HOME}/system.json",
        "QWEN_CODE_SYSTEM_DEFAULTS_PATH": f"{_HOME}/defaults.json",
        "QWEN_STREAM_MAX_LIFETIME_MS": "0",
    } | dict.fromkeys(
        (
            *("QWEN_CODE_NO_RELAUNCH", "QWEN_CODE_DISABLE_CRON", "QWEN_CODE_DISABLE_PRECONNECT"),
            *("QWEN_CODE_SUPPRESS_YOLO_WARNING", "QWEN_DISABLE_AUTO_TITLE"),
        ),
        "1",
    )
    if model.context_window:
        env["QWEN_CODE_MAX_OUTPUT_TOKENS"] = str(output_limit(model.context_window))
    return Launch(
        command=[
            *("sh", f"{_HOME}/start.sh", "--yolo", "--output-format", "stream-json", "--auth-type", "openai"),
            *(f"--model={model.name}", "--openai-base-url", OPENAI_URL, "--openai-api-key", PLACEHOLDER_KEY),
        ],
        check=["sh", "-c", _CHECK],
        env=env,
        withheld=["QWEN_*", "GEMINI_SANDBOX"],
        files={
            f"{_HOME}/start.sh": f'exec qwen --prompt /{_COMMAND} "$@" </dev/null\n',
            f"{_HOME}/system.json": json.dumps(_settings(model, capture, servers)),
            f"{_HOME}/commands/{_COMMAND}.md": _READ_INSTRUCTION,
        },
    )


QWEN_CODE = ModelPreset(_launch, skills=True, skills_home=f"{_HOME}/skills")
