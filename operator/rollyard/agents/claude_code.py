"""Claude Code, over Anthropic Messages."""

from collections.abc import Sequence

from rollyard.agents.preset import (
    BUN_SETTINGS,
    REQUEST_TIMEOUT_MS,
    USUAL_OUTPUT_TOKENS,
    ModelPreset,
    output_limit,
    refusing,
)
from rollyard.agents.tools import MCP_FILE
from rollyard.formats.agent import Envelope, Launch
from rollyard.formats.capture import CaptureConfig, ModelConfig
from rollyard.formats.pod import AGENT_DIR
from rollyard.formats.task import McpServer

_HOME = f"{AGENT_DIR}/claude-code"
_MANAGED_SETTINGS = ("/etc/claude-code/managed-settings.json", "/etc/claude-code/managed-settings.d/*.json")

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


# Its last reply would otherwise not end it: it waits for background commands, watches and wake-ups, and
# kills a server that it began that way before the tests can use it.
_FOREGROUND = dict.fromkeys(("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "CLAUDE_CODE_DISABLE_CRON"), "1")
_WAITING_TOOLS = ["ScheduleWakeup", "Monitor"]
_WEB_TOOLS = ["WebSearch", "WebFetch"]  # the first runs on the model's server, beyond any network policy

# Marked as composed by a client, text that starts with / or holds @path is neither a command nor a file.
_TASK = Envelope(
    path=f"{_HOME}/task.jsonl",
    before='{"type": "user", "client_composed": true, "message": {"role": "user", "content": ',
    after="}}\n",
)

_SETTINGS = [
    *("CLAUDE*", "ANTHROPIC_*", "MAX_THINKING_TOKENS", "ENABLE_TOOL_SEARCH"),
    *("DISABLE_*COMPACT", "DISABLE_PROMPT_CACHING*", "DISABLE_INTERLEAVED_THINKING"),
]

# A task's .claude/settings.json could change every request, and can only be left out together with all
# else that belongs to the project. So what the task has to tell the model is brought back in by other ways.
_START = """
for kind in skills agents commands; do
  [ -d ".claude/$kind" ] || continue
  mkdir -p "$CLAUDE_CONFIG_DIR/$kind" && ln -s "$PWD/.claude/$kind"/* "$CLAUDE_CONFIG_DIR/$kind" 2>/dev/null
done
[ -f AGENTS.md ] && [ ! -f CLAUDE.md ] && ln -s "$PWD/AGENTS.md" "$CLAUDE_CONFIG_DIR/CLAUDE.md"
export CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD=1
exec claude --setting-sources user --add-dir . "$@"
"""


def _launch(model: ModelConfig, capture: CaptureConfig, servers: Sequence[McpServer]) -> Launch:
    env = (
        _TIMEOUTS
        | _FOREGROUND
        | {
            "CLAUDE_CONFIG_DIR": _HOME,
            "CLAUDE_CODE_TMPDIR": f"{_HOME}/tmp",
            "IS_SANDBOX": "1",  # without it, root may not run unattended
            "CLAUDE_CODE_EVEN_MORE_DANGEROUSLY_SKIP_PERMISSIONS": "1",  # or `rm -rf /app/*` needs a person
            "CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST": "1",  # no settings file can name another server
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_ATTRIBUTION_HEADER": "0",  # it varies, and so defeats a server's prefix cache
            "CLAUDE_CODE_TOTAL_TOKENS_REMINDER": "off",  # a running count, which rewrites earlier messages
        }
    )
    if model.context_window:
        env["CLAUDE_CODE_MAX_CONTEXT_TOKENS"] = str(model.context_window)
        # In a roomy window its own limit stands, which for some models is higher than the usual one.
        if (limit := output_limit(model.context_window)) < USUAL_OUTPUT_TOKENS:
            env["CLAUDE_CODE_MAX_OUTPUT_TOKENS"] = str(limit)
    if capture.on_overflow == "LengthStop":
        env["DISABLE_AUTO_COMPACT"] = "1"
    web = [] if capture.network else _WEB_TOOLS
    if capture.mode == "Tokens":
        env["ENABLE_TOOL_SEARCH"] = "false"  # it changes the list of tools, and so the prefix, mid-session
        web = web or ["WebSearch"]  # an engine has none
    return Launch(
        command=[
            *("sh", f"{_HOME}/start.sh", "--print", "--verbose", "--permission-mode", "bypassPermissions"),
            *("--input-format", "stream-json", "--output-format", "stream-json"),
            *(["--mcp-config", MCP_FILE] if servers else []),
            *("--disallowed-tools", *_WAITING_TOOLS, *web),
        ],
        check=["sh", "-c", refusing(*_MANAGED_SETTINGS) + _CHECK],
        env=env,
        withheld=[*_SETTINGS, *BUN_SETTINGS],
        files={f"{_HOME}/start.sh": _START, f"{_HOME}/tmp/.keep": ""},
        envelope=_TASK,
    )


CLAUDE_CODE = ModelPreset(_launch, skills=True, skills_home=f"{_HOME}/skills")
