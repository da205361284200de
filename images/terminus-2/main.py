"""Runs Harbor's Terminus 2 inside the sandbox, with the instruction on stdin.

    main.py SETTINGS_FILE [OPTION=VALUE]...

Under Harbor it runs outside and sends commands to the task's container. Here they are its own children.
"""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

# Its commands get the environment as it came. Its own calls go to the sidecar, whatever proxy the task has.
COMMANDS_ENV = dict(os.environ)
os.environ.update(no_proxy="*", LITELLM_LOCAL_MODEL_COST_MAP="True", LITELLM_MODE="PRODUCTION")

import litellm  # noqa: E402
from harbor.agents.terminus_2.terminus_2 import Terminus2, Terminus2Options  # noqa: E402
from harbor.environments.base import ExecResult  # noqa: E402
from harbor.models.agent.context import AgentContext  # noqa: E402
from harbor.models.task.config import MCPServerConfig  # noqa: E402


class Sandbox:
    """As much of a Harbor environment as Terminus uses."""

    default_user = None
    session_id = "sandbox"

    async def exec(self, command, timeout_sec=None, user=None):
        if "tmux new-session" in command:  # a task's later steps go on in the first one's terminal
            command = f"tmux has-session -t ={Terminus2.name()} 2>/dev/null && exit; {command}"
        # On stdin, so that the model's pgrep does not find its own words. Into files, as tmux outlives this.
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
            done = subprocess.run(
                ["bash"],
                input=command.encode(),
                stdout=out,
                stderr=err,
                env=COMMANDS_ENV,
                timeout=timeout_sec,
            )
            return ExecResult(stdout=text_of(out), stderr=text_of(err), return_code=done.returncode)

    async def is_dir(self, path):
        return Path(path).is_dir()


def text_of(file):
    file.seek(0)
    return file.read().decode(errors="replace")


def option(argument):
    """As Harbor's --agent-kwarg reads it: the value is JSON, or else text."""
    name, equals, value = argument.partition("=")
    if not equals or name not in Terminus2Options.model_fields:
        sys.exit(f"{argument!r} is not OPTION=VALUE for one of {', '.join(Terminus2Options.model_fields)}")
    try:
        return name, json.loads({"True": "true", "False": "false", "None": "null"}.get(value, value))
    except ValueError:
        return name, value


async def main():
    litellm.disable_hf_tokenizer_download = True
    settings_file, *arguments = sys.argv[1:]
    settings = json.loads(Path(settings_file).read_bytes()) | dict(map(option, arguments))
    servers = [MCPServerConfig(**server) for server in settings.pop("mcp_servers")]
    agent = Terminus2(
        logs_dir=Path(settings_file).parent,
        mcp_servers=servers,
        skills_dir=os.environ.get("ROLLYARD_SKILLS_DIR"),
        **settings,
    )
    sandbox = Sandbox()
    await agent.setup(sandbox)
    await agent.run(sys.stdin.buffer.read().decode(), sandbox, AgentContext())
    if not agent._pending_completion:  # it returns just the same when it is cut short
        sys.exit("Terminus 2 gave up: its terminal was closed, or it reached max_turns")


asyncio.run(main())
