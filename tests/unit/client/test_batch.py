import asyncio
import contextlib
import pickle

import pytest

import rollyard
from rollyard.api.benchmark import rollout_name
from rollyard.api.names import ROLE_LABEL, ROLLOUT_LABEL
from rollyard.formats.benchmark import Slot
from rollyard.kube.client import KubeError
from tests.unit.client.stage import Stage
from tests.unit.reports.runs import StoredRun


@pytest.fixture
async def staged(tmp_path):
    async with contextlib.AsyncExitStack() as stack:
        yield lambda tasks, rollouts: Stage(StoredRun(tmp_path, tasks, rollouts=rollouts)).start(stack)


def shape(group):
    return group.task, [result.reward for result in group], group.stragglers


async def drain(groups):
    return [shape(group) async for group in groups]


async def test_groups_come_in_the_order_they_finish_with_their_ungraded_members(staged):
    stage = await staged(["slow", "quick"], 2)
    groups = stage.batch.groups()
    stage.end((0, 0, 0), 1)
    stage.end((1, 0, 1), None, "GraderFailed")
    stage.end((1, 0, 0), 0)
    assert shape(await anext(groups)) == ("quick", [0, None], 0)
    stage.end((0, 0, 1), 0.5)
    assert await drain(groups) == [("slow", [1, 0.5], 0)]


async def test_a_group_with_enough_graded_members_leaves_its_stragglers_behind(staged):
    stage = await staged(["t"], 4)
    for replicate, reward in enumerate([1, None, 0]):
        stage.end((0, 0, replicate), reward, "Disrupted" if reward is None else "Completed")
    assert await drain(stage.batch.groups(min_graded=2, grace=0.05)) == [("t", [1, None, 0], 1)]


async def test_a_straggler_that_ended_unheard_is_not_left_behind(staged):
    stage = await staged(["t"], 2)
    stage.end((0, 0, 0), 1)
    stage.end((0, 0, 1), 0, heard=False)
    assert await drain(stage.batch.groups(min_graded=1)) == [("t", [1, 0], 0)]


async def test_results_of_pruned_rollouts_are_found_while_the_run_goes_on(staged):
    stage = await staged(["first", "pruned", "last"], 1)
    async with contextlib.aclosing(stage.batch.groups()) as groups:
        stage.end((0, 0, 0), 1)
        await anext(groups)
        stage.end((1, 0, 0), 0, heard=False)
        stage.set_status(done=2)
        assert shape(await anext(groups)) == ("pruned", [0], 0)


async def test_each_result_is_read_once_and_the_store_is_not_listed_again(staged):
    stage = await staged([f"t{number}" for number in range(250)], 4)
    slots = list(stage.run.plan.slots())
    for slot in slots[:500]:
        stage.end(slot, 1, heard=False)
    stage.set_status(done=500)
    tasks = []
    async for group in stage.batch.groups():
        tasks.append(group.task)
        for slot in slots[496 + 4 * len(tasks) :][:4]:
            stage.end(slot, 1)
    assert len(set(tasks)) == len(tasks) == 250
    assert stage.store.calls == {"plan.json": 1, "result.json": 1000, "listings": 1}


async def test_a_halted_run_yields_what_ended_and_then_says_why(staged):
    stage = await staged(["half", "never"], 2)
    stage.end((0, 0, 0), None, "ModelRejected", heard=False)
    stage.set_status(phase="Failed", done=1, message="halted: wrong key")
    groups = stage.batch.groups()
    assert shape(await anext(groups)) == ("half", [None], 1)
    with pytest.raises(rollyard.BatchFailed, match="wrong key"):
        await anext(groups)


@pytest.mark.parametrize(("phase", "tasks"), [("Cancelled", ["a", "b"]), ("Failed", ["a"])])
async def test_a_run_that_was_cancelled_or_graded_nothing_ends_without_an_error(staged, phase, tasks):
    stage = await staged(tasks, 1)
    stage.end((0, 0, 0), None, "GraderFailed")
    stage.set_status(phase=phase, done=1)
    assert await drain(stage.batch.groups()) == [("a", [None], 0)]


async def test_cancelling_a_deleted_batch_waits_for_its_own_pods_alone(staged):
    stage = await staged(["t"], 1)
    image_check = {ROLE_LABEL: "rollout"}  # it has that role for the network policy's sake
    own, other = (
        {ROLE_LABEL: "rollout", ROLLOUT_LABEL: rollout_name("b", uid, Slot(0, 0, 0))}
        for uid in (stage.benchmark["metadata"]["uid"], "9876543210")
    )
    stage.pods = [image_check, other, own]
    stage.delete()
    cancelling = asyncio.ensure_future(stage.batch.cancel(wait=True))
    assert not (await asyncio.wait([cancelling], timeout=0.3))[0]
    stage.pods.remove(own)
    await asyncio.wait_for(cancelling, 30)


async def test_a_run_that_could_not_be_planned_says_why(staged):
    stage = await staged(["t"], 1)
    stage.benchmark["status"] = {"observedGeneration": 1, "phase": "Failed", "message": "no such dataset"}
    for call in (drain(stage.batch.groups()), stage.batch.results(), stage.batch.plan()):
        with pytest.raises(rollyard.BatchFailed, match="no such dataset"):
            await call


async def test_after_a_retry_neither_the_old_phase_nor_an_old_unscored_result_counts(staged):
    stage = await staged(["scored", "retried"], 1)
    stage.end((0, 0, 0), 0)
    stage.end((1, 0, 0), None, "ModelUnavailable")
    stage.set_status(phase="Succeeded", done=2)
    stage.retry()
    groups = stage.batch.groups()
    assert shape(await anext(groups)) == ("scored", [0], 0)
    stage.end((1, 0, 0, 1), 1)
    assert await drain(groups) == [("retried", [1], 0)]


async def test_a_retry_keeps_an_ending_that_the_agent_may_have_caused(staged):
    stage = await staged(["kept", "lost"], 1)
    stage.end((0, 0, 0), None, "GraderTimeout")
    stage.end((1, 0, 0), None, "Disrupted")
    stage.set_status(phase="Failed", done=2)
    stage.retry()
    groups = stage.batch.groups()
    assert shape(await anext(groups)) == ("kept", [None], 0)
    stage.end((1, 0, 0, 1), None, "SandboxLost")
    [member] = (await anext(groups)).scored
    assert (member.reward, member.score, member.doubt, member.tampering) == (None, 0, None, None)
    assert isinstance(member, rollyard.Result)
    await groups.aclose()


@pytest.mark.parametrize(
    ("file", "scores"), [("slots/t0-a0-n1/result.json", [1, None]), ("plan.json", [1, 0])]
)
async def test_a_damaged_file_is_named_and_stops_no_group(staged, caplog, file, scores):
    stage = await staged(["t"], 2)
    stage.end((0, 0, 0), 1)
    stage.end((0, 0, 1), 0)
    stage.run.write(file, "{")
    assert await drain(stage.batch.groups()) == [("t", scores, 0)]
    assert file in caplog.text


async def test_it_rides_out_the_api_server_and_the_store(staged, caplog):
    stage = await staged(["t"], 1)
    stage.refusals, stage.store.failures = [503, 429, 500], 3
    stage.end((0, 0, 0), 1)
    assert await drain(stage.batch.groups()) == [("t", [1], 0)]
    assert "the store is away; trying again" in caplog.text


async def test_a_refusal_is_not_waited_out(staged):
    stage = await staged(["t"], 1)
    stage.refusals = [403]
    with pytest.raises(KubeError):
        await stage.batch.results()


async def test_deleting_the_benchmark_ends_the_wait(staged):
    stage = await staged(["a", "b"], 1)
    groups = stage.batch.groups()
    stage.end((0, 0, 0), 1)
    await anext(groups)
    stage.delete()
    with pytest.raises(rollyard.Deleted):
        await asyncio.wait_for(anext(groups), 15)


async def test_a_group_and_an_error_can_leave_the_process(staged):
    stage = await staged(["t"], 2)
    stage.end((0, 0, 0), 1)
    stage.end((0, 0, 1), None, "GraderFailed")
    group = await anext(stage.batch.groups())
    assert pickle.loads(pickle.dumps(group)) == group
    error = pickle.loads(pickle.dumps(KubeError(403, "no")))
    assert (type(error), error.status, str(error)) == (KubeError, 403, "no")
