"""The table of known agents. The CRDs, the chart's schema and the development images all follow it.

To add my-agent, add its row here, and define `MY_AGENT` in a new module `rollyard.agents.my_agent`.
"""

from collections.abc import Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Literal

# Each preset, and the dialect in which it calls its model. One with none has no model and no toolchain.
PRESETS: Mapping[str, str | None] = MappingProxyType(
    {
        "opencode": "chat",
        "mini-swe-agent": "chat",
        "claude-code": "messages",
        "codex": "responses",
        "terminus-2": "chat",
        "qwen-code": "chat",
        "openhands": "chat",
        "oracle": None,
        "nop": None,
    }
)

MODEL_PRESETS = tuple(name for name, dialect in PRESETS.items() if dialect)

if TYPE_CHECKING:  # a type checker cannot compute a Literal
    PresetName = str
    ModelPresetName = str
else:
    PresetName, ModelPresetName = Literal[*PRESETS], Literal[*MODEL_PRESETS]
