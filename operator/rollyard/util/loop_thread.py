"""An event loop in a thread of its own, for synchronous code."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterator
from typing import Self, TypeVar

from anyio.from_thread import BlockingPortal, start_blocking_portal

T = TypeVar("T")


class LoopThread:
    """One loop for as long as it is `running`. Outside that, each call gets a loop to itself."""

    def __init__(self) -> None:
        self._portal: BlockingPortal | None = None

    def __reduce__(self) -> tuple[type[Self], tuple[()]]:
        return type(self), ()

    @property
    def is_running(self) -> bool:
        return self._portal is not None

    @contextlib.contextmanager
    def running(self) -> Iterator[BlockingPortal]:
        with start_blocking_portal() as portal:
            self._portal = portal
            try:
                yield portal
            finally:
                self._portal = None

    def portal(self) -> contextlib.AbstractContextManager[BlockingPortal]:
        return contextlib.nullcontext(self._portal) if self._portal else start_blocking_portal()

    def wait(self, call: Callable[[], Awaitable[T]]) -> T:
        """Blocks until the call has ended. An interrupt cancels it, and is raised once it has cleaned up.

        The call is a plain asyncio task, since under anyio's cancelling a `finally` could await nothing.
        """

        async def start() -> asyncio.Future[T]:
            return asyncio.ensure_future(call())

        with self.portal() as portal:
            starting = portal.start_task_soon(start)
            try:
                portal.call(asyncio.wait, [task := starting.result()])
            except BaseException:
                task = starting.result()
                portal.call(task.cancel)
                portal.call(asyncio.wait, [task])
                raise
            return task.result()
