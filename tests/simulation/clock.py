"""Virtual time for a loop that does no I/O. looptime also polls for I/O at every turn."""

import asyncio
import selectors


def now():
    """Seconds since the epoch."""
    return 1_800_000_000 + asyncio.get_running_loop().time()


class _JumpingSelector(selectors.SelectSelector):
    time = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "every task waits, and no timer is set"
        self.time += timeout
        return []


class VirtualTimeLoop(asyncio.SelectorEventLoop):
    """Jumps to its next timer in place of waiting for it."""

    def __init__(self):
        self._clock = _JumpingSelector()
        super().__init__(self._clock)

    def time(self):
        return self._clock.time
