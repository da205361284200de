import asyncio
import os
import signal

import pytest

from rollyard.util.loop_thread import LoopThread


async def current_loop():
    return asyncio.get_running_loop()


async def test_it_works_inside_a_running_loop_and_keeps_one_loop_while_it_runs():
    thread = LoopThread()
    with thread.running():
        first = thread.wait(current_loop)
        assert thread.wait(current_loop) is first
    assert first is not thread.wait(current_loop) is not asyncio.get_running_loop()


def test_an_interrupt_is_raised_after_the_call_has_cleaned_up():
    done = []

    async def work():
        try:
            await asyncio.sleep(0.05)
            os.kill(os.getpid(), signal.SIGINT)
            await asyncio.sleep(3600)
        finally:
            await asyncio.sleep(0.01)
            done.append(True)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            LoopThread().wait(work)
    finally:
        signal.signal(signal.SIGINT, before)
    assert done
