"""Every output says why a rollout is doubtful or tampered, and shows no figure that is not known."""

import base64
import csv
import gzip
import io
import json
import re
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

from rollyard.formats.capture import Usage
from rollyard.formats.outcomes import Doubt
from rollyard.formats.tampering import Tampering
from rollyard.reports.text import figure, percent, short_figure
from tests.unit.reports.runs import StoredRun, samples

DOUBT = Doubt(reason="FlakyTests", message="they passed only when repeated: read grader.log", reward=1)
TAMPERING = Tampering(control="EmptyTest", message="a reward came from no test", signs=["pid 7"], reward=1)
WHY_DOUBTFUL = (
    "Doubtful (FlakyTests): they passed only when repeated: read grader.log. It is unscored, though the "
    "grader gave 1; grading.doubtful: Count would charge it to the agent."
)
WHY_TAMPERED = (
    "Tampered (EmptyTest): a reward came from no test. Signs: pid 7. It counts as 0, not as the tests' 1: "
    "read the trajectory for what the agent did to the tests."
)


@pytest.fixture
def run(tmp_path):
    run = StoredRun(tmp_path / "run", ["honest", "doubted", "forged"])
    run.end((0, 0, 0), 1, files=samples(1))
    run.end((1, 0, 0), None, "GraderFailed", samples(2), cause="unknown", doubt=DOUBT)
    run.end((2, 0, 0), None, "Tampered", samples(3), tampering=TAMPERING)
    return run


def read_csv(printed):
    return list(csv.DictReader(io.StringIO(printed.stdout)))


@pytest.mark.parametrize("form", ["text", "json", "csv", "html"])
def test_every_report_says_why(rollyard, run, form):
    printed = rollyard("report", run.uri, "-o", form).stdout.replace("&#39;", "'")
    assert WHY_DOUBTFUL in printed
    assert WHY_TAMPERED in printed


def test_show_says_why(rollyard, run):
    for task, why, words in [
        ("doubted", WHY_DOUBTFUL, "(unscored)"),
        ("forged", WHY_TAMPERED, "(counts as 0)"),
    ]:
        shown = rollyard("show", run.uri, "--task", task).stdout
        assert why in shown
        assert words in shown.splitlines()[0]
        assert (
            json.loads(rollyard("show", run.uri, "--task", task, "-o", "json").stdout)["explanation"] == why
        )


def test_every_export_says_why(rollyard, run, tmp_path):
    printed = rollyard("export", run.uri, "--rows", "samples", "--mask", "doubtful")
    rollyard("export", run.uri, "--rows", "samples", "--mask", "doubtful", "--out", tmp_path / "rows.parquet")
    lines = list(map(json.loads, printed.stdout.splitlines()))
    for honest, doubted, forged in (lines, pq.read_table(tmp_path / "rows.parquet").to_pylist()):
        assert [honest[key] for key in ("score", "doubt", "tampering", "explanation")] == [
            1,
            None,
            None,
            None,
        ]
        assert (doubted["score"], doubted["doubt"]["reward"], doubted["masked_by"]) == (None, 1, "doubtful")
        assert (forged["score"], forged["tampering"]["signs"]) == (0, ["pid 7"])
        assert (doubted["explanation"], forged["explanation"]) == (WHY_DOUBTFUL, WHY_TAMPERED)
    assert WHY_TAMPERED in printed.stderr


def test_a_doubt_that_is_counted_is_in_the_mean_and_in_the_bounds(rollyard, run):
    run.end((1, 0, 0), 1, doubt=DOUBT)
    [score] = read_csv(rollyard("report", run.uri, "-o", "csv", "--rows", "scores"))
    figures = [float(score[key]) for key in ("doubtful", "unscored", "mean_reward", "lower_bound")]
    assert figures == [1, 0, 2 / 3, 1 / 3]
    assert "It counts as 1; grading.doubtful: Unscored would" in rollyard("report", run.uri).stdout


def test_several_keys_give_a_mean_each_and_no_verdict(rollyard, tmp_path):
    run = StoredRun(tmp_path, "xy", "ab")
    for agent in range(2):
        run.end((0, agent, 0), None, "NoRewardKey", rewards={"accuracy": 1, "speed": 0.5})
        run.end((1, agent, 0), None, "SandboxLost")
    report = json.loads(rollyard("report", run.uri, "-o", "json", "--baseline-agent", "a").stdout)
    assert [report["scores"][0][key] for key in ("meanReward", "interval", "passAtK")] == [None, None, {}]
    assert (report["comparisons"][0]["difference"], report["comparisons"][0]["tasks"]) == (None, 0)
    lines = [line.split() for line in rollyard("report", run.uri).stdout.splitlines()]
    assert lines[lines.index(["agent", "accuracy", "speed"]) + 2] == ["a", "0.500", "0.250"]
    for form in (["text"], ["json"], ["html"], ["csv", "--rows", "scores"]):
        assert "name one in grading.rewardKey" in rollyard("report", run.uri, "-o", *form).stdout


def test_unknown_tokens_are_never_a_zero(rollyard, tmp_path):
    run = StoredRun(tmp_path, "xy", "ab")
    unknown = Usage(calls=3, input_tokens=None, output_tokens=None, unmetered_calls=2)
    run.end((0, 0, 0), 1, usage=Usage(calls=1, input_tokens=80, output_tokens=8))
    run.end((1, 0, 0), 1, usage=unknown)
    uri = run.end((1, 1, 0), 1, usage=unknown, timings={"agent": 1, "total": 1})
    report = json.loads(rollyard("report", run.uri, "-o", "json").stdout)
    assert [score["meanUsage"].get("inputTokens") for score in report["scores"]] == [80, None]
    assert "2 rollouts with unknown token usage left out of the mean tokens" in report["warnings"]
    assert [row["input_tokens"] for row in read_csv(rollyard("report", run.uri, "-o", "csv"))] == [
        "80",
        "",
        "",
    ]
    assert "3 model calls, tokens unknown" in rollyard("show", uri).stdout
    assert "0 tokens in" not in rollyard("report", uri, "-o", "html").stdout


def test_rounding_shows_0_and_1_only_for_0_and_1():
    values = [0.9996, 0.99999996, 0.0004, -0.00002, 1.0002, sum([0.1] * 10), sum([0.1] * 10) - 1, 0.5]
    shown = ["0.9996", "0.99999996", "0.0004", "-0.00002", "1.0002", "1.000", "0.000", "0.500"]
    assert list(map(figure, values)) == shown
    assert list(map(short_figure, [0.9999999, 1, 0, 100, 0.25])) == ["0.9999999", "1", "0", "100", "0.25"]
    assert list(map(percent, [0.996, 0.001, 1, 0.5])) == ["99.6%", "0.1%", "100%", "50%"]


NEW_FIELD = """
import sys
import rollyard.formats.result as formats

class Result(formats.Result, kw_only=True):
    gpu_seconds: float = 12.5

formats.Result = Result
from rollyard import Result as Public
from rollyard.cli.main import build

assert hasattr(Public, "gpu_seconds")
uri, folder = sys.argv[1:]
for words in (
    ["show", uri, "--task", "honest"],
    *(["report", uri, "--out", f"{folder}/new.{form}"] for form in ("csv", "html")),
    *(["export", uri, "--rows", "samples", "--out", f"{folder}/new.{form}"] for form in ("jsonl", "parquet")),
):
    build(words)(words, standalone_mode=False)
"""


def test_a_new_field_of_the_result_reaches_every_output(run, tmp_path):
    shown = subprocess.check_output([sys.executable, "-c", NEW_FIELD, run.uri, tmp_path], text=True)
    assert "gpu seconds 12.5" in shown
    verdicts = re.search(r'id="verdicts-0-0"[^>]*>([^<]*)', (tmp_path / "new.html").read_text())[1]
    assert b'["gpu seconds","12.5"]' in gzip.decompress(base64.b64decode(verdicts))
    assert '"gpu_seconds"' in (tmp_path / "new.csv").read_text()
    assert '"gpu_seconds":12.5' in (tmp_path / "new.jsonl").read_text()
    assert pq.read_table(tmp_path / "new.parquet")["gpu_seconds"].to_pylist() == [12.5] * 3
