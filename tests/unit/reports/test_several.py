"""`rollyard report` over several runs."""

import csv
import io
import json

import pytest

from rollyard.reports.page.charts import Axis
from rollyard.util.errors import RollyardError
from tests.unit.reports.runs import StoredRun


@pytest.fixture
def runs(tmp_path):
    """Given out of order, and 1000 sorts before 200 as text."""
    rewards = {1000: [1, 1, 1, 0], 0: [0, 0, 0, 1], 200: [1, 0, 0, 0]}
    return [
        StoredRun(tmp_path / f"ckpt{step}", "xy", "ab", tags={"step": str(step), "seed": str(-step)})
        .fill(got)
        .uri
        for step, got in rewards.items()
    ]


def report(rollyard, *arguments):
    return json.loads(rollyard("report", *arguments, "-o", "json").stdout)


def test_each_agent_has_a_curve_along_the_step_with_its_runs_own_figures(rollyard, runs):
    found = report(rollyard, *runs)
    assert (found["checkpointTag"], found["warnings"]) == ("step", [])
    curves = {
        c["agent"]: [(point["at"], point["meanReward"]) for point in c["points"]] for c in found["curves"]
    }
    assert curves == {"a": [(0, 0), (200, 0.5), (1000, 1)], "b": [(0, 0.5), (200, 0), (1000, 0.5)]}
    alone = report(rollyard, runs[0])
    assert found["runs"][-1] == alone
    assert found["curves"][0]["points"][-1]["interval"] == alone["scores"][0]["interval"]


def test_every_form_has_the_table_and_can_be_written_again(rollyard, runs, tmp_path):
    lines = [" ".join(line.split()) for line in rollyard("report", *runs).stdout.splitlines()]
    assert {"ckpt200 a 0.500 0.013..0.987", "ckpt200 a 0.500 2 0"} <= set(lines)
    assert f"1000 1.000 0.158..1.000 .....{'=' * 25}O" in lines
    for name in ("r.html", "r.csv", "r.json", "r.txt") * 2:
        assert rollyard("report", *runs, "--out", tmp_path / name).exit_code == 0
    page = (tmp_path / "r.html").read_text()
    assert (page.count("<circle"), page.count('class="spread"'), "rollyard view file://" in page) == (
        6,
        6,
        True,
    )
    rows = csv.DictReader(io.StringIO(rollyard("report", *runs, "-o", "csv", "--rows", "scores").stdout))
    assert [(row["run"], row["mean_reward"]) for row in rows][:2] == [
        ("ckpt1000", "1.0"),
        ("ckpt1000", "0.5"),
    ]


def test_another_tag_can_be_the_axis_if_it_is_a_number(rollyard, runs):
    assert report(rollyard, *runs, "--checkpoint-tag", "seed")["runs"][0]["name"] == "ckpt1000"
    with pytest.raises(
        RollyardError, match=r"'stepp' is not a number in ckpt1000.*these runs have seed, step"
    ):
        report(rollyard, *runs, "--checkpoint-tag", "stepp")


def test_untagged_runs_keep_their_order_and_other_tasks_are_named(rollyard, tmp_path):
    new, old = (
        StoredRun(tmp_path / "n", "xy", ["v2"]).fill([1, 1]),
        StoredRun(tmp_path / "o", "xz", ["v1"]).fill([0, 1]),
    )
    found = report(rollyard, old.uri, new.uri, old.uri)
    [curve] = found["curves"]
    assert (found["checkpointTag"], [point["label"] for point in curve["points"]]) == (None, ["o", "n"])
    assert found["warnings"][0].startswith("n and o differ in 2 tasks, so their means do not compare: y, z")


def test_each_run_meets_a_baseline_that_is_one_of_them(rollyard, runs):
    found = report(rollyard, *runs, "--baseline", runs[1])
    assert [[each["difference"] for each in run["comparisons"]] for run in found["runs"]] == [
        [],
        [0.5, -0.5],
        [1, 0],
    ]
    assert "Against the baseline" in rollyard("report", *runs, "--baseline", runs[1], "-o", "html").stdout


def test_a_damaged_run_does_not_stop_the_others(rollyard, runs, tmp_path):
    (tmp_path / "ckpt0/slots/t0-a0-n0/result.json").write_text("{")
    with pytest.raises(RollyardError, match=r"incomplete: .*ckpt0/slots"):
        rollyard("report", *runs, "--out", tmp_path / "r.json")
    assert json.loads((tmp_path / "r.json").read_text())["warnings"][0].startswith("ckpt0: 1 damaged result")


@pytest.mark.parametrize(
    ("axis", "labels"),
    [
        (Axis(0, 1), "0 0.2 0.4 0.6 0.8 1"),
        (Axis(0, 2_000_000), "0 500,000 1,000,000 1,500,000 2,000,000"),
        (Axis(0.005, 40, log=True), "0.01 0.1 1 10"),
        (Axis(7, 7), "7"),
    ],
)
def test_ticks_are_round(axis, labels):
    assert " ".join(label for _, label in axis.ticks()) == labels
