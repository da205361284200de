"""mini-swe-agent, over Chat Completions."""

from collections.abc import Sequence

from rollyard.agents.preset import OPENAI_URL, REQUEST_TIMEOUT_SECONDS, ModelPreset
from rollyard.formats.agent import Envelope, Launch
from rollyard.formats.capture import CaptureConfig, ModelConfig
from rollyard.formats.pod import AGENT_DIR
from rollyard.formats.task import McpServer

_HOME = f"{AGENT_DIR}/mini-swe-agent"

# It runs in a folder of its own, since it would prefer a mini.yaml in the task's to the one that it ships.
# Its HTTP client fails on a SOCKS proxy even where no_proxy applies, so only its commands see the real list.
# It exits 0 when it gives up too, and only its trajectory tells the two apart.
_START = """
work=$PWD
cd "$MSWEA_GLOBAL_CONFIG_DIR" || exit
[ -n "$no_proxy" ] && set -- "$@" --config "environment.env.no_proxy=$no_proxy" && no_proxy='*'
mini "$@" --config "environment.cwd=$work" --output trajectory.json || exit
while read -r key status; do
  [ "$key" = '"exit_status":' ] && break
done <trajectory.json
[ "$status" = '"Submitted",' ] && exit 0
echo "mini-swe-agent gave up: ${status%,}" >&2
exit 1
"""

# An argument would hold 128 KiB at most, and the model's own pgrep or pkill would match its words.
_TASK = Envelope(path=f"{_HOME}/task.yaml", before='{"run": {"task": ', after="}}\n")


def _launch(model: ModelConfig, capture: CaptureConfig, servers: Sequence[McpServer]) -> Launch:
    return Launch(
        command=[
            *("sh", f"{_HOME}/start.sh", "--model", f"openai/{model.name}", "--yolo", "--exit-immediately"),
            *("--cost-limit", "0", "--config", "mini.yaml", "--config", _TASK.path),
            *("--config", f"model.model_kwargs.timeout={REQUEST_TIMEOUT_SECONDS}"),
        ],
        check=[
            "sh",
            "-c",
            "command -v mini || { echo 'mini was not found: give it a toolchain' >&2; exit 1; }",
        ],
        env={
            "OPENAI_API_BASE": OPENAI_URL,
            "MSWEA_GLOBAL_CONFIG_DIR": _HOME,
            "MSWEA_CONFIGURED": "true",
            "MSWEA_COST_TRACKING": "ignore_errors",
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
            "LITELLM_MODE": "PRODUCTION",  # otherwise it loads the nearest .env
        },
        withheld=["MSWEA_*", "LITELLM_*"],
        files={f"{_HOME}/start.sh": _START},
        envelope=_TASK,
    )


MINI_SWE_AGENT = ModelPreset(_launch, mcp_headers=False, mcp_in_prompt=True)
