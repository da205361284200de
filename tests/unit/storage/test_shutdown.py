"""A program that has used the store exits cleanly, however late obstore's threads are."""

import subprocess
import sys

import pytest

PROGRAM = """
import asyncio, contextlib, sys, time
from rollyard.storage.store import NotFound, Store

class SlowLoop(asyncio.SelectorEventLoop):
    def call_soon_threadsafe(self, *arguments, **options):
        handle = super().call_soon_threadsafe(*arguments, **options)
        time.sleep(0.1)  # as when a busy machine does not run the thread that brought the result
        return handle

class SlowExit:
    def __del__(self, sleep=time.sleep):
        sleep(0.3)

async def main(store, folder):
    {work}

sys.keeps_the_shutdown_going = SlowExit()
with contextlib.suppress(NotFound), asyncio.Runner(loop_factory=SlowLoop) as runner:
    runner.run(main(Store(), sys.argv[1]))
"""
WORK = {
    "get": 'await store.get(folder + "/note")',
    "miss": 'await store.get(folder + "/absent")',
    "put": 'await store.put(folder + "/new", b"x")',
    "list": "[uri async for uri in store.list(folder)]",
    "abandon": '[asyncio.create_task(store.get(folder + "/note")) for _ in "x" * 20]; await asyncio.sleep(0)',
}


@pytest.mark.parametrize("work", WORK.values(), ids=WORK)
def test_it_neither_aborts_nor_complains(tmp_path, work):
    (tmp_path / "note").write_text("x")
    command = [sys.executable, "-c", PROGRAM.format(work=work), f"file://{tmp_path}"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
