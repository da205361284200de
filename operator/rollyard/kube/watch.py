"""A light watch for clients. It only brings news early: whoever uses it backs it up with plain reads."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Mapping

import aiohttp
import msgspec

from rollyard.kube.client import Kube, Object

RECONNECT_SECONDS = 2
_WATCH_SECONDS = 240


class Watch:
    """Calls `changed(object, deleted)`, beginning after each reconnection with every object that exists."""

    def __init__(
        self, kube: Kube, path: str, selector: Mapping[str, str], changed: Callable[[Object, bool], None]
    ) -> None:
        self._session, self._path = kube.session, path.lstrip("/")
        self._params = {**selector, "watch": "true", "timeoutSeconds": str(_WATCH_SECONDS)}
        self._changed = changed
        self.connected = False

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        task = asyncio.create_task(self._run())
        task.add_done_callback(lambda _: setattr(self, "connected", False))
        try:
            yield
        finally:
            task.cancel()

    async def _run(self) -> None:
        while not self._session.closed:
            with contextlib.suppress(aiohttp.ClientError, TimeoutError, msgspec.DecodeError):
                await self._listen()
            self.connected = False
            await asyncio.sleep(RECONNECT_SECONDS)

    async def _listen(self) -> None:
        timeout = aiohttp.ClientTimeout(sock_connect=10, sock_read=_WATCH_SECONDS + 15)
        async with self._session.get(self._path, params=self._params, timeout=timeout) as response:
            response.raise_for_status()
            self.connected = True
            rest = b""
            async for chunk in response.content.iter_any():  # an event can exceed aiohttp's line limit
                *lines, rest = (rest + chunk).split(b"\n")
                for event in map(msgspec.json.decode, lines):
                    if event["type"] == "ERROR":
                        return
                    if event["type"] != "BOOKMARK":
                        self._changed(event["object"], event["type"] == "DELETED")
