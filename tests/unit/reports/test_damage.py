"""Whichever one file of a run is damaged, each command does the rest of its work and names the file."""

import json

import pytest
from typer.testing import CliRunner

from rollyard.cli.main import build
from rollyard.util.errors import RollyardError
from tests.unit.reports.runs import StoredRun, atif, samples

FILES = samples(1, 2) | atif({"source": "agent", "message": "my answer"}) | {"grader.log": "tests ran"}
DAMAGE = {"empty": b"", "cut": b'{"ste', "binary": b"\xff\0", "a list": b"[1]", "mistyped": b'{"steps": [7]}'}
SLOT = "slots/t1-a0-n0"


@pytest.fixture
def run(tmp_path):
    run = StoredRun(tmp_path / "run", "xy")
    for task in range(2):
        run.end((task, 0, 0), 1, files=FILES, samples=2)
    return run


def cli(*words):
    """What it printed on stdout, and all that it said besides."""
    done = CliRunner().invoke(build(words), words)
    assert isinstance(done.exception, RollyardError | SystemExit | None), done.exception
    return done.stdout, f"{done.stderr}{done.exception}"


@pytest.mark.parametrize("data", DAMAGE.values(), ids=DAMAGE)
@pytest.mark.parametrize("file", ["result.json", "attempt-1/trajectory.json"])
def test_show_prints_the_rest(run, file, data):
    run.write(f"{SLOT}/{file}", data)
    for target in ([run.uri, "--task", "y"], [f"{run.uri}/{SLOT}"]):
        for form in ("text", "json"):
            shown, _ = cli("show", *target, "-o", form)
            assert f"{SLOT}/{file}" in shown
            assert "tests ran" in shown


@pytest.mark.parametrize("data", DAMAGE.values(), ids=DAMAGE)
@pytest.mark.parametrize(
    ("file", "kind"),
    [
        ("result.json", "samples"),
        ("attempt-1/samples.jsonl", "samples"),
        ("attempt-1/trajectory.json", "conversations"),
    ],
)
def test_export_writes_the_rest(run, file, kind, data):
    run.write(f"{SLOT}/{file}", data)
    rows, said = cli("export", run.uri, "--rows", kind)
    assert {json.loads(row)["task"] for row in rows.splitlines()} == {"x"}
    assert "left out 1: a file could not be read" in said
    assert f"{SLOT}/{file}" in said


@pytest.mark.parametrize("data", [samples(1)["samples.jsonl"], samples(1, 1 << 40)["samples.jsonl"]], ids=len)
def test_samples_that_parse_can_be_damaged_too(run, data):
    run.write(f"{SLOT}/attempt-1/samples.jsonl", data)
    assert "left out 1: a file could not be read" in cli("export", run.uri, "--rows", "samples")[1]


@pytest.mark.parametrize("form", ["text", "json", "csv", "html"])
@pytest.mark.parametrize("file", [f"{SLOT}/result.json", "plan.json"])
def test_report_scores_the_rest(run, file, form):
    run.write(file, b"{")
    report, said = cli("report", run.uri, "-o", form)
    assert "1.0" in report
    assert f"incomplete: {run.uri}/{file}" in said


def test_a_damaged_plan_is_rebuilt_from_the_results(run):
    before = json.loads(cli("report", run.uri, "-o", "json")[0])
    run.write("plan.json", b"")
    after = json.loads(cli("report", run.uri, "-o", "json")[0])
    assert (after["scores"], after["tasks"]) == (before["scores"], before["tasks"])
    assert "my answer" in cli("show", run.uri, "--task", "y")[0]
    rows, said = cli("export", run.uri)
    assert (len(rows.splitlines()), "plan.json" in said) == (2, True)
