"""Files that `export` and `report` wrote in format 1, from a run of scripted agents on the example tasks."""

import json
from pathlib import Path

import pyarrow.parquet as pq

from rollyard.formats import codec
from rollyard.reports.parquet import schema_of
from rollyard.reports.rows import RowKind
from rollyard.reports.summary import ReportSummary

V1 = Path(__file__).parent / "v1" / "results"


def test_a_report_still_reads():
    summary = codec.decode((V1 / "report.json").read_bytes(), ReportSummary, "report.json")
    assert summary.outcomes == {"Completed": 19, "GraderTimeout": 3, "BudgetExceeded": 2}
    assert [(score.mean_reward, score.bounds) for score in summary.scores[:2]] == [
        (1, (0.75, 1)),
        (5 / 7, (0.625, 0.75)),
    ]
    assert [(group.value, group.tasks) for group in summary.groups] == [("easy", 2), ("medium", 2)]
    assert [flip.task for flip in summary.comparisons[1].lost] == ["count-errors", "sales-by-region"]


def test_samples_keep_their_columns_and_types():
    table, row = pq.read_table(V1 / "samples.parquet"), json.loads((V1 / "samples.jsonl").read_text())
    assert (row["task"], row["reward"], row["tags"]) == ("count-errors", 0, {"step": "12"})
    assert (len(row["input_ids"]), sum(row["loss_mask"])) == (246, 86)
    assert table.to_pylist() == [row | {"tags": '{"step":"12"}', "rewards": '{"reward":0.0}'}]
    today = schema_of(RowKind.SAMPLES)
    assert [field.type for field in table.schema] == [today.field(name).type for name in table.column_names]


def test_conversations_keep_their_columns():
    row = json.loads((V1 / "conversations.jsonl").read_text())
    assert row.keys() <= set(schema_of(RowKind.CONVERSATIONS).names)
    assert row["messages"][4] == {"role": "tool", "content": "5", "tool_call_id": "call_2_0"}
