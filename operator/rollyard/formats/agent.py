"""An agent as the sidecar needs it: how to start it, its model, and how its calls are captured."""

import json
import re

import msgspec

from rollyard.formats.capture import CaptureConfig, ModelConfig
from rollyard.formats.codec import Message

# JSON allows these as they are, but YAML refuses them or takes them for line breaks.
_UNSAFE_IN_YAML = re.compile(r"[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


class Envelope(Message, kw_only=True):
    """A JSON document that holds the instruction as a string, for a program that reads no plain text."""

    path: str  # absolute, under AGENT_DIR
    before: str
    after: str

    def wrap(self, instruction: str) -> str:
        """The document, which reads the same as JSON and as YAML."""
        quoted = json.dumps(instruction, ensure_ascii=False)
        return self.before + _UNSAFE_IN_YAML.sub(lambda it: f"\\u{ord(it[0]):04x}", quoted) + self.after


class StoredFolder(Message, kw_only=True):
    """A bundle that holds one folder."""

    uri: str
    digest: str


class Launch(Message, kw_only=True):
    """How to start the agent. The instruction is in INSTRUCTION_FILE, and on its stdin."""

    command: list[str]  # empty runs nothing
    env: dict[str, str] = {}
    withheld: list[str] = []  # globs of the image's and the task's variables that it does not inherit
    files: dict[str, str] = {}  # absolute path under AGENT_DIR to text, writable by the agent
    envelope: Envelope | None = None  # written too, and on stdin in place of the plain instruction
    toolchain: bool = False  # TOOLCHAIN_DIR is mounted; its VERSION file is the agent's version
    solution: bool = False  # stage /solution, and run its solve.sh with the task's solution env
    check: list[str] = []  # runs first, as the agent would; if it fails, the image cannot host this agent
    prompt: list[str] = msgspec.field(
        default_factory=lambda: ["", ""]
    )  # the texts between which the instruction goes
    folder: StoredFolder | None = None  # staged at AGENT_FOLDER
    packages: dict[str, StoredFolder] = {}  # by the node's machine, staged at AGENT_PACKAGES

    def told(self, instruction: str) -> str:
        """What the agent is told."""
        return instruction.join(self.prompt)


class AgentPlan(Message, kw_only=True):
    """An AgentSpec with its preset and its defaults resolved."""

    name: str
    preset: str | None = None
    launch: Launch
    model: ModelConfig | None = None
    capture: CaptureConfig
