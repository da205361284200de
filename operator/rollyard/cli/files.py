"""The files that commands write: their names say what they hold, and nobody else's is replaced unasked."""

import os
import re
from collections.abc import Mapping
from enum import StrEnum
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from rollyard.util.errors import RollyardError

F = TypeVar("F", bound=StrEnum)

Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace a file at --out that this command did not write.")
]

_SNIFFED_BYTES = 64 << 10
# Endings that promise a format. With any other, a flag may say what the file holds.
_PROMISING = re.compile(
    r"\.(csv|tsv|jsonl?|ndjson|parquet|pq|arrow|feather|html?|xml|ya?ml|md|pdf|png|svg|xlsx?|ods"
    r"|gz|bz2|xz|zst|zip|tar|pkl|pt|npz|db|sqlite)"
)


def format_of(path: Path, asked: F | None, endings: Mapping[str, F], flag: str) -> F:
    """The format that a file's name says, or that `flag` asked for. A name that would lie is refused."""
    ending = path.suffix.lower()
    named = endings.get(ending)
    if asked is None and named is not None:
        return named
    promises = _PROMISING.fullmatch(ending)
    if asked is not None and (asked is named or not promises):
        return asked
    fitting = ", ".join(each for each, form in endings.items() if each and asked in (None, form))
    raise typer.BadParameter(
        f"{path.name} would not hold what its name says: end it in {fitting}"
        if promises
        else f"end it in one of {fitting}, or add {flag}",
        param_hint="--out",
    )


def check_replaceable(path: Path, signature: re.Pattern[bytes], what: str, *, overwrite: bool) -> None:
    """Refuses a file that has content, unless `signature` matches its start followed by its end."""
    if overwrite or not path.is_file():
        return
    try:
        with path.open("rb") as file:
            head = file.read(_SNIFFED_BYTES)
            file.seek(max(file.seek(0, os.SEEK_END) - _SNIFFED_BYTES, len(head)))
            ends = head + file.read()
    except OSError as error:
        raise RollyardError(f"cannot tell what {path} holds: {error.strerror or error}") from error
    if ends and not signature.match(ends):
        raise RollyardError(f"{path} exists and is not {what}: choose another name, or add --overwrite")
