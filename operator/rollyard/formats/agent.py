"""An agent as the sidecar needs it: how to start it, its model, and how its calls are captured."""

from rollyard.formats.capture import CaptureConfig, ModelConfig
from rollyard.formats.codec import Message


class Launch(Message, kw_only=True):
    """How to start the agent. The instruction is on its stdin and in INSTRUCTION_FILE."""

    command: list[str]  # empty runs nothing
    env: dict[str, str] = {}
    files: dict[str, str] = {}  # absolute path under AGENT_DIR to text, writable by the agent
    toolchain: bool = False  # TOOLCHAIN_DIR is mounted; its VERSION file is the agent's version
    solution: bool = False  # stage /solution and add the task's solution env
    instruction_argument: bool = False  # also append the instruction as the last argument
    check: list[str] = []  # runs first, as the agent would; if it fails, the image cannot host this agent


class AgentPlan(Message, kw_only=True):
    name: str
    preset: str | None = None
    launch: Launch
    model: ModelConfig | None = None
    capture: CaptureConfig
