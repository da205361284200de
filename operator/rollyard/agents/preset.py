"""What a preset is: how to start one known agent, and what is volatile in its system prompt."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rollyard.formats.agent import Launch
from rollyard.formats.capture import CaptureConfig, ModelConfig, Pin
from rollyard.formats.pod import PROXY_URL
from rollyard.formats.task import McpServer

OPENAI_URL = f"{PROXY_URL}/v1"
ANTHROPIC_URL = PROXY_URL

# Agents refuse to start without a key. The sidecar drops this one and adds the real one.
PLACEHOLDER_KEY = "rollyard-placeholder"

# The sidecar holds a call while it waits out the model server, and it alone enforces time limits, so an
# agent's own request timeout must never fire. This fits a JavaScript timer, which overflows at 24.8 days.
REQUEST_TIMEOUT_SECONDS = 7 * 24 * 3600
REQUEST_TIMEOUT_MS = REQUEST_TIMEOUT_SECONDS * 1000

USUAL_OUTPUT_TOKENS = 32000  # what OpenCode and Claude Code ask for unless told otherwise

# Variables that change what a program compiled with Bun runs. A task may well set them for its own Bun.
BUN_SETTINGS = ("BUN_BE_BUN", "BUN_OPTIONS", "BUN_INSPECT*")


def output_limit(context_window: int) -> int:
    """The max_tokens that leaves room for a prompt, since servers refuse a sum that exceeds the window."""
    return min(USUAL_OUTPUT_TOKENS, max(1, context_window // 4))


def refusing(*paths: str) -> str:
    """Shell lines that fail a check if the image has any of these files, which outrank a preset's."""
    return f"""
for file in {" ".join(paths)}; do
  [ -e "$file" ] || continue
  echo "$file would override the preset's settings: remove it from the task's image" >&2
  exit 1
done
"""


def needing_bash(agent: str) -> str:
    """A shell line that fails a check if the image has no bash, in which the agent runs its commands."""
    complaint = shlex.quote(f"{agent} needs bash: add it to the task's image")
    return f"command -v bash >/dev/null || {{ echo {complaint} >&2; exit 1; }}\n"


@dataclass(frozen=True)
class ModelPreset:
    """An agent that calls a model."""

    launch: Callable[[ModelConfig, CaptureConfig, Sequence[McpServer]], Launch]
    token_pins: tuple[Pin, ...] = ()
    """Applied in Tokens mode only: in Text mode a changed prompt costs nothing, so it is left alone."""
    mcp_transports: tuple[str, ...] = ("stdio", "sse", "streamable-http")
    mcp_headers: bool = True
    """Whether it can send an MCP server's HTTP headers."""
    mcp_in_prompt: bool = False
    """It has no MCP client, so the model is told of the servers and reaches them through its shell."""
    skills: bool = False
    """Whether it can use skills, which it finds in `skills_home` or else in $ROLLYARD_SKILLS_DIR."""
    skills_home: str | None = None
