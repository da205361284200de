"""Terminus 2, Harbor's reference agent, over Chat Completions. It types into tmux, and calls no tools."""

import json
from collections.abc import Sequence
from typing import Any

from rollyard.agents.preset import OPENAI_URL, REQUEST_TIMEOUT_SECONDS, ModelPreset, needing_bash
from rollyard.formats.agent import Launch
from rollyard.formats.capture import CaptureConfig, ModelConfig
from rollyard.formats.pod import AGENT_DIR
from rollyard.formats.task import McpServer

_HOME = f"{AGENT_DIR}/terminus-2"
_SUMMARY_ROOM = 8000  # it summarises once fewer tokens than this are free


def _settings(model: ModelConfig, capture: CaptureConfig, servers: Sequence[McpServer]) -> dict[str, Any]:
    settings: dict[str, Any] = {
        "model_name": f"openai/{model.name}",
        "api_base": OPENAI_URL,
        "model_api_format": "openai_chat_completions",
        "llm_kwargs": {"timeout": REQUEST_TIMEOUT_SECONDS},
        "record_terminal_session": False,  # it would install asciinema in the task's image
        "enable_summarize": capture.on_overflow == "PassThrough",
        # Harbor drops earlier reasoning, after which no call's prompt would continue the last one's tokens.
        "interleaved_thinking": capture.mode == "Tokens",
        "mcp_servers": [
            {key: getattr(each, key) for key in ("name", "transport", "url", "command", "args")}
            for each in servers
        ],
    }
    if window := model.context_window:
        settings["model_info"] = {"max_input_tokens": window}
        settings["proactive_summarization_threshold"] = min(_SUMMARY_ROOM, window // 2)
    return settings


def _launch(model: ModelConfig, capture: CaptureConfig, servers: Sequence[McpServer]) -> Launch:
    return Launch(
        command=["terminus-2", f"{_HOME}/settings.json"],
        check=["sh", "-c", needing_bash("Terminus 2") + "command -v terminus-2 && exec tmux -V"],
        withheld=["LITELLM_*", "TMUX"],
        files={f"{_HOME}/settings.json": json.dumps(_settings(model, capture, servers))},
    )


TERMINUS_2 = ModelPreset(_launch, mcp_headers=False, skills=True)
