"""Claude Code, over Anthropic Messages."""

from rollyard.agents.preset import REQUEST_TIMEOUT_MS, ModelPreset, output_limit
from rollyard.formats.agent import Launch
from rollyard.formats.capture import CaptureConfig, ModelConfig
from rollyard.formats.pod import AGENT_DIR

_HOME = f"{AGENT_DIR}/claude-code"

# It has a timer for the whole request, for the first byte, for silence in a stream and for a sub-agent.
_TIMEOUTS = dict.fromkeys(
    (
        "API_TIMEOUT_MS",
        "CLAUDE_STREAM_FIRST_BYTE_TIMEOUT_MS",
        "CLAUDE_STREAM_IDLE_TIMEOUT_MS",
        "CLAUDE_ASYNC_AGENT_STALL_TIMEOUT_MS",
    ),
    str(REQUEST_TIMEOUT_MS),
) | dict.fromkeys(
    ("CLAUDE_ENABLE_BYTE_WATCHDOG", "CLAUDE_ENABLE_STREAM_WATCHDOG", "API_FORCE_IDLE_TIMEOUT"), "0"
)

# Without either shell it starts, and every command that the model asks for fails.
_CHECK = """
command -v bash >/dev/null || command -v zsh >/dev/null || {
  echo "Claude Code needs bash or zsh: add one to the task's image" >&2
  exit 1
}
exec claude --version
"""


def _launch(model: ModelConfig, capture: CaptureConfig) -> Launch:
    env = _TIMEOUTS | {
        "CLAUDE_CONFIG_DIR": _HOME,
        "CLAUDE_CODE_TMPDIR": f"{_HOME}/tmp",
        "IS_SANDBOX": "1",  # without it, root may not run unattended
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_ATTRIBUTION_HEADER": "0",  # it varies, and so defeats a server's prefix cache
    }
    if model.context_window:
        env["CLAUDE_CODE_MAX_CONTEXT_TOKENS"] = str(model.context_window)
        env["CLAUDE_CODE_MAX_OUTPUT_TOKENS"] = str(output_limit(model.context_window))
    if capture.on_overflow == "LengthStop":
        env["DISABLE_AUTO_COMPACT"] = "1"
    return Launch(
        command=[
            *("claude", "--print", "--verbose", "--output-format", "stream-json"),
            *("--permission-mode", "bypassPermissions"),
        ],
        check=["sh", "-c", _CHECK],
        env=env,
        files={f"{_HOME}/tmp/.keep": ""},
    )


CLAUDE_CODE = ModelPreset(_launch)
