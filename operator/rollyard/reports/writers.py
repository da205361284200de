"""JSONL and Parquet, written as the rows arrive."""

import contextlib
import importlib.util
from collections.abc import Callable, Iterator
from enum import StrEnum
from typing import BinaryIO

from rollyard.formats import codec
from rollyard.reports.rows import Kind, Row
from rollyard.util.errors import RollyardError


class FileFormat(StrEnum):
    JSONL = "jsonl"
    PARQUET = "parquet"


def check_installed(form: FileFormat) -> None:
    if form is FileFormat.PARQUET and importlib.util.find_spec("pyarrow") is None:
        raise RollyardError("Parquet needs pyarrow: run `pip install pyarrow`, or export to a .jsonl file")


@contextlib.contextmanager
def open_writer(file: BinaryIO, form: FileFormat, kind: Kind) -> Iterator[Callable[[list[Row]], None]]:
    if form is FileFormat.PARQUET:
        from rollyard.reports.parquet import open_parquet  # pyarrow is optional

        with open_parquet(file, kind) as write:
            yield write
    else:
        yield lambda rows: file.writelines(codec.encode(row) + b"\n" for row in rows)
