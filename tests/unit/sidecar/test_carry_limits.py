"""Separate grading with two real runners. They share one filesystem here, so the copy goes nowhere."""

import subprocess
import sys

import pytest

from rollyard.sidecar.phases import carry
from tests.unit.sidecar.pod import RUNNER

GRADER = f"from rollyard.runner.carrying import Mirror; Mirror.write = lambda _, rest: list(rest); {RUNNER}"


@pytest.mark.parametrize(
    ("pristine", "script", "outcome"),
    [
        ([90], "head -c 90 /dev/zero > new", None),
        ([90], "head -c 101 /dev/zero > new", "SandboxLost"),
        ([60, 60], "true", "SetupFailed"),
        ([0] * 4, "touch a b c d", None),
        ([0] * 4, "touch a b c d e f", "SandboxLost"),
        ([0] * 6, "true", "SetupFailed"),
    ],
)
async def test_the_agent_is_charged_only_for_what_it_adds(pod, monkeypatch, pristine, script, outcome):
    monkeypatch.setattr(carry, "MAX_BYTES", 100)
    monkeypatch.setattr(carry, "MAX_ENTRIES", 5)
    (pod.root / "app").mkdir()
    for number, size in enumerate(pristine):
        (pod.root / f"app/{number}").write_bytes(bytes(size))
    plan = await pod.plan(script, isolation="Separate")
    with subprocess.Popen([sys.executable, "-c", GRADER, pod.paths.grader_socket, "60"]):
        report = await pod.follow(plan)
    assert pod.verdict().outcome == (outcome or "Completed")
    assert (report.grading and report.grading.reward) == (None if outcome else 1)
