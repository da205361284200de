import asyncio

import pytest

from rollyard.formats.benchmark import Slot
from rollyard.ledger.slots import Ledger
from rollyard.storage.store import NotFound, Store
from rollyard.util.concurrency import prefetched
from tests.unit.reports.runs import StoredRun


@pytest.fixture
async def ledger(tmp_path):
    run = StoredRun(tmp_path, ["x", "y"], rollouts=2)
    run.end((0, 0, 0), 1)
    run.end((0, 0, 1), None, "ModelUnavailable")
    run.end((0, 0, 1, 2), None, "Disrupted")
    run.end((0, 0, 1, 10), 0)
    run.end((1, 0, 0), None, "GraderFailed")
    run.write("slots/t1-a0-n0-r10/attempt-1/calls/000001.jsonl.gz", b"")
    run.write("slots/t1-a0-n1/attempt-1/calls/000001.jsonl.gz", b"")
    run.write("slots/t7-a0-n0/result.json", "not a slot of this plan")
    return await Ledger.open(Store(), run.uri + "/")


async def test_each_slot_has_its_rounds_and_the_one_that_counts(ledger):
    histories = [history async for history in ledger.histories()]
    assert [history.counted.slot.name for history in histories] == ["t0-a0-n0", "t0-a0-n1-r10", "t1-a0-n0"]
    outcomes = [each.result.outcome for each in histories[1].rounds]
    assert outcomes == ["ModelUnavailable", "Disrupted", "Completed"]
    assert histories[0].counted.result.artifacts == f"{ledger.uri}/slots/t0-a0-n0"


@pytest.mark.parametrize(
    "data", [b"", b"{", b"[]", b"\xff", b'{"formatVersion": 99}', b"[" * 100_000], ids=len
)
async def test_a_damaged_result_reads_as_one_that_was_lost(ledger, tmp_path, data):
    (tmp_path / "slots/t0-a0-n0/result.json").write_bytes(data)
    entry, result, _ = await ledger.read(Slot(0, 0, 0))
    assert (result.outcome, result.score, result.task, entry.lost) == ("ResultUnreadable", None, "x", True)
    assert "t0-a0-n0/result.json" in result.message


async def test_a_folder_without_a_plan_is_named(tmp_path):
    with pytest.raises(NotFound, match=r"has no plan\.json"):
        await Ledger.open(Store(), f"file://{tmp_path}")


async def test_reading_ahead_is_bounded_and_keeps_the_order():
    begun = []

    async def read(number):
        begun.append(number)
        for _ in range(number % 3):
            await asyncio.sleep(0)
        return number

    seen = []
    async for number in prefetched(read, range(50), 4):
        assert len(begun) - len(seen) <= 4
        seen.append(number)
    assert seen == list(range(50))


async def test_a_failed_read_ends_the_others():
    async def read(number):
        if number == 0:
            raise NotFound("gone")
        await asyncio.Event().wait()

    before = asyncio.all_tasks()
    with pytest.raises(NotFound):
        await anext(prefetched(read, range(9), 4))
    assert asyncio.all_tasks() == before
