"""One fixed schema for each kind of row, so that the files of different runs can be read as one dataset."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from rollyard.formats import codec
from rollyard.reports.rows import Kind, Row

ROW_GROUP_BYTES = 16 << 20
_BATCH_OVERHEAD = 16 << 10  # what a batch's buffers and objects take beyond their contents

# Their keys vary from run to run, and not every reader has a map type.
_AS_JSON = ("rewards", "tags", "tools")

_TEXT = pa.string()
_SHARED = {
    "formatVersion": pa.int32(),
    "rollout": _TEXT,
    "rollout_uid": _TEXT,
    "attempt": pa.int32(),
    "counted": pa.bool_(),
    "group_id": _TEXT,
    "task": _TEXT,
    "task_digest": _TEXT,
    "agent": _TEXT,
    "reward": pa.float64(),
    "score": pa.float64(),
    "rewards": _TEXT,
    "outcome": _TEXT,
    "cause": _TEXT,
    "context_limited": pa.bool_(),
    "tags": _TEXT,
    "artifacts": _TEXT,
    "index": pa.int32(),
    "masked": pa.bool_(),
    "masked_by": _TEXT,
    "session": _TEXT,
    "session_index": pa.int32(),
}
_TOOL_CALL = pa.struct(
    {"id": _TEXT, "type": _TEXT, "function": pa.struct({"name": _TEXT, "arguments": _TEXT})}
)
_MESSAGE = {
    "role": _TEXT,
    "content": _TEXT,
    "weight": pa.int8(),
    "reasoning_content": _TEXT,
    "tool_calls": pa.list_(_TOOL_CALL),
    "tool_call_id": _TEXT,
}
_OWN = {
    Kind.SAMPLES: {
        "input_ids": pa.list_(pa.int32()),
        "loss_mask": pa.list_(pa.int8()),
        "logprobs": pa.list_(pa.float64()),
        "prompt_length": pa.int32(),
        "calls": pa.list_(pa.int32()),
        "start_reason": _TEXT,
        "stop_reason": _TEXT,
        "is_last": pa.bool_(),
        "weight_versions": pa.list_(_TEXT),
        "masked_tokens": pa.int32(),
    },
    Kind.CONVERSATIONS: {"messages": pa.list_(pa.struct(_MESSAGE)), "tools": _TEXT},
}


def schema_of(kind: Kind) -> Any:
    return pa.schema(_SHARED | _OWN[kind])


@contextlib.contextmanager
def open_parquet(file: BinaryIO, kind: Kind) -> Iterator[Callable[[list[Row]], None]]:
    schema = schema_of(kind)
    waiting: list[Any] = []
    size = 0

    def flush() -> None:
        nonlocal size
        if waiting:
            writer.write_table(pa.Table.from_batches(waiting))
        waiting.clear()
        size = 0

    def write(rows: list[Row]) -> None:
        nonlocal size
        flat = [
            row | {key: codec.encode(row[key]).decode() for key in _AS_JSON if key in row} for row in rows
        ]
        waiting.append(pa.RecordBatch.from_pylist(flat, schema))
        size += waiting[-1].nbytes + _BATCH_OVERHEAD
        if size >= ROW_GROUP_BYTES:
            flush()

    with pq.ParquetWriter(file, schema, compression="zstd") as writer:
        yield write
        flush()
