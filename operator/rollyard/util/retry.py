"""Repeats a call through a passing fault, with growing pauses."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

T = TypeVar("T")


async def retry(
    call: Callable[[], Awaitable[T]],
    *,
    when: Callable[[BaseException], bool],
    seconds: float,
    tries: int | None = None,
    first_pause: float = 0.25,
    longest_pause: float = 5,
    asked_pause: Callable[[BaseException], float | None] = lambda _: None,
    announce: Callable[[BaseException, int], None] = lambda *_: None,
) -> T:
    """Calls again after each error that `when` accepts, for `seconds` or `tries`, and then raises the last.

    `asked_pause` reads a Retry-After from the error. `announce` gets each error that is retried, and its
    count. Time is the event loop's, so that tests can run it on virtual time.
    """
    loop = asyncio.get_running_loop()
    deadline = loop.time() + seconds
    try:
        return await call()
    except Exception as raised:
        if not when(raised):
            raise
        unjudged = [raised]
    import tenacity  # only now, since most calls succeed and every sidecar would pay for the import

    backoff = tenacity.wait_exponential(first_pause, max=longest_pause)

    def error(state: tenacity.RetryCallState) -> BaseException:
        found = state.outcome and state.outcome.exception()
        assert found, "only a failed try is repeated"
        return found

    async def once() -> T:
        if unjudged:
            raise unjudged.pop()
        return await call()

    retrying = tenacity.AsyncRetrying(
        retry=tenacity.retry_if_exception(lambda each: isinstance(each, Exception) and when(each)),
        stop=lambda state: loop.time() >= deadline or state.attempt_number == tries,
        wait=lambda state: min(max(backoff(state), asked_pause(error(state)) or 0), deadline - loop.time()),
        before_sleep=lambda state: announce(error(state), state.attempt_number),
        reraise=True,
    )
    return await retrying(once)
