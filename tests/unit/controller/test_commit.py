import asyncio

import pytest

from rollyard.controller.rollout.commit import settle
from rollyard.formats import codec
from rollyard.formats.outcomes import Failure, Outcome
from rollyard.formats.report import AgentRun, Grading, Report
from rollyard.storage.layout import Artifacts
from rollyard.storage.store import Store

GRADED = codec.encode(Report(agent=AgentRun(exit_code=0), grading=Grading(reward=1)))
GAVE_UP = Failure(outcome=Outcome.START_FAILED, message="no image")


@pytest.fixture
def artifacts(tmp_path):
    return Artifacts(f"file://{tmp_path}")


async def test_a_claim_shuts_the_sidecar_out_and_survives_a_restart(artifacts):
    store = Store()
    first, _ = await settle(store, artifacts, 1, None, cancelled=None, failure=GAVE_UP)
    assert not await store.put_if_absent(artifacts.report(1), GRADED)
    again, _ = await settle(Store(), artifacts, 1, None, cancelled=None)
    assert first.outcome == again.outcome == "StartFailed"


async def test_a_race_between_commit_and_cancel_has_one_winner(artifacts):
    store = Store()

    async def commit(attempt):
        await asyncio.sleep(attempt / 5000)
        return await store.put_if_absent(artifacts.report(attempt), GRADED)

    for attempt in range(30):
        committed, (verdict, _) = await asyncio.gather(
            commit(attempt), settle(store, artifacts, attempt, None, cancelled="cancelled")
        )
        assert (verdict.outcome, verdict.reward) == (("Completed", 1) if committed else ("Cancelled", None))
