"""Keeps the interpreter from exiting while one of obstore's threads still has business in it.

obstore hands each result to the event loop from a Rust thread, and the program can run to its end before
that thread has left Python. The interpreter then ends the thread where it stands, and unwinding through its
Rust frames aborts the process. obstore has no call that stops its threads, so this waits for them at exit.
"""

import atexit
import gc
import itertools
import sys
import threading
import time
import weakref
from collections.abc import AsyncIterable, Awaitable
from typing import Any, Generic, Self, TypeVar

import obstore

T = TypeVar("T")

_LONGEST_WAIT = 5  # seconds; only a call that nobody awaited or cancelled takes more than a moment

_futures: set["weakref.ref[Any]"] = set()


def tracked(future: Awaitable[T]) -> Awaitable[T]:
    """Notes a future of obstore's, whose thread holds on to it until it has delivered or dropped it."""
    _futures.add(weakref.ref(future, _futures.discard))
    return future


class _TrackedItems(Generic[T]):
    def __init__(self, items: AsyncIterable[T]) -> None:
        self._items = aiter(items)

    def __aiter__(self) -> Self:
        return self

    def __anext__(self) -> Awaitable[T]:
        return tracked(anext(self._items))


def tracked_items(items: AsyncIterable[T]) -> AsyncIterable[T]:
    """As `tracked`, for each step of one of obstore's streams."""
    return _TrackedItems(items)


def _threads_are_busy() -> bool:
    obstore.Bytes(b"")  # any call has obstore release what its threads dropped outside Python
    foreign = sys._current_frames().keys() - {thread.ident for thread in threading.enumerate()}
    return bool(_futures or foreign)


@atexit.register
def _wait_for_threads() -> None:
    deadline = time.monotonic() + _LONGEST_WAIT
    for tries in itertools.count(1):
        if not _threads_are_busy() or time.monotonic() > deadline:
            return
        if tries == 50:
            gc.collect()  # a future may be left in a cycle
        time.sleep(0.001)
