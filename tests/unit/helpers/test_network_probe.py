import asyncio
import socket

import pytest

from rollyard.helpers.network_probe import ProbeRequest, connect, run


async def test_connect_tells_a_listening_port_from_a_closed_one():
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        assert await connect("127.0.0.1", port) is None
    assert await connect("127.0.0.1", port)


@pytest.mark.looptime
@pytest.mark.parametrize(
    ("is_open", "expect_open", "as_expected"),
    [
        pytest.param(lambda t: True, False, False, id="never cut off"),
        pytest.param(lambda t: False, False, True, id="cut off at once"),
        pytest.param(lambda t: t < 14, False, True, id="cut off late"),
        pytest.param(lambda t: t < 20, False, False, id="cut off too late"),
        pytest.param(lambda t: t > 2, False, False, id="only slow to come up"),
        pytest.param(lambda t: int(t) % 4 != 0, False, False, id="lossy"),
        pytest.param(lambda t: t > 9, True, True, id="let through late"),
        pytest.param(lambda t: False, True, False, id="never let through"),
    ],
)
async def test_the_expected_state_must_come_in_time_and_last(is_open, expect_open, as_expected):
    clock = asyncio.get_running_loop().time
    began = clock()

    async def dial(host, port):
        return None if is_open(clock() - began) else await asyncio.sleep(1, "timed out")

    request = ProbeRequest(host="h", port=1, expect_open=expect_open, wait_seconds=15, hold_seconds=3)
    assert (await run(request, dial)).as_expected == as_expected
