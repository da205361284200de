import csv
import io
import json

import pytest

from rollyard.util.errors import RollyardError
from rollyard.util.files import replacing
from tests.unit.reports.runs import StoredRun

AWKWARD = ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", "a;=1+1", "[bold]b[/red]", "\x1b[2Jc\nd"]


@pytest.fixture
def awkward(tmp_path):
    metadata = {name: {"kind": name} for name in AWKWARD}
    return StoredRun(tmp_path / "run", AWKWARD, metadata=metadata).fill([-1, None, *[1] * 7])


def read_csv(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_the_table_shows_the_scores_and_what_was_left_out(rollyard, tmp_path):
    run = StoredRun(tmp_path / "run", "xy", rollouts=2).fill([1, 1, 0, None])
    lines = [" ".join(line.split()) for line in rollyard("report", run.uri).stdout.splitlines()]
    assert lines[:2] == ["run: 4 of 4 rollouts ended", "3 Completed, 1 ModelUnavailable"]
    assert "agent mean 95% interval pass@1 pass@2 scored unscored bounds" in lines
    assert "a 0.667 0.017..0.994 0.500 1.000 3 1 0.500..0.750" in lines
    assert lines[-2:] == [
        "warning: 1 unscored rollout left out of the means: 1 ModelUnavailable",
        "warning: a's pass@2 rests on the 1 of 2 tasks scored 2 times",
    ]


def test_a_damaged_result_is_named_and_the_rest_is_reported(rollyard, tmp_path):
    run, old = (StoredRun(tmp_path / name, "xyz").fill([1, 0, 1]) for name in ("run", "old"))
    run.write("slots/t1-a0-n0/result.json", "{")
    old.write("slots/t2-a0-n0/result.json", "")
    with pytest.raises(RollyardError, match=r"incomplete: .*t1-a0-n0/result\.json"):
        rollyard("report", run.uri, "--baseline", old.uri, "--out", tmp_path / "report.json")
    report = json.loads((tmp_path / "report.json").read_text())
    assert [report["scores"][0][key] for key in ("meanReward", "unscored", "lowerBound")] == [1, 1, 2 / 3]
    assert "t1-a0-n0/result.json" in report["warnings"][0]
    assert "t2-a0-n0/result.json" in report["comparisons"][0]["warnings"][1]


def test_names_stay_text_in_a_terminal(rollyard, awkward, tmp_path):
    old = StoredRun(tmp_path / "old", AWKWARD).fill([0] * 9)
    printed = rollyard("report", awkward.uri, "--by", "metadata.kind", "--baseline", old.uri).stdout
    assert printed.count("[bold]b[/red]") == printed.count("\\x1b[2Jc\\nd") == 2
    assert "=1+1" in printed
    assert "\x1b" not in printed


@pytest.mark.parametrize(("rows", "column"), [("rollouts", "task"), ("tasks", "kind"), ("scores", "value")])
def test_names_stay_text_in_a_spreadsheet(rollyard, awkward, rows, column):
    text = rollyard("report", awkward.uri, "-o", "csv", "--rows", rows, "--by", "kind").stdout
    cells = {row[column] for row in read_csv(text)}
    assert cells >= {"'=1+1", "'+1", "'-1", "'@SUM(A1)", "' =1", "'\\t=1", "\\x1b[2Jc\\nd"}
    assert '"a;=1+1"' in text
    assert ",-1.0," in text


def test_an_unscored_rollout_is_an_empty_cell_and_a_lost_sandbox_a_zero(rollyard, tmp_path):
    run = StoredRun(tmp_path, "xy")
    run.end((0, 0, 0), None, "Disrupted")
    run.end((1, 0, 0), None, "SandboxLost")
    rows = read_csv(rollyard("report", run.uri, "-o", "csv").stdout)
    assert [(row["reward"], row["score"]) for row in rows] == [("", ""), ("", "0.0")]


def test_json_keeps_names_exactly(rollyard, awkward, tmp_path):
    printed = rollyard("report", awkward.uri, "--out", tmp_path / "new" / "r.json")
    report = json.loads((tmp_path / "new" / "r.json").read_text())
    assert [task["task"] for task in report["tasks"]] == AWKWARD
    assert (report["formatVersion"], report["scores"][0]["meanReward"]) == (1, 0.75)
    assert "0.750" in printed.stdout


@pytest.mark.parametrize("form", ["text", "json", "csv", "html"])
def test_a_run_with_no_result_yet_can_be_reported(rollyard, tmp_path, form):
    run = StoredRun(tmp_path, "xy", "ab")
    printed = rollyard("report", run.uri, "-o", form, "--baseline-agent", "a")
    assert printed.exit_code == 0
    assert ("outcome" if form == "csv" else "4 of 4 rollouts with no result") in printed.stdout


def test_one_rollout_can_be_reported(rollyard, tmp_path):
    uri = StoredRun(tmp_path, "xy").end((1, 0, 0), 0.5)
    report = json.loads(rollyard("report", uri, "-o", "json").stdout)
    assert [(task["task"], task["meanReward"]) for task in report["tasks"]] == [("y", 0.5)]


def test_a_file_of_no_known_form_is_refused(rollyard, awkward, tmp_path):
    assert rollyard("report", awkward.uri, "--out", tmp_path / "r.pdf").exit_code == 2


def test_a_failed_write_leaves_the_earlier_file_and_no_draft(tmp_path):
    def write_half():
        with replacing(tmp_path / "out") as file:
            file.write(b"half")
            raise OSError(28, "No space left on device")

    (tmp_path / "out").write_text("earlier")
    with pytest.raises(RollyardError, match=r"cannot write .*out: No space left"):
        write_half()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]
