"""What a task offers its agent beyond the shell: MCP servers, and a folder of skills."""

import json
import shlex
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from rollyard.agents.preset import ModelPreset
from rollyard.formats.agent import Launch
from rollyard.formats.pod import AGENT_DIR
from rollyard.formats.task import Environment, McpServer

MCP_FILE = f"{AGENT_DIR}/mcp.json"

_SCRIPT = f"{AGENT_DIR}/tools.sh"

# These run as the agent starts, since the task's ENTRYPOINT may be what provides the files.
_LINK_SKILLS = """
mkdir -p "$home" || exit
for skill in "$ROLLYARD_SKILLS_DIR"/*; do
  case $skill in /*) ;; *) skill=$PWD/$skill ;; esac
  [ -d "$skill" ] && [ ! -e "$home/${skill##*/}" ] && ln -s "$skill" "$home/"
done
"""
# Most agents would go on without the server, and get a 0 for it. One that never calls its model is unscored.
_FIND_PROGRAM = """
command -v "$program" >/dev/null || { echo "the task's MCP server $program is not in its image" >&2; exit 1; }
"""


def unsupported(preset: ModelPreset, task: Environment) -> Iterator[str]:
    """Names each thing that the task offers and the preset cannot use."""
    if task.skills_dir and not preset.skills:
        yield "skills (environment.skills_dir)"
    for server in task.mcp_servers:
        if server.transport not in preset.mcp_transports:
            yield f"the transport {server.transport} of the MCP server {server.name!r}"
        elif server.headers and not preset.mcp_headers:
            yield f"the headers of the MCP server {server.name!r}"


def with_tools(launch: Launch, task: Environment) -> Launch:
    """Tells an agent where the task's tools are."""
    env, files = dict(launch.env), dict(launch.files)
    if task.mcp_servers:
        env["ROLLYARD_MCP_CONFIG"], files[MCP_FILE] = MCP_FILE, _mcp_json(task.mcp_servers)
    if task.skills_dir:
        env["ROLLYARD_SKILLS_DIR"] = task.skills_dir
    return replace(launch, env=env, files=files)


def with_set_up(launch: Launch, task: Environment, preset: ModelPreset) -> Launch:
    """Has a preset first look for the servers' programs, and link the skills into its own folder."""
    programs = [each.command for each in task.mcp_servers if each.transport == "stdio" and each.command]
    steps = [f"program={shlex.quote(program)}{_FIND_PROGRAM}" for program in programs]
    if task.skills_dir and preset.skills_home:
        steps.append(f"home={shlex.quote(preset.skills_home)}{_LINK_SKILLS}")
    if not steps:
        return launch
    script = "".join(["(\n", *steps, 'true) && exec "$@"\n'])  # in a subshell, to change no variable
    return replace(launch, command=["sh", _SCRIPT, *launch.command], files=launch.files | {_SCRIPT: script})


def header_templates(server: McpServer, form: str) -> dict[str, str]:
    """The server's headers, each as an agent's way to name a variable, so that no file holds a secret."""
    return {header: form.replace("NAME", variable) for header, variable in server.headers.items()}


def described(servers: Sequence[McpServer]) -> str:
    """For the end of the instruction, where an agent has only a shell with which to reach them."""
    lines = [
        f"- {each.name} ({each.transport}): {each.url or ' '.join([each.command or '', *each.args])}\n"
        for each in servers
    ]
    return "".join(["\n\nThis task has these MCP servers:\n", *lines]) if lines else ""


def _mcp_json(servers: Sequence[McpServer]) -> str:
    """In the form of .mcp.json, which most MCP clients read."""

    def entry(server: McpServer) -> dict[str, Any]:
        if server.transport == "stdio":
            return {"type": "stdio", "command": server.command, "args": server.args}
        kind = "sse" if server.transport == "sse" else "http"
        return {"type": kind, "url": server.url, "headers": header_templates(server, "${NAME}")}

    return json.dumps({"mcpServers": {server.name: entry(server) for server in servers}})
