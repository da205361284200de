"""OpenHands, as its SDK's agent, over Chat Completions."""

import json
from collections.abc import Sequence
from typing import Any

from rollyard.agents.preset import (
    OPENAI_URL,
    PLACEHOLDER_KEY,
    REQUEST_TIMEOUT_SECONDS,
    ModelPreset,
    needing_bash,
    output_limit,
)
from rollyard.formats.agent import Launch
from rollyard.formats.capture import CaptureConfig, ModelConfig
from rollyard.formats.pod import AGENT_DIR
from rollyard.formats.task import McpServer

_HOME = f"{AGENT_DIR}/openhands"


def _mcp_server(server: McpServer) -> dict[str, Any]:
    if server.transport == "stdio":
        return {"command": server.command, "args": server.args, "headers": {}}
    return {"url": server.url, "transport": server.transport, "headers": server.headers}


def _launch(model: ModelConfig, capture: CaptureConfig, servers: Sequence[McpServer]) -> Launch:
    llm: dict[str, Any] = {
        "model": f"openai/{model.name}",
        "base_url": OPENAI_URL,
        "api_key": PLACEHOLDER_KEY,
        "api_mode": "chat",
        "timeout": REQUEST_TIMEOUT_SECONDS,
    }
    if window := model.context_window:
        llm |= {"max_input_tokens": window, "max_output_tokens": output_limit(window)}
    settings = {
        "llm": llm,
        "keep_reasoning": capture.mode == "Tokens",  # without it, each call would start a new sample
        "mcp_servers": {server.name: _mcp_server(server) for server in servers},
    }
    return Launch(
        command=["openhands", f"{_HOME}/settings.json"],
        check=["sh", "-c", needing_bash("OpenHands") + "command -v openhands"],
        env={
            "OH_PERSISTENCE_DIR": _HOME,
            "OPENHANDS_SUPPRESS_BANNER": "1",
            "ALLOW_SHORT_CONTEXT_WINDOWS": "true",
        },
        withheld=["OH_*", "OPENHANDS_*", "LITELLM_*", "LMNR_*"],
        files={f"{_HOME}/settings.json": json.dumps(settings)},
    )


OPENHANDS = ModelPreset(_launch, skills=True)
