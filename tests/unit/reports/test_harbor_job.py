"""The folder of `export --harbor-job`. tests/real/test_harbor_job.py gives the same one to Harbor itself."""

import json

import pytest

from rollyard.util.errors import RollyardError
from tests.support.viewer import archive
from tests.unit.reports.harbor_run import MEANS, write_run
from tests.unit.reports.runs import StoredRun

FIRST = "org-plain__t0-a0-n0"


@pytest.fixture
def run(tmp_path):
    return write_run(tmp_path / "run")


def read(path):
    return json.loads(path.read_text())


def test_a_trial_has_a_reward_exactly_if_its_rollout_is_scored(rollyard, run, tmp_path):
    summary = json.loads(
        rollyard("export", run.uri, "--harbor-job", job := tmp_path / "job", "-o", "json").stdout
    )
    assert [summary[key] for key in ("trials", "unscored", "notEnded", "doubtful", "tampered")] == [
        9,
        2,
        7,
        1,
        1,
    ]
    trials = {path.parent.name.partition("__")[2]: read(path) for path in job.glob("*/result.json")}
    assert {name: (trial["verifier_result"] or {}).get("rewards") for name, trial in trials.items()} == {
        "t0-a0-n0": {"reward": 1},
        "t0-a0-n1": {"reward": 0.5},
        "t1-a0-n0": {"reward": 0},
        "t1-a0-n1": None,
        "t2-a0-n0": {"reward": 0.5},
        "t3-a0-n0-r1": {"reward": 1},
        "t3-a0-n1": None,
        "t0-a1-n0": {"reward": 1, "accuracy": 1, "style": 0.5},
        "t0-a1-n1": {"reward": 0, "accuracy": 0, "style": 0},
    }
    assert "Tampered (EmptyTest)" in trials["t1-a0-n0"]["exception_info"]["exception_message"]
    assert "Doubtful (NeverCalledModel)" in trials["t1-a0-n1"]["exception_info"]["exception_message"]
    assert {key: each["metrics"] for key, each in read(job / "result.json")["stats"]["evals"].items()} == {
        "mixed__model__d": [{"mean": MEANS["mixed"]}],
        "keyed__d": [{"reward": MEANS["keyed"], "accuracy": 0.5, "style": 0.25}],
    }


def test_the_files_go_where_harbor_has_them_and_none_replaces_our_record(rollyard, run, tmp_path):
    rollyard("export", run.uri, "--harbor-job", job := tmp_path / "job")
    assert read(job / FIRST / "agent/trajectory.json")["steps"][1]["message"] == "my answer"
    assert read(job / FIRST / "result.json")["agent_execution"]["finished_at"] == "2026-01-01T00:00:33Z"
    kept = ("agent/trajectory.own.json", "artifacts/result.json", "artifacts/app/answer.txt")
    assert [(job / FIRST / name).read_text() for name in kept] == ["its own", "forged", "42"]
    ship = job / "stepped__t2-a0-n0/steps/ship"
    assert (ship / "verifier/test-stdout.txt").read_text() == "graded ship\n"
    turns = read(ship / "agent/trajectory.json")["steps"]
    assert [(turn["step_id"], turn["message"]) for turn in turns] == [
        (1, "It began."),
        (2, "working on ship"),
    ]


def test_no_overall_reward_is_invented(rollyard, tmp_path):
    run = StoredRun(tmp_path / "run", "xy")
    run.end((0, 0, 0), None, "NoRewardKey", rewards={"accuracy": 1, "style": 0.5})
    run.end((1, 0, 0), None, "SandboxLost")
    rollyard("export", run.uri, "--harbor-job", job := tmp_path / "job")
    assert read(job / "result.json")["stats"]["evals"]["a__d"]["metrics"] == [
        {"accuracy": 0.5, "style": 0.25}
    ]
    assert read(job / "y__t1-a0-n0/result.json")["verifier_result"]["rewards"] == {"accuracy": 0, "style": 0}


@pytest.mark.parametrize(
    ("file", "data"),
    [
        ("result.json", b"{"),
        ("attempt-1/trajectory.json", b'{"steps": [7]}'),
        ("attempt-1/outputs.tar.gz", b"\x1f\x8b"),
        ("attempt-1/outputs.tar.gz", archive({"../../../escaped": b"x"})),
        ("attempt-1/outputs.tar.gz", archive({"agent/a": b"x", "agent/a/b": b"x"})),
    ],
    ids=["result", "trajectory", "archive", "unsafe path", "file as folder"],
)
def test_a_damaged_file_is_named_and_the_rest_is_written(rollyard, run, tmp_path, file, data):
    run.write(f"slots/t0-a0-n0/{file}", data)
    printed = rollyard("export", run.uri, "--harbor-job", tmp_path / "jobs/job")
    assert (printed.exit_code, "1 damaged file: " in printed.stderr) == (1, True)
    assert len(list(tmp_path.glob("jobs/job/*/result.json"))) == 9
    assert not list(tmp_path.rglob("escaped"))


def test_a_folder_that_holds_anything_is_left_alone(rollyard, run, tmp_path):
    (job := tmp_path / "job").mkdir()
    assert rollyard("export", run.uri, "--harbor-job", job).exit_code == 0
    with pytest.raises(RollyardError, match="must be new or empty"):
        rollyard("export", run.uri, "--harbor-job", job)
    assert (
        rollyard("export", run.uri, "--harbor-job", tmp_path / "other", "--drop", "unscored").exit_code == 2
    )
    assert sorted(path.name for path in tmp_path.iterdir()) == ["job", "run"]
