"""`show --follow`, while a real proxy records a scripted model's calls into a folder."""

import asyncio

import pytest

from rollyard.cli import show_follow
from rollyard.client.attempts import NothingStored, RolloutChoice
from rollyard.client.targets import Target
from rollyard.formats import codec
from rollyard.storage.store import Store
from tests.unit.capture.rig import rig_in, user
from tests.unit.cli.test_reading import cli
from tests.unit.reports.runs import StoredRun, atif


@pytest.fixture
def printed(capsys, monkeypatch):
    """Waits until a text has been printed, and returns all that has."""
    monkeypatch.setattr(show_follow, "POLL_SECONDS", 0.01)
    parts = []

    async def until(text):
        async with asyncio.timeout(120):
            while text not in "".join(parts):
                await asyncio.sleep(0.01)
                parts.extend(capsys.readouterr())
        return "".join(parts)

    return until


def following(kind, uri, resource=None, **choice):
    async def refresh():
        return Target(kind, uri, Store(), resource)

    return asyncio.create_task(show_follow.follow(refresh, RolloutChoice(**choice), full=False))


async def test_each_turn_is_printed_once_as_it_is_made(tmp_path, printed):
    steps = [{"text": "Again.", "shell": "ls"}, {"text": "Again.", "shell": "ls"}, {"text": "Finished."}]
    async with rig_in(tmp_path) as rig:
        run, history = await rig({"steps": steps}), [user("Go.")]
        folder = run.uri.rpartition("/")[0]
        task = following("rollout", folder)
        await run.turn(history)
        assert "ran 2" not in await printed("command: ls")
        await run.turn(history)
        await printed("ran 2")
        await run.turn(history)
        await run.finish()
    assert not task.done()
    await Store().put(
        f"{folder}/result.json", codec.encode(StoredRun(tmp_path / "r", "x").result((0, 0, 0), 1))
    )
    assert (await task)[1].result.reward == 1
    lines = [line.strip(" |") for line in (await printed("Finished.")).splitlines() if line.startswith("  ")]
    turn = ["Again.", "> bash", "command: ls"]
    assert lines == ["Go.", *turn, "ran 2", *turn, "ran 4", "Finished."]


async def test_it_waits_for_a_slot_and_goes_on_to_the_next_attempt(tmp_path, printed):
    run = StoredRun(tmp_path, "xy", rollouts=2)
    task = following("benchmark", run.uri, task="y", replicate=1)
    await printed("Waiting: ")
    run.write("slots/t1-a0-n1/attempt-1/agent.log", "")
    run.write("slots/t1-a0-n1/attempt-2/agent.log", "")
    await printed("Attempt 2")
    run.write(
        "slots/t1-a0-n1/attempt-2/trajectory.json", *atif({"source": "agent", "message": "at last"}).values()
    )
    run.end((1, 0, 1), 1, attempt=2)
    await task
    await printed("at last")


async def test_it_ends_when_the_benchmark_has_and_the_slot_never_began(tmp_path):
    with pytest.raises(NothingStored):
        await following("benchmark", StoredRun(tmp_path, "x").uri, {"status": {"phase": "Cancelled"}})


def test_a_rollout_that_has_ended_is_printed_with_its_verdict_last(tmp_path):
    files = {"trajectory.json": "{", "grader.log": "tests ran"}
    text = cli("show", StoredRun(tmp_path, "x").end((0, 0, 0), 1, files=files), "--follow").stdout
    assert text.index("the turns cannot be read") < text.index("tests ran") < text.index("reward 1")
