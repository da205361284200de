"""The places, the locks and the way of running programs that the other modules share."""

import contextlib
import fcntl
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# Outside the checkout, so that every clone reuses the programs and the images.
CACHE = Path(
    os.environ.get("ROLLYARD_CACHE")
    or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rollyard"
)
TOOLS = Path(os.environ.get("ROLLYARD_TOOLS") or CACHE / "tools") / "bin"
# What points this checkout at its release. A test that starts a second cluster moves it.
DEV = Path(os.environ.get("ROLLYARD_DEV_DIR") or ROOT / ".dev")


class DevError(Exception):
    """Shown without a traceback."""


def program(name: str) -> str:
    """Our own pinned copy if there is one, and otherwise the one on PATH."""
    return str(TOOLS / name) if (TOOLS / name).exists() else name


def run(name: str | Path, *arguments: str | Path, stdin: str | None = None) -> str:
    """Quiet unless it fails."""
    command = [program(name) if isinstance(name, str) else str(name), *map(str, arguments)]
    try:
        done = subprocess.run(command, input=stdin or "", capture_output=True, text=True, errors="replace")
    except FileNotFoundError:
        raise DevError(f"{name} is not installed: run `make up`") from None
    if done.returncode:
        raise DevError(f"{' '.join(command)} failed:\n{done.stdout[-3000:]}{done.stderr[-3000:]}")
    return done.stdout


def succeeds(name: str | Path, *arguments: str | Path) -> bool:
    try:
        run(name, *arguments)
    except DevError:
        return False
    return True


def say(message: str) -> None:
    print(f"==> {message}", file=sys.stderr, flush=True)


@contextlib.contextmanager
def locked(name: str) -> Iterator[None]:
    """Across processes and clones. A crash releases it."""
    (CACHE / "locks").mkdir(parents=True, exist_ok=True)
    with (CACHE / "locks" / name).open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
