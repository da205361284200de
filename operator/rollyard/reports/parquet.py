"""One fixed schema for each kind of row, so that the files of different runs can be read as one dataset."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq
from msgspec import inspect

from rollyard.formats import codec
from rollyard.record.samples import Sample
from rollyard.reports.columns import RESULT_COLUMNS, field_types
from rollyard.reports.rows import Row, RowKind

ROW_GROUP_BYTES = 16 << 20
_BATCH_OVERHEAD = 16 << 10  # what a batch's buffers and objects take beyond their contents

_TEXT = pa.string()
_SCALARS = {
    inspect.StrType: _TEXT,
    inspect.IntType: pa.int32(),
    inspect.FloatType: pa.float64(),
    inspect.BoolType: pa.bool_(),
}


def _arrow_type(kind: inspect.Type) -> Any:
    """Anything else, such as a dict, is JSON text: its keys vary, and not every reader has a map type."""
    if isinstance(kind, inspect.ListType):
        return pa.list_(_arrow_type(kind.item_type))
    if isinstance(kind, inspect.StructType):
        return pa.struct(_arrow_types(field_types(kind.cls)))
    return _SCALARS.get(type(kind), _TEXT)


def _arrow_types(kinds: Mapping[str, inspect.Type]) -> dict[str, Any]:
    return {name: _arrow_type(kind) for name, kind in kinds.items() if name != "format_version"}


_SHARED = {
    "formatVersion": pa.int32(),
    **_arrow_types(RESULT_COLUMNS),
    "counted": pa.bool_(),
    "group_id": _TEXT,
    "task_digest": _TEXT,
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
    RowKind.SAMPLES: _arrow_types(field_types(Sample)) | {"loss_mask": pa.list_(pa.int8())},
    RowKind.CONVERSATIONS: {"messages": pa.list_(pa.struct(_MESSAGE)), "tools": _TEXT},
}


def schema_of(kind: RowKind) -> Any:
    """The pyarrow schema of one kind of row."""
    return pa.schema(_SHARED | _OWN[kind])


@contextlib.contextmanager
def open_parquet(file: BinaryIO, kind: RowKind) -> Iterator[Callable[[list[Row]], None]]:
    """Yields what to call with each rollout's rows."""
    schema = schema_of(kind)
    texts = [field.name for field in schema if field.type == _TEXT]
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
            row | {key: codec.encode(row[key]).decode() for key in texts if isinstance(row[key], dict | list)}
            for row in rows
        ]
        waiting.append(pa.RecordBatch.from_pylist(flat, schema))
        size += waiting[-1].nbytes + _BATCH_OVERHEAD
        if size >= ROW_GROUP_BYTES:
            flush()

    with pq.ParquetWriter(file, schema, compression="zstd") as writer:
        yield write
        flush()
