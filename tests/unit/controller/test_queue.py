import asyncio

import pytest

from rollyard.controller.runtime.queue import Again, WorkQueue

pytestmark = pytest.mark.looptime


async def run_until(queue, handle, done):
    workers = [asyncio.create_task(queue.work(handle)) for _ in range(4)]
    await asyncio.wait_for(done.wait(), 30)
    for _ in range(20):
        await asyncio.sleep(0)
    for worker in workers:
        worker.cancel()


async def test_events_during_the_work_coalesce_into_one_more_turn_on_one_worker():
    queue, done, log = WorkQueue(), asyncio.Event(), []

    async def handle(key):
        log.append("begin")
        if len(log) == 1:
            for _ in range(5):
                queue.add(key)
                await asyncio.sleep(0)
        else:
            done.set()
        log.append("end")

    for _ in range(5):
        queue.add("a")
    assert len(queue) == 1
    await run_until(queue, handle, done)
    assert log == ["begin", "end", "begin", "end"]


async def test_a_key_comes_back_after_a_failure_and_after_the_delay_it_asked_for():
    queue, done, turns = WorkQueue(), asyncio.Event(), []

    async def handle(key):
        turns.append(key)
        if len(turns) == 1:
            raise Again
        return 0.01 if len(turns) == 2 else done.set()

    queue.add("a")
    await run_until(queue, handle, done)
    assert turns == ["a"] * 3


@pytest.mark.parametrize(("keys", "seconds", "stuck"), [(1, 9999, False), (200, 50, False), (2, 9999, True)])
async def test_a_queue_is_stuck_only_while_keys_wait_and_none_is_taken(keys, seconds, stuck):
    queue = WorkQueue()
    for key in range(keys):
        queue.add(key)
    worker = asyncio.create_task(queue.work(lambda key: asyncio.sleep(seconds)))
    watchdog = asyncio.create_task(queue.until_stuck(600))
    await asyncio.sleep(5000)
    assert watchdog.done() == stuck
    worker.cancel()
    watchdog.cancel()
