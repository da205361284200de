"""cat and show, on a run in a folder: they need no cluster."""

import json

import pytest
from typer.testing import CliRunner

from rollyard.cli.main import build
from rollyard.formats.benchmark import BrokenTask
from rollyard.util.errors import RollyardError
from tests.unit.reports.runs import StoredRun, atif

HOSTILE = "[bold red]x[/] :smile: \x1b[2J\x1b]0;title\x07\rover\u202e\nreward 1  Succeeded"
STEPS = [
    {"step_id": 1, "source": "user", "message": "Fix it."},
    {
        "step_id": 2,
        "source": "agent",
        "message": HOSTILE,
        "tool_calls": [{"tool_call_id": "c", "function_name": "bash", "arguments": {"command": "seq 100"}}],
        "observation": {"results": [{"source_call_id": "c", "content": "\n".join(map(str, range(100)))}]},
    },
]
FILES = {**atif(*STEPS), "grader.log": b"1 failed \xff\x1b[0m\n"}


@pytest.fixture
def run(tmp_path):
    broken = [BrokenTask(name="bad", reason="no tests/test.sh")]
    run = StoredRun(tmp_path, ["fix-bug", "other"], rollouts=2, broken=broken)
    run.end((0, 0, 0), None, "Disrupted")
    run.first = run.end((0, 0, 0, 1), 0, files=FILES, attempt=2, message=HOSTILE)
    run.write("slots/t0-a0-n0-r1/attempt-1/agent.log", "the first try")
    run.end((0, 0, 1), 1)
    return run


def cli(*arguments):
    return CliRunner().invoke(build(arguments), arguments, catch_exceptions=False)


def test_show_prints_the_verdict_the_turns_and_the_graders_output(run):
    shown = cli("show", run.first).stdout
    expected = [
        "reward 0  Succeeded, Completed",
        "Fix it.",
        "> bash",
        "command: seq 100",
        "| 99",
        "1 failed \\xff",
    ]
    assert sorted(expected, key=shown.index) == expected
    assert "88 more lines" in shown
    assert "| 50\n" in cli("show", run.first, "--full").stdout


def test_an_agents_text_stays_text(run):
    shown = cli("show", run.first).stdout
    assert "[bold red]x[/] :smile: \\x1b[2J\\x1b]0;title\\x07\\rover\\u202e" in shown
    assert not set(shown) & set("\x1b\x07\r\u202e")
    assert "\nreward 1" not in shown


def test_show_finds_a_task_of_a_benchmark_at_its_latest_round(run):
    shown = json.loads(cli("show", run.uri, "--task", "fix-bug", "-o", "json").stdout)
    assert (shown["result"]["reward"], shown["attempt"], shown["trajectory"]["steps"]) == (0, 2, STEPS)
    assert [other["reward"] for other in shown["others"]] == [1]
    assert "--agent a --replicate 1  reward 1" in cli("show", run.uri, "--task", "fix-bug").stdout


def test_cat_gives_the_exact_bytes_of_the_attempt_that_counted(run):
    assert cli("cat", run.first, "grader.log").stdout_bytes == FILES["grader.log"]
    assert cli("cat", run.first, "agent.log", "--attempt", "1").stdout == "the first try"
    assert json.loads(cli("cat", run.uri, "--task", "fix-bug", "--replicate", "1").stdout)["reward"] == 1
    assert json.loads(cli("cat", run.uri).stdout)["rolloutsPerTask"] == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["show"], "with --task, as fix-bug, other"),
        (["show", "--task", "fix_bug"], "try fix-bug"),
        (["show", "--task", "bad"], "did not run: no tests/test.sh"),
        (["show", "--task", "other"], "stored nothing for that task yet"),
        (["show", "--task", "fix-bug", "--attempt", "3"], "these did: 1, 2"),
        (["cat", "--task", "fix-bug"], "2 rollouts match"),
        (["cat", "nope", "--task", "fix-bug", "--replicate", "0"], "it has grader.log, trajectory.json"),
        (["cat", "../result.json"], "not a file of an attempt"),
    ],
)
def test_a_wrong_choice_says_what_there_is(run, arguments, message):
    with pytest.raises(RollyardError, match=message):
        cli(arguments[0], run.uri, *arguments[1:])


def test_with_no_cluster_and_no_keys_a_cloud_uri_says_what_to_set(monkeypatch, tmp_path):
    monkeypatch.setattr("os.environ", {"KUBECONFIG": str(tmp_path / "none")})
    monkeypatch.setattr("rollyard.storage.store.Store._connect", lambda *_: pytest.fail("it dialled"))
    monkeypatch.setattr("rollyard.kube.client.Kube.connect", _no_cluster)
    with pytest.raises(RollyardError, match="set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"):
        cli("cat", "s3://bucket/rollouts/x")


async def _no_cluster(*_):
    raise RollyardError("found no cluster")
