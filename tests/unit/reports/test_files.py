"""What commands do with the file that --out names."""

import shutil
from pathlib import Path

import pytest

from rollyard.util.errors import RollyardError
from tests.unit.reports.runs import StoredRun, samples

V1 = Path(__file__).parents[1] / "formats/v1/results"
WRITERS = [
    *(("report", name, []) for name in ("r.html", "r.json", "r.txt", "r.csv")),
    *(("report", "r.csv", ["--rows", rows]) for rows in ("tasks", "scores")),
    *(("export", name, ["--rows", "samples"]) for name in ("r.jsonl", "R.PARQUET", "rows")),
]


@pytest.fixture
def uri(tmp_path):
    run = StoredRun(tmp_path / "run", "x")
    run.end((0, 0, 0), 1, files=samples(1))
    return run.uri


@pytest.mark.parametrize(
    "arguments",
    [
        *(["export", name] for name in ("x.csv", "x.json", "x.jsonl.gz", "x.txt", "x.dat")),
        ["export", "x.csv", "--format", "jsonl"],
        ["export", "x.parquet", "--format", "jsonl"],
        ["export", "x.jsonl", "--format", "parquet"],
        *(["report", name] for name in ("x.pdf", "x.md", "x")),
        ["report", "x.html", "-o", "json"],
        ["report", "x.xlsx", "-o", "csv"],
        ["report", "x.html", "--rows", "tasks"],
    ],
    ids=" ".join,
)
def test_a_name_that_would_lie_is_refused(rollyard, uri, tmp_path, arguments):
    command, name, *flags = arguments
    assert rollyard(command, uri, "--out", tmp_path / name, *flags).exit_code == 2
    assert not (tmp_path / name).exists()


def test_a_flag_says_what_a_file_with_a_neutral_name_holds(rollyard, uri, tmp_path):
    rollyard("export", uri, "--rows", "samples", "--out", tmp_path / "part.0", "--format", "parquet")
    assert (tmp_path / "part.0").read_bytes().startswith(b"PAR1")


@pytest.mark.parametrize(("command", "name", "flags"), WRITERS)
def test_a_command_replaces_its_own_file_and_another_only_when_told_to(
    rollyard, uri, tmp_path, command, name, flags
):
    out = tmp_path / name
    out.touch()
    for _ in range(2):
        assert rollyard(command, uri, "--out", out, *flags).exit_code == 0
    own = out.read_bytes()
    out.write_text('{"formatVersion": 1, "my": "notes"}')
    with pytest.raises(RollyardError, match=f"{name} exists and is not an earlier {command}: .*--overwrite"):
        rollyard(command, uri, "--out", out, *flags)
    assert "notes" in out.read_text()
    rollyard(command, uri, "--out", out, *flags, "--overwrite")
    assert out.read_bytes() == own


@pytest.mark.parametrize("name", ["report.json", "samples.jsonl", "samples.parquet"])
def test_an_earlier_releases_file_is_its_own(rollyard, uri, tmp_path, name):
    out = shutil.copy(V1 / name, tmp_path)
    command = ["report"] if name == "report.json" else ["export", "--rows", "samples"]
    assert rollyard(*command, uri, "--out", out).exit_code == 0


@pytest.mark.parametrize("name", ["plan.json", "slots/t0-a0-n0/result.json"])
def test_a_report_does_not_replace_the_run_that_it_reads(rollyard, uri, tmp_path, name):
    with pytest.raises(RollyardError, match="is not an earlier report"):
        rollyard("report", uri, "--out", tmp_path / "run" / name)


def test_crds_replaces_only_its_own_files(rollyard, tmp_path):
    for _ in range(2):
        assert rollyard("crds", "--out", tmp_path).exit_code == 0
    first, *_, last = sorted(tmp_path.iterdir())
    first.unlink()
    last.write_text("mine")
    with pytest.raises(RollyardError, match="--overwrite"):
        rollyard("crds", "--out", tmp_path)
    assert (first.exists(), last.read_text()) == (False, "mine")
