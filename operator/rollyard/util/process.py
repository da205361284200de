"""Runs another program to its end, with a time limit."""

import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from typing import IO, NamedTuple

_MAX_OUTPUT_BYTES = 16 << 20
_GRACE_SECONDS = 10


class ProcessResult(NamedTuple):
    """How a program ended, and the last 16 MiB of each of its outputs."""

    code: int | None  # None if it was stopped at the time limit
    stdout: str
    stderr: str


def run(
    command: Sequence[str],
    *,
    seconds: float,
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
    umask: int = -1,
) -> ProcessResult:
    """Raises OSError if it cannot start. Without `env` it inherits ours.

    Output goes to files, since a log can be large, and a program's children can hold a pipe open.
    """
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        given.write(stdin)
        given.seek(0)
        with subprocess.Popen(command, stdin=given, stdout=out, stderr=err, env=env, umask=umask) as process:
            try:
                code = process.wait(seconds)
            except subprocess.TimeoutExpired:
                code = None
            finally:
                _stop(process)
        return ProcessResult(code, _tail(out), _tail(err))


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.terminate()  # does nothing if it has ended
    try:
        process.wait(_GRACE_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()


def _tail(file: IO[bytes]) -> str:
    file.seek(max(0, file.seek(0, os.SEEK_END) - _MAX_OUTPUT_BYTES))
    return file.read().decode(errors="replace")
