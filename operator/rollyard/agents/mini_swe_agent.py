"""mini-swe-agent, over Chat Completions."""

from rollyard.agents.preset import OPENAI_URL, PATIENCE_SECONDS, ModelPreset
from rollyard.formats.agent import Launch
from rollyard.formats.capture import CaptureConfig, ModelConfig
from rollyard.formats.pod import AGENT_DIR

_HOME = f"{AGENT_DIR}/mini-swe-agent"


def _launch(model: ModelConfig, capture: CaptureConfig) -> Launch:
    return Launch(
        command=[
            *("mini", "--model", f"openai/{model.name}", "--yolo", "--exit-immediately"),
            *("--cost-limit", "0", "--output", f"{_HOME}/trajectory.json"),
            *("--config", "mini.yaml", "--config", f"model.model_kwargs.timeout={PATIENCE_SECONDS}"),
            "--task",
        ],
        instruction_argument=True,
        env={
            "OPENAI_API_BASE": OPENAI_URL,
            "MSWEA_GLOBAL_CONFIG_DIR": _HOME,
            "MSWEA_CONFIGURED": "true",
            "MSWEA_COST_TRACKING": "ignore_errors",
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        },
    )


MINI_SWE_AGENT = ModelPreset(_launch)
