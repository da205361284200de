"""The proxy and the record over a task's several steps."""

import json

import aiohttp
import pytest

from rollyard.formats import codec
from rollyard.record.trajectory import Trajectory
from rollyard.reports.conversations import conversations
from tests.unit.capture.rig import user

CALLS_A_TOOL = {"engine": "vllm", "steps": [{"text": "Looking.", "shell": "ls"}]}


async def test_each_step_is_a_main_session_even_if_the_last_left_a_tool_call_open(rig):
    run = await rig(CALLS_A_TOOL, mode="Tokens")
    for name in "ab":
        await run.recording.begin(name, name)
        await run.turn([user("Go.")])
        await run.recording.conclude(timed_out=False)
        with pytest.raises(aiohttp.ClientError):
            await run.post()
        own = json.loads((await run.recording.trajectory(None)).read_bytes())
        assert [step["source"] for step in own["steps"]] == ["system", "user", "agent"]
    assert (await run.finish()).usage.calls == 2
    samples = [(each.step, each.session, each.start_reason, each.is_last) for each in await run.samples()]
    assert samples == [("a", "main", "start", False), ("b", "main", "start", True)]
    whole = codec.decode(json.dumps(await run.trajectory()), Trajectory, "trajectory.json")
    assert [step.extra.step for step in whole.steps if step.is_remark] == ["a", "b"]
    assert [len(each["messages"]) for each in conversations(whole)] == [2, 2]


async def test_limits_hold_over_all_steps(rig):
    run = await rig(max_calls=1)
    await run.recording.begin("a", "")
    assert [(await run.post())[0] for _ in range(2)] == [200, 403]
    await run.recording.conclude(timed_out=False)
    await run.recording.begin("b", "")
    assert run.recording.halted.is_set()
    assert (await run.post())[0] == 403
