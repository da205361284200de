"""Harbor's own validator, on the trajectories that are hardest to get right. The model is scripted."""

import subprocess

import pytest

from hack.dev.tools import harbor_python
from tests.unit.capture.rig import PATHS, body_for, echo_and_result, system, user, whole

VALIDATE = """
import sys
from harbor.utils.trajectory_validator import TrajectoryValidator
for path in sys.argv[1:]:
    validator = TrajectoryValidator()
    assert validator.validate(path), (path, validator.get_errors())
"""
STEPS = [
    {"reasoning": "Hm.", "calls": [{"name": "task", "arguments": {"prompt": "EXPLORE"}}]},
    {"text": "Done."},
]


@pytest.mark.needs_program
async def test_harbor_accepts_sub_agents_compaction_and_an_empty_run(rig, tmp_path):
    script = {
        "steps": STEPS,
        "subagents": {"EXPLORE": [{"text": "Seen."}]},
        "auxiliary": [{"text": "A summary."}],
    }
    for dialect in PATHS:
        run = await rig(script)
        reply = whole(dialect, (await run.post(dialect=dialect))[1], False)
        history = [user("Go."), *echo_and_result(dialect, reply)]
        await run.post(body_for(dialect, [user("EXPLORE")]), dialect)
        await run.post(body_for(dialect, history), dialect)
        await run.post(body_for(dialect, [system("Summarise."), *history], tools=[]), dialect)
        await run.post(body_for(dialect, [user("So far: A summary.")]), dialect)
        await run.finish()
        trajectory = await run.trajectory()
        assert [sub["extra"]["session"] for sub in trajectory["subagent_trajectories"]] == [
            "subagent",
            "auxiliary",
        ]
        assert [step["source"] for step in trajectory["steps"]] == [
            "user",
            "agent",
            "agent",
            "system",
            "user",
            "agent",
        ]
    await (await rig()).finish()
    files = sorted(tmp_path.glob("*/store/*/attempt-1/trajectory.json"))
    assert len(files) == 4
    subprocess.run([harbor_python(), "-c", VALIDATE, *files], check=True)
