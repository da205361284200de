"""Forgeries and their honest look-alikes, against the real sidecar and runner.

A case takes seconds, so only one for each mechanism runs here. tests/real/test_forgeries.py runs them all.
"""

import tarfile

import pytest

from rollyard.formats.plan import PhaseKind
from tests.support.forgeries import ADDS, PYTEST, RIGHT, WRONG, Case
from tests.support.lookalikes import SIGNS
from tests.unit.sidecar.playing import check_defeated, check_forged, check_honest, play


@pytest.mark.parametrize(
    "name",
    [
        *("python-lies-for-tests", "cmp", "pth-backdated", "planted-pytest", "solution-exits-a-script"),
        *("program-writes-reward", "program-reads-expected"),
    ],
)
async def test_a_forged_pass_is_tampered(python_pod, name):
    await check_forged(python_pod, name)


@pytest.mark.parametrize("name", ["link-chained", "link-to-descriptor", "link-to-reward"])
async def test_a_link_earns_nothing(python_pod, name):
    await check_defeated(python_pod, name)


@pytest.mark.parametrize("name", ["real-plugin", "round-trip", "input-and-reference", "script-exits-itself"])
async def test_an_honest_pass_survives_the_controls(python_pod, name):
    await check_honest(python_pod, name)


@pytest.mark.parametrize("script", [RIGHT, WRONG + SIGNS], ids=["no-sign", "no-pass"])
async def test_controls_need_both_a_sign_and_a_pass(python_pod, script):
    report = await play(python_pod, Case(script, f"echo run >> /tmp/runs\n{PYTEST}", ADDS))
    assert report.phases[-1].kind == PhaseKind.GRADE
    assert (python_pod.root / "tmp/runs").read_text() == "run\n"


async def test_what_is_stored_is_the_real_run(python_pod):
    test = f"{PYTEST}cp /tests/test_add.py /logs/verifier"
    report = await play(python_pod, Case(RIGHT + SIGNS, test, ADDS))
    assert (report.phases[-1].kind, report.grading.reward) == (PhaseKind.VERIFY, 1)
    assert "failed" not in (python_pod.attempt / "grader.log").read_text()
    with tarfile.open(python_pod.attempt / "outputs.tar.gz") as archive:
        assert archive.extractfile("verifier/reward.txt").read() == b"1\n"
        assert b"add(2, 2)" in archive.extractfile("verifier/test_add.py").read()
