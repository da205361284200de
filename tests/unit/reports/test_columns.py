"""Cost, and the keys of reward.json, in each form of the report."""

import csv
import io
import json

import pytest

from rollyard.formats.capture import Usage
from rollyard.formats.result import StepScore
from rollyard.reports.text import amount
from tests.unit.reports.runs import StoredRun, atif


def spent(cost):
    return {"usage": Usage(calls=1, input_tokens=900, output_tokens=100, cost=cost)}


def table(printed):
    return list(csv.DictReader(io.StringIO(printed.stdout)))


def words(printed):
    return [line.split() for line in printed.stdout.splitlines()]


@pytest.fixture
def priced(tmp_path):
    run = StoredRun(tmp_path, "wxyz", ["paid", "unpriced"])
    run.end((3, 0, 0), None, "Disrupted", **spent(8))
    for task, (reward, cost) in enumerate([(1, 0.5), (0, 2), (1, 0.5), (0, 1)]):
        run.end((task, 0, 0, int(task == 3)), reward, **spent(cost))
        run.end((task, 1, 0), reward, **spent(None))
    return run


def test_a_solved_task_costs_the_failures_too_and_the_total_has_every_round(rollyard, priced):
    keys = ("cost", "costPerRollout", "costPerSolved", "tokensPerSolved")
    report = json.loads(rollyard("report", priced.uri, "-o", "json").stdout)
    assert [[score[key] for key in keys] for score in report["scores"]] == [
        [12, 1, 2, 2000],
        [None, None, None, 2000],
    ]
    printed = words(rollyard("report", priced.uri))
    assert ["paid", "12.00", "1.00", "2.00", "2,000"] in printed
    assert ["unpriced", "unknown", "-", "-", "2,000"] in printed
    scores = table(rollyard("report", priced.uri, "-o", "csv", "--rows", "scores"))
    assert [row["cost_per_solved"] for row in scores] == ["2.0", ""]
    assert [row["cost"] for row in table(rollyard("report", priced.uri, "-o", "csv"))][:2] == ["0.5", ""]
    assert rollyard("report", priced.uri, "-o", "html").stdout.count("<circle") == 1
    assert "100 out, cost 0.500" in rollyard("show", priced.uri, "--task", "w").stdout


def test_a_cost_that_is_unknown_is_left_out_with_its_pass_and_named(rollyard, priced):
    priced.end((0, 0, 0), 1, **spent(None))
    report = json.loads(rollyard("report", priced.uri, "-o", "json").stdout)
    assert report["scores"][0]["costPerSolved"] == 3.5
    assert "1 rollout of unknown cost left out of the costs: the total is too low" in report["warnings"]


def test_a_small_cost_is_never_shown_as_nothing():
    assert list(map(amount, [0, 0.0000123, 0.5, 1234.5, None])) == [
        "0.00",
        "0.0000123",
        "0.500",
        "1,234.50",
        "unknown",
    ]


def test_every_key_has_a_column_in_every_form(rollyard, tmp_path):
    keys = [f"check_{number:02}" for number in range(40)]
    run = StoredRun(tmp_path, "xyz")
    run.end((0, 0, 0), 1, rewards={"reward": 1, **dict.fromkeys(keys, 0.5)})
    run.end((1, 0, 0), None, "SandboxLost")
    run.end((2, 0, 0), 0.5, rewards={"reward": 0.5})
    printed = words(rollyard("report", run.uri))
    headed = [(line, printed[number + 2]) for number, line in enumerate(printed) if line[:1] == ["agent"]][1:]
    means = {key: mean for line, row in headed for key, mean in zip(line[1:], row[1:], strict=True)}
    assert means == {**dict.fromkeys(keys, "0.250"), "reward": "0.500"}
    assert all(len(" ".join(line)) < 80 for line, _ in headed)
    for rows, prefix, first in (
        ("rollouts", "", "0.5"),
        ("tasks", "mean_", "0.5"),
        ("scores", "mean_", "0.25"),
    ):
        row = table(rollyard("report", run.uri, "-o", "csv", "--rows", rows))[0]
        assert {row[f"{prefix}rewards.{key}"] for key in keys} == {first}
    page = rollyard("report", run.uri, "-o", "html").stdout
    assert all(f'<th class="n">{key}</th>' in page for key in keys)


def test_a_task_that_a_plan_lists_twice_has_a_row_each_time(rollyard, tmp_path):
    run = StoredRun(tmp_path, "xx").fill([1, 0])
    rows = table(rollyard("report", run.uri, "-o", "csv", "--rows", "tasks"))
    assert [(row["scored"], row["mean_reward"]) for row in rows] == [("1", "1.0"), ("1", "0.0")]
    assert len(json.loads(rollyard("show", run.uri, "--task", "x", "-o", "json").stdout)["others"]) == 1


def test_show_has_a_line_and_a_heading_for_each_step(rollyard, tmp_path):
    steps = [StepScore(name="build", outcome="Completed", reward=0.25), StepScore(name="ship")]
    began = {"source": "system", "message": "", "extra": {"event": "new_history", "step": "build"}}
    printed = words(
        rollyard("show", StoredRun(tmp_path, "x").end((0, 0, 0), 0, steps=steps, files=atif(began)))
    )
    assert ["step", "build:", "Completed,", "reward", "0.25"] in printed
    assert ["step", "ship:", "not", "run,", "no", "reward"] in printed
    assert ["Step", "build"] in printed
