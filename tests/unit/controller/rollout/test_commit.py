import asyncio

import pytest

from rollyard.controller.rollout.commit import claim
from rollyard.formats import codec
from rollyard.formats.outcomes import Failure, Outcome
from rollyard.storage.layout import Artifacts
from rollyard.storage.store import Store
from tests.unit.attempts.reports import failure, report

GRADED = codec.encode(report())
GAVE_UP = Failure(outcome=Outcome.START_FAILED, message="no image")


@pytest.fixture
def artifacts(tmp_path):
    return Artifacts(f"file://{tmp_path}")


async def test_a_claim_shuts_the_sidecar_out_and_survives_a_restart(artifacts):
    store = Store()
    first = await claim(store, artifacts, 1, GAVE_UP)
    assert not await store.put_if_absent(artifacts.report(1), GRADED)
    again = await claim(Store(), artifacts, 1, failure("Disrupted"))
    assert first.failure.outcome == again.failure.outcome == "StartFailed"


async def test_a_race_between_commit_and_cancel_has_one_winner(artifacts):
    store = Store()

    async def commit(attempt):
        await asyncio.sleep(attempt / 5000)
        return await store.put_if_absent(artifacts.report(attempt), GRADED)

    for attempt in range(30):
        committed, winner = await asyncio.gather(
            commit(attempt), claim(store, artifacts, attempt, failure("Cancelled"))
        )
        assert winner.author == ("sidecar" if committed else "operator")
