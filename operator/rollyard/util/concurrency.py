"""Running several things at once, by a bounded amount."""

import asyncio
from collections import deque
from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    AsyncIterator,
    Awaitable,
    Callable,
    Coroutine,
    Iterable,
)
from itertools import islice
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")


async def for_each(work: Callable[[T], Awaitable[object]], items: Iterable[T], at_once: int = 8) -> None:
    """Works on each item, drawing them only as workers come free.

    After a failure it draws no more, lets the calls in flight finish, so that the caller's books match what
    happened, and then raises the failure.
    """
    source = iter(items)
    failed = False

    async def worker(first: T) -> None:
        nonlocal failed
        try:
            await work(first)
            while not failed and (drawn := list(islice(source, 1))):
                await work(drawn[0])
        except BaseException:
            failed = True
            raise

    for error in await asyncio.gather(*map(worker, islice(source, at_once)), return_exceptions=True):
        if error is not None:
            raise error


async def first_of(*waits: Coroutine[Any, Any, object], timeout: float | None = None) -> None:
    """Waits until one of them ends or the time is up, and cancels the rest. Its failure is raised."""
    tasks = [asyncio.create_task(wait) for wait in waits]
    try:
        done, _ = await asyncio.wait(tasks, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
    for task in done:
        task.result()


async def prefetched(
    read: Callable[[T], Coroutine[Any, Any, R]], items: Iterable[T] | AsyncIterable[T], window: int
) -> AsyncGenerator[R, None]:
    """Reads ahead, in order. At most `window` values are being read or waiting."""
    ahead: deque[asyncio.Task[R]] = deque()
    try:
        async for item in items if isinstance(items, AsyncIterable) else _each(items):
            ahead.append(asyncio.create_task(read(item)))
            if len(ahead) >= window:
                yield await ahead.popleft()
        while ahead:
            yield await ahead.popleft()
    finally:
        for task in ahead:
            task.cancel()
        await asyncio.gather(*ahead, return_exceptions=True)


async def taking_turns(items: Iterable[T], at_once: int = 200) -> AsyncIterator[T]:
    """The items, with a pause now and then, so that a long loop does not hold up the other tasks."""
    for number, item in enumerate(items, 1):
        yield item
        if not number % at_once:
            await asyncio.sleep(0)


async def _each(items: Iterable[T]) -> AsyncIterator[T]:
    for item in items:
        yield item
