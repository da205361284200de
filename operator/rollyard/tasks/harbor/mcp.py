"""A task's MCP servers, as an agent's preset takes them."""

from collections.abc import Mapping

from rollyard.formats.task import McpServer
from rollyard.tasks.harbor import templates
from rollyard.tasks.harbor.config import EnvironmentTable


def servers(settings: EnvironmentTable) -> list[McpServer]:
    """As in Harbor, a later server replaces an earlier one of its name."""
    found = {
        each.name: McpServer(
            name=each.name,
            transport="streamable-http" if each.transport == "http" else each.transport,
            url=each.url,
            command=each.command,
            args=each.args,
            headers={header: _variable(number, place) for place, header in enumerate(each.headers)},
        )
        for number, each in enumerate(settings.mcp_servers)
    }
    return list(found.values())


def header_values(
    settings: EnvironmentTable, variables: Mapping[str, str], warnings: list[str]
) -> dict[str, str]:
    """The agent's variables that hold the headers' values, which keeps secrets out of its settings files."""
    return {
        _variable(number, place): templates.resolve_embedded(value, variables, warnings)
        for number, each in enumerate(settings.mcp_servers)
        for place, value in enumerate(each.headers.values())
    }


def _variable(server: int, header: int) -> str:
    return f"MCP_HEADER_{server}_{header}"
