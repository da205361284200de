"""The time and memory of `rollyard tasks patch`, on generated tasks in two tarballs."""

import json
import tempfile
from pathlib import Path

from tests.perf import command
from tests.support.nemotron import SKILLS, generate


def measure(count):
    with tempfile.TemporaryDirectory(prefix="rollyard-perf-") as scratch:
        tarballs = generate(Path(scratch), count).tarballs
        done, figures = command.measure("tasks", "patch", *tarballs, "--out", f"{scratch}/out", "-o", "json")
    summary = json.loads(done.stdout)
    assert [summary[key] for key in ("written", "imagesBefore", "imagesAfter")] == [count, count, len(SKILLS)]
    return figures
