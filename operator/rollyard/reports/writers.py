"""JSONL and Parquet, written as the rows arrive."""

import contextlib
import importlib.util
import re
from collections.abc import Callable, Iterator
from enum import StrEnum
from typing import BinaryIO

from rollyard.formats import codec
from rollyard.reports.rows import Row, RowKind
from rollyard.util.errors import RollyardError


class FileFormat(StrEnum):
    """What an export is written as."""

    JSONL = "jsonl"
    PARQUET = "parquet"


ENDINGS = {
    **dict.fromkeys((".jsonl", ".ndjson", ""), FileFormat.JSONL),
    **dict.fromkeys((".parquet", ".pq"), FileFormat.PARQUET),
}
# An export of this or an earlier release. Parquet names its columns at the end of the file.
SIGNATURE = re.compile(rb'\{"formatVersion":\d+,"rollout":|PAR1.*rollout_uid', re.DOTALL)


def check_installed(form: FileFormat) -> None:
    """Raises unless the format can be written, before any work is done for it."""
    if form is FileFormat.PARQUET and importlib.util.find_spec("pyarrow") is None:
        raise RollyardError("Parquet needs pyarrow: run `pip install pyarrow`, or export to a .jsonl file")


@contextlib.contextmanager
def open_writer(file: BinaryIO, form: FileFormat, kind: RowKind) -> Iterator[Callable[[list[Row]], None]]:
    """Yields what to call with each rollout's rows."""
    if form is FileFormat.PARQUET:
        from rollyard.reports.parquet import open_parquet  # pyarrow is optional

        with open_parquet(file, kind) as write:
            yield write
    else:
        yield lambda rows: file.writelines(codec.encode(row) + b"\n" for row in rows)
