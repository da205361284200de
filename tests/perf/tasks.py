"""The time and memory of `rollyard tasks list` and `tasks push`, on generated tasks and a local store."""

import shutil

from tests.perf import command
from tests.support.task_folders import write_task

_SETTINGS = '[metadata]\ncategory = "shell"\ndifficulty = "easy"\n[environment]\ndocker_image = "debian:12"\n'
_SHARD = 1000


def write_tasks(folder, count):
    for number in range(count):
        files = {
            "task.toml": _SETTINGS,
            "instruction.md": f"Do task {number}.\n",
            "environment/Dockerfile": None,
        }
        write_task(folder / f"tasks/shard-{number // _SHARD}/task-{number}", files)
    return folder, count


def measure(folder, count):
    """A list, a first push, and a push that finds every task in the store."""
    shutil.rmtree(folder / "dataset", ignore_errors=True)
    push = ["push", folder / "tasks", "--to", (folder / "dataset").as_uri()]
    runs = {
        "list": (["list", folder / "tasks"], f"{count:,} Ready"),
        "push": (push, f"{count:,} uploaded"),
        "push again": (push, f"{count:,} already there"),
    }
    found = {}
    for name, (arguments, expected) in runs.items():
        done, found[name] = command.measure("tasks", *arguments)
        assert expected in done.stdout + done.stderr
    return found
