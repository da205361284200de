"""MCP servers, from task.toml to what a preset is given."""

import pytest

from rollyard.formats import variables
from rollyard.formats.task import McpServer
from rollyard.tasks.errors import TaskError
from rollyard.tasks.harbor import config, mcp


def environment(*servers):
    toml = "".join(f"[[environment.mcp_servers]]\n{server}\n" for server in servers)
    return config.parse(toml.encode())[0].environment


def test_transports_are_normalised_and_the_last_of_a_name_wins():
    settings = environment(
        'name = "a"\nurl = "http://old"',
        'name = "b"\ntransport = "stdio"\ncommand = "serve"\nargs = ["-v"]',
        'name = "a"\ntransport = "http"\nurl = "http://new"',
    )
    assert mcp.servers(settings) == [
        McpServer(name="a", transport="streamable-http", url="http://new"),
        McpServer(name="b", transport="stdio", command="serve", args=["-v"]),
    ]


def test_a_header_reaches_the_agent_as_a_variable():
    settings = environment('name = "a"\nurl = "u"\nheaders = {Authorization = "Bearer ${T} ${U:-u}"}')
    (server,) = mcp.servers(settings)
    env = variables.settle(mcp.header_values(settings, {}, []), {"T": "token"})
    assert env[server.headers["Authorization"]] == "Bearer token u"


@pytest.mark.parametrize(
    ("server", "cause"),
    [
        ('name = "a"', "needs a url"),
        ('name = "a"\ntransport = "stdio"', "needs a command"),
        ('name = "a"\ntransport = "ws"\nurl = "u"', "transport"),
        ('name = "a"\nurl = "u"\nheaders = {"a b" = "c"}', "not allowed"),
        ('name = "a"\nurl = "u"\nheaders = {a = "${B"}', "write \\${NAME}"),
    ],
)
def test_a_bad_server_names_its_cause(server, cause):
    with pytest.raises(TaskError, match=cause):
        mcp.header_values(environment(server), {}, [])
