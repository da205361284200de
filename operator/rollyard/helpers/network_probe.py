"""The program that finds out whether a pod can connect to the operator.

A CNI may program a new pod's policies some seconds after it starts, and until then let everything through, or
nothing. So the program waits for the state that is expected, and then sees whether it lasts.
"""

import asyncio
import sys
from collections.abc import Awaitable, Callable

from rollyard.formats.codec import Message
from rollyard.helpers.protocol import read_request, write_answer

_CONNECT_SECONDS = 1  # the target's kernel answers, however busy its process is
_PAUSE_SECONDS = 0.25


class ProbeRequest(Message, kw_only=True):
    """Where to connect, and what should come of it."""

    format_version: int = 1
    host: str
    port: int
    expect_open: bool
    wait_seconds: float  # for the expected state to begin
    hold_seconds: float = 0  # for which it must then last


class ProbeAnswer(Message, kw_only=True):
    """Whether the expected state came and lasted, and how long it took to come."""

    format_version: int = 1
    as_expected: bool
    waited_seconds: float
    error: str | None = None  # of the last try


async def connect(host: str, port: int) -> str | None:
    """Opens a connection and closes it. Returns why that failed, if it did."""
    try:
        _, writer = await asyncio.wait_for(asyncio.open_connection(host, port), _CONNECT_SECONDS)
    except OSError as error:
        return str(error) or "timed out"
    writer.close()
    return None


async def run(
    request: ProbeRequest, dial: Callable[[str, int], Awaitable[str | None]] = connect
) -> ProbeAnswer:
    """Tries again and again, until the expected state has lasted or the wait for it is over."""
    clock = asyncio.get_running_loop().time
    began = clock()
    since = None
    while True:
        tried = clock() - began
        error = await dial(request.host, request.port)
        if (error is None) == request.expect_open:
            since = tried if since is None else since
            if tried - since >= request.hold_seconds:
                return ProbeAnswer(as_expected=True, waited_seconds=since, error=error)
        elif tried >= request.wait_seconds:
            return ProbeAnswer(as_expected=False, waited_seconds=tried, error=error)
        else:
            since = None
        await asyncio.sleep(_PAUSE_SECONDS)


if __name__ == "__main__":
    answer = asyncio.run(run(read_request(ProbeRequest)))
    write_answer(answer)
    sys.exit(0 if answer.as_expected else 1)
