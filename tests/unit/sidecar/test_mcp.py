import asyncio

import pytest
from msgspec.structs import replace

from rollyard.formats.capture import ModelConfig
from rollyard.formats.plan import PhaseKind
from rollyard.formats.task import McpServer
from tests.support.host import free_port


@pytest.mark.parametrize(("starts", "outcome"), [(True, "Completed"), (False, "SetupFailed")])
async def test_a_late_server_is_waited_for_and_one_that_is_down_is_not_the_agents_0(pod, starts, outcome):
    port = free_port("127.0.0.1")
    tools = McpServer(name="tools", transport="sse", url=f"http://127.0.0.1:{port}/sse")
    plan = await pod.plan("true", environment={"mcp_servers": [tools]})
    model = ModelConfig(name="m", base_url="http://127.0.0.1:9/v1", engine="openai")
    phases = [
        replace(p, seconds=60 if starts else 0.3) if p.kind == PhaseKind.MCP else p for p in plan.phases
    ]
    running = asyncio.create_task(
        pod.follow(replace(plan, phases=phases, agent=replace(plan.agent, model=model)))
    )
    if starts:
        await asyncio.sleep(1)
        async with await asyncio.start_server(lambda _, writer: writer.close(), "127.0.0.1", port):
            await running
    await running
    assert pod.verdict().outcome == outcome
    assert ("MCP server 'tools' took no connection" in pod.verdict().message) != starts
