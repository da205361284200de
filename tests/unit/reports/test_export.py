import json
import sys

import pyarrow.parquet as pq
import pytest

from rollyard.formats import codec
from rollyard.formats.result import AttemptSummary, Result
from rollyard.reports import parquet
from rollyard.reports.rows import group_id
from rollyard.util.errors import RollyardError
from tests.unit.reports.runs import StoredRun, atif, samples

CALL = {"tool_call_id": "c1", "function_name": "bash", "arguments": {"command": "ls é"}}
SIDE = json.loads(atif({"source": "agent", "message": "a side job"})["trajectory.json"])
TRAJECTORY = atif(
    {"source": "user", "message": "do it"},
    {"source": "agent", "message": "an example", "is_copied_context": True},
    {"source": "system", "message": "The context was compacted.", "extra": {"event": "compaction"}},
    {
        "source": "agent",
        "message": "",
        "tool_calls": [CALL],
        "observation": {"results": [{"source_call_id": "c1", "content": "a.txt"}]},
    },
    agent={"name": "a", "version": "1", "tool_definitions": [{"type": "function"}]},
    subagent_trajectories=[SIDE | {"extra": {"session": "subagent"}}],
)["trajectory.json"]


@pytest.fixture
def run(tmp_path):
    run = StoredRun(tmp_path / "run", "xy", rollouts=4)
    run.plan.agents[0].spec["capture"] = {"mode": "Tokens"}
    run.write("plan.json", codec.encode(run.plan))
    retried = [AttemptSummary(number=1, pod_name="p", outcome="ModelUnavailable")]
    run.end((0, 0, 0), 1, files=samples(10, 11), tags={"step": "12"}, attempt=2, attempts=retried)
    run.write("slots/t0-a0-n0/attempt-1/samples.jsonl", samples(9)["samples.jsonl"])
    run.end((0, 0, 1), 0, "AgentTimeout", samples(12), context_limited=True)
    run.end((0, 0, 2), None, "SandboxLost", samples(13))
    run.end((0, 0, 3), None, "GraderFailed", samples(14))
    run.end((1, 0, 0), None, "Disrupted", samples(15))
    run.end((1, 0, 0, 1), 0.5, files=samples(16))
    run.end((1, 0, 1), None, "SetupFailed", attempt=0)
    run.end((1, 0, 2), None, "ModelRejected")
    return run


@pytest.fixture
def export(rollyard, tmp_path):
    def run(*arguments):
        out = tmp_path / "rows.jsonl"
        summary = json.loads(rollyard("export", *arguments, "--out", out, "-o", "json").stdout)
        return [json.loads(line) for line in out.read_text().splitlines()], summary

    return run


def by_first_token(rows, *columns):
    return {row["input_ids"][0]: tuple(row[column] for column in columns) for row in rows}


def test_each_sample_is_joined_with_how_its_rollout_ended(export, run):
    rows, _ = export(run.uri)
    assert by_first_token(rows, "index", "reward", "score", "outcome", "cause", "group_id") == {
        10: (0, 1, 1, "Completed", "agent", "run/t0-a0"),
        11: (1, 1, 1, "Completed", "agent", "run/t0-a0"),
        12: (0, 0, 0, "AgentTimeout", "agent", "run/t0-a0"),
        13: (0, None, 0, "SandboxLost", "agent", "run/t0-a0"),
        14: (0, None, None, "GraderFailed", "task", "run/t0-a0"),
        16: (0, 0.5, 0.5, "Completed", "agent", "run/t1-a0"),
    }
    assert (rows[0]["tags"], rows[0]["logprobs"]) == ({"step": "12"}, [0, -0.1, -1e-9])


def test_whatever_is_masked_or_left_out_is_counted_with_its_reason(export, rollyard, run):
    arguments = (run.uri, "--mask", "contextLimited,SandboxLost", "--drop", "GraderFailed")
    rows, summary = export(*arguments)
    masks = by_first_token(rows, "masked_by", "loss_mask")
    assert (masks[12], masks[13]) == (("contextLimited", [0, 0, 0]), ("SandboxLost", [0, 0, 0]))
    assert masks[10] == (None, [0, 1, 1])
    assert (summary["rows"], summary["tokens"], summary["trainableTokens"]) == (5, 15, 6)
    assert summary["masked"] == {"contextLimited": 1, "SandboxLost": 1}
    assert summary["leftOut"] == {
        "GraderFailed": 1,
        "replaced": 2,
        "neverStarted": 1,
        "noReply": 1,
        "notEnded": 1,
    }

    printed = rollyard("export", *arguments)
    assert [json.loads(line) for line in printed.stdout.splitlines()] == rows
    assert "masked 1: contextLimited\n" in printed.stderr
    assert "left out 1: --drop GraderFailed\n" in printed.stderr


def test_an_attempt_that_was_retried_never_takes_the_later_reward(export, run):
    rows, summary = export(run.uri, "--all-attempts")
    facts = by_first_token(rows, "counted", "reward", "outcome", "cause")
    assert facts[9] == (False, None, "ModelUnavailable", "model")
    assert facts[15] == (False, None, "Disrupted", "system")
    assert summary["unscored"] == 3
    masked = [
        row["input_ids"][0]
        for row in export(run.uri, "--all-attempts", "--mask", "unscored")[0]
        if row["masked"]
    ]
    assert masked == [9, 14, 15]


def test_a_rollout_that_is_named_twice_is_written_once(export, run):
    assert export(f"{run.uri}/slots/t0-a0-n0", run.uri, run.uri + "/") == export(run.uri)


def test_rollouts_outside_a_benchmark_are_grouped_by_task_agent_and_tags(run):
    def group(slot, **changes):
        stored = json.loads((run.folder / "slots" / slot / "result.json").read_text())
        alone = {**stored, "artifacts": f"s3://b/rollouts/ns/{slot}-1a2b", **changes}
        return group_id(codec.decode(json.dumps(alone), Result, slot), alone["artifacts"])

    assert group("t0-a0-n1") == group("t0-a0-n2")
    assert len({group("t0-a0-n1"), group("t0-a0-n1", tags={"step": "2"}), group("t1-a0-n0")}) == 3


def test_text_mode_gives_a_conversation_for_each_session(export, tmp_path):
    run = StoredRun(tmp_path / "text", "x")
    uri = run.end((0, 0, 0), 1, files={"trajectory.json": TRAJECTORY})
    (main, side), _ = export(uri)
    call = {"id": "c1", "type": "function", "function": {"name": "bash", "arguments": '{"command": "ls é"}'}}
    assert main["messages"] == [
        {"role": "user", "content": "do it"},
        {"role": "assistant", "content": "an example", "weight": 0},
        {"role": "assistant", "content": "", "weight": 1, "tool_calls": [call]},
        {"role": "tool", "content": "a.txt", "tool_call_id": "c1"},
    ]
    assert (main["tools"], main["reward"], side["session"]) == ([{"type": "function"}], 1, "subagent")
    masked = export(uri, "--mask", "Completed")[0][0]["messages"]
    assert [message.get("weight") for message in masked] == [None, 0, 0, None]


def test_calls_that_shared_no_history_are_not_exported_as_one_conversation(export, tmp_path):
    def exchange(text):
        return {"source": "user", "message": text}, {"source": "agent", "message": text.upper()}

    remark = {"source": "system", "message": "A new history.", "extra": {"event": "new_history"}}
    files = atif(*exchange("one"), remark, *exchange("two"))
    rows, _ = export(StoredRun(tmp_path / "text", "x").end((0, 0, 0), 1, files=files))
    assert [[each["content"] for each in row["messages"]] for row in rows] == [["one", "ONE"], ["two", "TWO"]]


def without_nulls(value):
    if isinstance(value, dict):
        return {key: without_nulls(each) for key, each in value.items() if each is not None}
    return [without_nulls(each) for each in value] if isinstance(value, list) else value


@pytest.mark.parametrize("kind", ["samples", "conversations"])
def test_parquet_holds_what_jsonl_does(export, rollyard, run, tmp_path, monkeypatch, kind):
    monkeypatch.setattr(parquet, "ROW_GROUP_BYTES", 1)
    for slot in ("t0-a0-n1", "t0-a0-n3"):
        run.write(f"slots/{slot}/attempt-1/trajectory.json", TRAJECTORY)
    rollyard("export", run.uri, "--rows", kind, "--out", tmp_path / "rows.parquet")
    file = pq.ParquetFile(tmp_path / "rows.parquet")
    rows = [
        row | {key: json.loads(row[key]) for key in ("tags", "rewards", "sampling", "tools") if key in row}
        for row in file.read().to_pylist()
    ]
    assert without_nulls(rows) == without_nulls(export(run.uri, "--rows", kind)[0])
    assert file.num_row_groups > 1


def test_a_damaged_file_is_named_and_the_rest_is_written(rollyard, run):
    run.write("slots/t0-a0-n1/attempt-1/samples.jsonl", '{"input_ids": [1,')
    printed = rollyard("export", run.uri)
    assert (printed.exit_code, len(printed.stdout.splitlines())) == (1, 5)
    assert "t0-a0-n1/attempt-1/samples.jsonl is not a valid Sample" in printed.stderr


def test_a_damaged_result_is_named_and_the_rest_is_written(rollyard, export, run):
    before = export(run.uri)[1]
    run.write("slots/t0-a0-n1/result.json", "{")
    rows, summary = export(run.uri)
    assert (len(rows), summary["leftOut"]) == (5, before["leftOut"] | {"damaged": 1})
    assert "t0-a0-n1/result.json is not a valid" in summary["errors"][0]
    printed = rollyard(
        "export", f"{run.uri}/slots/t0-a0-n0", f"{run.uri}/slots/t0-a0-n1", "--rows", "samples"
    )
    assert (printed.exit_code, len(printed.stdout.splitlines())) == (1, 2)


def test_an_export_without_rows_says_why_and_keeps_the_earlier_file(rollyard, tmp_path):
    uri = StoredRun(tmp_path / "text", "x").end((0, 0, 0), 1, provenance={"capture_mode": "Text"})
    (tmp_path / "rows.jsonl").write_text("earlier")
    with pytest.raises(RollyardError, match="left out 1: captured in Text mode"):
        rollyard("export", uri, "--rows", "samples", "--out", tmp_path / "rows.jsonl", "--overwrite")
    assert (tmp_path / "rows.jsonl").read_text() == "earlier"


def test_a_mistyped_condition_is_refused(rollyard, run):
    with pytest.raises(RollyardError, match="did you mean AgentTimeout"):
        rollyard("export", run.uri, "--mask", "agenttimeout")


def test_missing_pyarrow_is_named(rollyard, run, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(RollyardError, match="pip install pyarrow"):
        rollyard("export", run.uri, "--out", tmp_path / "rows.parquet")
