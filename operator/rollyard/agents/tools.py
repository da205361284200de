"""What a task offers its agent beyond the shell: MCP servers, and a folder of skills."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from rollyard.agents.preset import ModelPreset
from rollyard.formats.agent import Launch
from rollyard.formats.pod import AGENT_DIR
from rollyard.formats.task import Environment, McpServer

MCP_FILE = f"{AGENT_DIR}/mcp.json"

# The folder is read as the agent starts, since the task's ENTRYPOINT may be what fills it.
_LINK_SKILLS = """
mkdir -p "$0" || exit
for skill in "$ROLLYARD_SKILLS_DIR"/*; do
  case $skill in /*) ;; *) skill=$PWD/$skill ;; esac
  [ -d "$skill" ] && [ ! -e "$0/${skill##*/}" ] && ln -s "$skill" "$0/"
done
exec "$@"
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


def with_tools(launch: Launch, task: Environment, skills_home: str | None) -> Launch:
    """Tells any agent where the task's tools are, and links the skills into a preset's own folder."""
    env, files, command = dict(launch.env), dict(launch.files), launch.command
    if task.mcp_servers:
        env["ROLLYARD_MCP_CONFIG"], files[MCP_FILE] = MCP_FILE, _mcp_json(task.mcp_servers)
    if task.skills_dir:
        env["ROLLYARD_SKILLS_DIR"] = task.skills_dir
        if skills_home:
            script = f"{AGENT_DIR}/link-skills.sh"
            files[script] = _LINK_SKILLS
            command = ["sh", "-c", f". {script}", skills_home, *command]
    return replace(launch, env=env, files=files, command=command)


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
