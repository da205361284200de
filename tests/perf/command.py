"""Runs the real command line, and measures it."""

import json
import subprocess
import sys
import tempfile

# Linux starts a child's peak at its parent's size, so the command's parent is a bare interpreter.
_PARENT = """
import json, os, sys, time
began = time.monotonic()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ), 0)
figures = {
    "seconds": time.monotonic() - began,
    "cpu_seconds": usage.ru_utime + usage.ru_stime,
    "peak_rss_mb": usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6,
}
with open(sys.argv[1], "w") as file:
    json.dump(figures, file)
sys.exit(status != 0)
"""


def measure(*arguments):
    """Returns the finished process and its figures."""
    with tempfile.NamedTemporaryFile() as figures:
        parent = [sys.executable, "-I", "-S", "-c", _PARENT, figures.name]
        command = [*parent, sys.executable, "-m", "rollyard", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return done, json.load(figures)
